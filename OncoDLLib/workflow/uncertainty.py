"""Which slices of a structure its model was least sure of."""

import numpy as np
from scipy import ndimage

from OncoDLLib.core.mask import Mask


def least_certain_points_mm(doubt: Mask) -> list[np.ndarray]:
    """A point in each slice that has doubt, the worst first.

    Every edge has a thin line of doubt, so slices are ranked by how much of it is thicker than that.
    """
    if doubt.is_empty:
        return []
    areas = np.count_nonzero(doubt.voxels, axis=(1, 2))
    thick_areas = np.count_nonzero(ndimage.minimum_filter(doubt.voxels, (1, 2, 2), mode="constant"), axis=(1, 2))
    return [
        Mask.of(doubt.grid, doubt.voxels[k : k + 1], doubt.start + np.array([k, 0, 0])).inner_point_mm
        for k in np.lexsort((-areas, -thick_areas))[: np.count_nonzero(areas)]
    ]
