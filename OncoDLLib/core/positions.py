"""The eight patient positions, and the voxel order in which a scanner stores each."""

import numpy as np

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.volume import Volume

# The LPS directions along a row and down a column.
POSITIONS = {
    "HFS": ((1, 0, 0), (0, 1, 0)), "FFS": ((-1, 0, 0), (0, 1, 0)),
    "HFP": ((-1, 0, 0), (0, -1, 0)), "FFP": ((1, 0, 0), (0, -1, 0)),
    "HFDL": ((0, -1, 0), (1, 0, 0)), "HFDR": ((0, 1, 0), (-1, 0, 0)),
    "FFDL": ((0, 1, 0), (1, 0, 0)), "FFDR": ((0, -1, 0), (-1, 0, 0)),
}  # fmt: skip


def stored_as(volume: Volume, position: str) -> Volume:
    """The same patient, from a regular axial volume whose rows run along x."""
    row, column = POSITIONS[position]
    voxels, origin, steps = volume.voxels, volume.grid.origins_mm[0], volume.grid.mean_steps_mm
    if row[1]:
        voxels, steps = voxels.swapaxes(1, 2), steps[[0, 2, 1]]
    signs = np.sign((steps * np.array([np.cross(row, column), column, row])).sum(1))
    origin = origin + ((np.array(voxels.shape) - 1) * (signs < 0)) @ steps
    voxels = np.flip(voxels, tuple(np.flatnonzero(signs < 0)))
    return Volume(voxels, Grid.regular(voxels.shape, origin, steps * signs[:, None]), volume.modality)
