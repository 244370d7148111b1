"""Holes in boolean arrays. Labelling the outside is several times faster than scipy's binary_fill_holes."""

import numpy as np
from scipy import ndimage


def holes_in(voxels: np.ndarray) -> np.ndarray:
    """The unset voxels that cannot reach the array's edge through faces."""
    gaps, _ = ndimage.label(np.pad(~voxels, 1, constant_values=True))
    return gaps[(slice(1, -1),) * voxels.ndim] > 1


def with_holes_filled(voxels: np.ndarray) -> np.ndarray:
    """Slice by slice, in place."""
    for plane in voxels:
        plane |= holes_in(plane)
    return voxels
