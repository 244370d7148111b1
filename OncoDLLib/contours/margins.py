"""Margins in true millimetres, on any grid."""

import numpy as np

from OncoDLLib.contours.filling import mask_between_crossings
from OncoDLLib.contours.runs import Runs
from OncoDLLib.core.mask import Mask, box_at

_ROUNDING_MM = 1e-4


def with_margin(mask: Mask, margin_mm: float) -> Mask:
    """Grown, or for a negative margin shrunk. Where the scan ends is no surface, so nothing shrinks from there."""
    if margin_mm >= 0 or mask.is_empty:
        return expand(mask, margin_mm) if margin_mm > 0 else mask
    reach = np.ceil([1, *np.abs(np.diff(mask.grid.shifts_px, axis=0)).max(0) + 1]).astype(int)
    around = box_at(mask.start - reach, mask.voxels.shape + 2 * reach)
    return mask - expand(Mask.of(mask.grid, ~mask.within(around), mask.start - reach), -margin_mm)


def expand(mask: Mask, margin_mm: float) -> Mask:
    """Every voxel whose centre is within the margin of the mask's surface, taken at its voxels' face centres.

    Measuring from voxel centres would turn 5 mm into 3 mm above and below a structure on 3 mm slices.
    """
    if mask.is_empty:
        return mask
    grid, radius_mm = mask.grid, margin_mm + _ROUNDING_MM
    row_mm, column_mm = grid.pixel_mm
    own = Runs.of(mask)
    k, j, first, last = own.k, own.j, own.first, own.stop - 1

    floors_mm, ceilings_mm = grid.slab_edges_mm[:-1], grid.slab_edges_mm[1:]
    row_reach = int(np.ceil(radius_mm / row_mm)) + 1
    runs = []
    for target, level_mm in enumerate(grid.levels_mm):
        to_slab_mm = np.maximum(np.maximum(floors_mm - level_mm, level_mm - ceilings_mm), 0)
        near = np.flatnonzero(to_slab_mm[k] <= radius_mm)
        if not len(near):
            continue
        source = k[near, None]
        shift = grid.shifts_px[source] - grid.shifts_px[target]
        centre_row = j[near, None] + shift[..., 0]
        rows = np.rint(centre_row).astype(int) + np.arange(-row_reach, row_reach + 1)
        across_mm, along_mm = np.abs(rows - centre_row) * row_mm, grid.levels_mm[source] - level_mm
        half_width_mm = np.maximum.reduce(
            [
                _half_chord(radius_mm, along_mm, across_mm) + column_mm / 2,
                _half_chord(radius_mm, along_mm, np.maximum(across_mm - row_mm / 2, 0)),
                _half_chord(radius_mm, to_slab_mm[source], across_mm),
            ]
        )
        starts = np.maximum(np.ceil(first[near, None] + shift[..., 1] - half_width_mm / column_mm), 0)
        stops = np.minimum(np.floor(last[near, None] + shift[..., 1] + half_width_mm / column_mm) + 1, grid.columns)
        real = (starts < stops) & (rows >= 0) & (rows < grid.rows)
        row_starts = (target * grid.rows + rows[real]) * (grid.columns + 1)
        runs.append(_merged(row_starts + starts[real].astype(int), row_starts + stops[real].astype(int)))
    return mask_between_crossings(grid, *np.unravel_index(np.concatenate(runs), (*grid.shape[:2], grid.columns + 1)))


def _half_chord(radius_mm: float, first_offset_mm: np.ndarray, second_offset_mm: np.ndarray) -> np.ndarray:
    squared = radius_mm**2 - first_offset_mm**2 - second_offset_mm**2
    return np.sqrt(squared, out=np.full(squared.shape, -np.inf), where=squared >= 0)


def _merged(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The starts and stops of the union of intervals."""
    starts, stops = np.sort(starts), np.sort(stops)
    apart = starts[1:] > stops[:-1]
    return np.concatenate([starts[:1], starts[1:][apart], stops[:-1][apart], stops[-1:]])
