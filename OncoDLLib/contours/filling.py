"""Polygons to masks."""

import numpy as np

from OncoDLLib.contours.polygons import Polygons
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask

_MOST_OFF_SLICE = 0.1  # of the slice spacing: some systems round their coordinates
MAX_ROW_CROSSINGS = 50_000_000


def fill(polygons: Polygons, grid: Grid) -> Mask:
    """The voxels whose centres lie inside an odd number of rings."""
    slices, offsets_mm = polygons.nearest_slices(grid)
    if not len(slices):
        return Mask.empty(grid)
    if offsets_mm.max() > _MOST_OFF_SLICE * grid.spacing_mm[0]:
        raise OncoDLError(f"a contour lies {offsets_mm.max():.1f} mm from the nearest slice of the image")
    k = np.repeat(slices, polygons.sizes)
    j, i = grid.in_plane_index(polygons.points_mm, k).T
    following = polygons.following

    # An edge crosses the rows from its lower end up to, but not including, its upper end.
    row_after = np.clip(np.ceil(j), 0, grid.rows).astype(int)
    counts = np.abs(row_after[following] - row_after)
    if counts.sum() > MAX_ROW_CROSSINGS:
        raise OncoDLError("the contours are too intricate to be anatomy")
    edges = np.repeat(np.arange(len(j)), counts)
    if not len(edges):
        return Mask.empty(grid)
    first_rows = np.minimum(row_after, row_after[following])
    rows = np.arange(len(edges)) + (first_rows - (np.cumsum(counts) - counts))[edges]
    ends = following[edges]
    crossings = i[edges] + (rows - j[edges]) * (i[ends] - i[edges]) / (j[ends] - j[edges])
    columns = np.clip(np.ceil(crossings), 0, grid.columns).astype(int)
    return mask_between_crossings(grid, k[edges], rows, columns)


def mask_between_crossings(grid: Grid, k: np.ndarray, j: np.ndarray, i: np.ndarray) -> Mask:
    """Along each row, the mask switches on or off at each of the given voxels."""
    start = np.array([k.min(), j.min(), i.min()])
    shape = np.array([k.max(), j.max(), i.max()]) - start + 1
    switches = np.sort(((k - start[0]) * shape[1] + j - start[1]) * shape[2] + i - start[2])
    lengths = np.diff(switches, prepend=0, append=shape.prod())
    return Mask.of(grid, np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape), start)
