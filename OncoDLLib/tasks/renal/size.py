"""A contour's size as a radiologist gives it."""

import numpy as np

from OncoDLLib.core.mask import Mask

_TURNS = np.linspace(0, np.pi, 60, endpoint=False)


def size_cm(mask: Mask) -> float:
    """The longest axial diameter, or the height if that is more. An oblique diameter would overstate it."""
    inner = mask.voxels & np.roll(mask.voxels, 1, 2) & np.roll(mask.voxels, -1, 2)
    inner[..., [0, -1]] = False
    points_mm = mask.grid.to_patient(np.argwhere(mask.voxels & ~inner) + mask.start)
    steps_mm = mask.grid.mean_steps_mm
    slab_mm, pixel_mm = np.abs(steps_mm[:, 2]).max(), np.linalg.norm(steps_mm[:, :2], axis=1).max()
    points_mm = points_mm[np.argsort(points_mm[:, 2])]
    levels = np.rint((points_mm[:, 2] - points_mm[0, 2]) / slab_mm)
    across_mm, firsts = points_mm[:, :2] @ [np.cos(_TURNS), np.sin(_TURNS)], np.unique(levels, return_index=True)[1]
    widest_mm = (np.maximum.reduceat(across_mm, firsts) - np.minimum.reduceat(across_mm, firsts)).max()
    return float(max(widest_mm + pixel_mm / 2, np.ptp(points_mm[:, 2]) + slab_mm / 2) / 10)
