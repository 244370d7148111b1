"""Polygons to a mask on any grid: on its slices, between them, or across them."""

import numpy as np

from OncoDLLib.contours.filling import fill
from OncoDLLib.contours.gaps import is_deliberate_spacing
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.resample import resample_mask
from OncoDLLib.core.volume import refuse_if_too_large, refuse_if_too_wide

_MOST_OFF_SLICE = 0.1  # of the slice spacing: some systems round their coordinates
_SAME_PLANE_MM = 0.05
_MOST_PIXELS_ACROSS = 512


def rasterise(polygons: Polygons, grid: Grid) -> Mask:
    if not len(polygons):
        return Mask.empty(grid)
    slices, offsets_mm = polygons.nearest_slices(grid)
    levels_mm = polygons.points_mm[polygons.starts] @ grid.normal
    shares_a_slice = len(np.unique(slices)) < len(_distinct(levels_mm))
    if offsets_mm.max() <= _MOST_OFF_SLICE * grid.spacing_mm[0] and not shares_a_slice:
        return fill(polygons, grid)
    own = own_grid(polygons, grid.spacing_mm.min() / 2, lone_slab_mm=grid.spacing_mm[0])
    return resample_mask(fill(polygons, own), grid)


def own_grid(polygons: Polygons, pixel_mm: float, lone_slab_mm: float = 1.0) -> Grid:
    """A grid with a slice on each plane of the contours, and empty ones at their ends and in their gaps."""
    areas = polygons.vector_areas_mm2()
    largest = areas[np.linalg.norm(areas, axis=1).argmax()]
    if not largest.any():
        raise OncoDLError("the contours enclose nothing")
    normal = largest / np.linalg.norm(largest) * np.sign(largest[np.abs(largest).argmax()])
    across = np.eye(3)[np.abs(normal).argmin()]
    down = np.cross(normal, across) / np.linalg.norm(np.cross(normal, across))
    axes = np.array([normal, down, np.cross(down, normal)])
    local_mm = polygons.points_mm @ axes.T
    ring_levels_mm = np.add.reduceat(local_mm[:, 0], polygons.starts) / polygons.sizes
    if np.abs(local_mm[:, 0] - np.repeat(ring_levels_mm, polygons.sizes)).max() > 10 * _SAME_PLANE_MM:
        raise OncoDLError("the contours do not lie in parallel planes")

    levels_mm = _distinct(ring_levels_mm)
    gaps_mm = np.diff(levels_mm) if len(levels_mm) > 1 else np.array([lone_slab_mm])
    usual_mm = np.median(gaps_mm)
    breaks = np.flatnonzero((gaps_mm > 1.9 * usual_mm) & ~is_deliberate_spacing(gaps_mm))
    ends_mm = [levels_mm[0] - min(gaps_mm[0], usual_mm), levels_mm[-1] + min(gaps_mm[-1], usual_mm)]
    levels_mm = _distinct(np.r_[levels_mm, ends_mm, levels_mm[breaks] + usual_mm, levels_mm[breaks + 1] - usual_mm])

    low_mm, extent_mm = local_mm[:, 1:].min(0), np.ptp(local_mm[:, 1:], axis=0)
    pixel_mm = max(pixel_mm, extent_mm.max() / _MOST_PIXELS_ACROSS)
    shape = (len(levels_mm), *(np.ceil(extent_mm / pixel_mm) + 3).astype(int).tolist())
    refuse_if_too_large(shape)
    grid = Grid(np.outer(levels_mm, normal) + (low_mm - 0.75 * pixel_mm) @ axes[1:], axes[1:] * pixel_mm, *shape[1:])
    refuse_if_too_wide(grid)
    return grid


def slices_of(polygons: Polygons, *candidates: Grid | None) -> Grid:
    """The slices that contours were drawn on: their images' or their whole set's, which show where one is skipped."""
    for grid in filter(None, candidates):
        slices, offsets_mm = polygons.nearest_slices(grid)
        steps = np.diff(np.unique(slices))
        if offsets_mm.max() <= 10 * _SAME_PLANE_MM and (len(steps) < 2 or np.median(steps) < 2):
            return grid
    return own_grid(polygons, 1.0)


def _distinct(levels_mm: np.ndarray) -> np.ndarray:
    ordered = np.sort(levels_mm)
    return ordered[np.diff(ordered, prepend=-np.inf) > _SAME_PLANE_MM]
