"""Polygons that lie on a grid's slices, to a mask."""

from dataclasses import dataclass

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons

MAX_ROW_CROSSINGS = 20_000_000
VOLUME_TOLERANCE, VOLUME_KEPT_ABOVE_ML = 0.009, 10
_SAMPLES_A_ROW = 8


@dataclass(frozen=True)
class _Crossings:
    """Where edges cross the rows, in order along each row, so that they alternate between entering and leaving."""

    k: np.ndarray
    j: np.ndarray
    i: np.ndarray  # fractional
    edges: np.ndarray


def fill(polygons: Polygons, grid: Grid) -> Mask:
    """The voxels whose centres lie inside an odd number of rings, each ring taken on its nearest slice.

    An outline that repeats from slice to slice, such as a spinal cord's, repeats its rounding error too. Where that
    would put a large structure's volume out, the least certain voxels on its edge are added or dropped to restore it.
    """
    return fill_and_measure(polygons, grid)[0]


def fill_and_measure(polygons: Polygons, grid: Grid) -> tuple[Mask, float]:
    """The mask, and the millilitres that the rings themselves enclose."""
    k = np.repeat(polygons.nearest_slices(grid)[0], polygons.sizes)
    j, i = grid.in_plane_index(polygons.points_mm, k).T
    crossings = _crossings(polygons, grid, k, j, i)
    if not len(crossings.k):
        return Mask.empty(grid), 0.0
    columns = np.clip(np.ceil(crossings.i), 0, grid.columns).astype(int)
    mask = mask_between_crossings(grid, crossings.k, crossings.j, columns)

    # A ring adds or takes away its area according to whether its upward edges enter or leave.
    rings, following = np.repeat(np.arange(len(polygons)), polygons.sizes), polygons.following
    votes = np.sign(j - j[following])[crossings.edges] * np.resize([1, -1], len(crossings.edges))
    signs = np.sign(np.bincount(rings[crossings.edges], votes, len(polygons)))
    enclosed_ml = (signs[rings] * (i * j[following] - j * i[following])) @ grid.slabs_mm[k] * grid.pixel_area_mm2 / 2000
    sampled_ml = (columns[1::2] - columns[::2]) @ grid.slabs_mm[crossings.k[::2]] * grid.pixel_area_mm2 / 1000
    if enclosed_ml < VOLUME_KEPT_ABOVE_ML or abs(sampled_ml / enclosed_ml - 1) <= VOLUME_TOLERANCE:
        return mask, float(enclosed_ml)
    return _by_coverage(polygons, grid, k, j, i), float(enclosed_ml)


def mask_between_crossings(grid: Grid, k: np.ndarray, j: np.ndarray, i: np.ndarray) -> Mask:
    """Along each row, the mask switches on or off at each of the given voxels."""
    start = np.array([k.min(), j.min(), i.min()])
    shape = np.array([k.max(), j.max(), i.max()]) - start + 1
    switches = np.sort(((k - start[0]) * shape[1] + j - start[1]) * shape[2] + i - start[2], kind="stable")
    lengths = np.diff(switches, prepend=0, append=shape.prod())
    return Mask.of(grid, np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape), start)


def _crossings(polygons: Polygons, grid: Grid, k: np.ndarray, j: np.ndarray, i: np.ndarray) -> _Crossings:
    # An edge crosses the rows from its lower end up to, but not including, its upper end.
    following = polygons.following
    row_after = np.clip(np.ceil(j), 0, grid.rows).astype(int)
    counts = np.abs(row_after[following] - row_after)
    if counts.sum() > MAX_ROW_CROSSINGS:
        raise OncoDLError("the contours are too intricate to be anatomy")
    edges = np.repeat(np.arange(len(j)), counts)
    rows = np.arange(len(edges)) + (np.minimum(row_after, row_after[following]) - (np.cumsum(counts) - counts))[edges]
    ends = following[edges]
    along = np.clip(
        i[edges] + (rows - j[edges]) * (i[ends] - i[edges]) / (j[ends] - j[edges]), -0.5, grid.columns - 0.5
    )
    order = np.argsort((k[edges] * grid.rows + rows) * (grid.columns + 1.0) + along)
    return _Crossings(k[edges][order], rows[order], along[order], edges[order])


def _by_coverage(polygons: Polygons, grid: Grid, k: np.ndarray, j: np.ndarray, i: np.ndarray) -> Mask:
    """The most covered voxels, as many as make up the covered volume."""
    start = np.maximum(np.floor([k.min(), j.min(), i.min()]), 0).astype(int)
    shape = (
        np.minimum(np.ceil([k.max(), j.max(), i.max()]) + np.array([1, 2, 3]), np.add(grid.shape, (0, 0, 2))).astype(
            int
        )
        - start
    )
    changes = np.zeros(shape.prod(), np.float32)
    for offset in (np.arange(_SAMPLES_A_ROW) + 0.5) / _SAMPLES_A_ROW - 0.5:
        found = _crossings(polygons, grid, k, j - offset, i)
        column, past = np.divmod(found.i + 0.5, 1)
        at = np.ravel_multi_index(np.array([found.k, found.j, column], int) - start[:, None], shape)
        weights = np.resize([1, -1], len(at)) / _SAMPLES_A_ROW
        np.add.at(changes, np.r_[at, at + 1], np.r_[weights * (1 - past), weights * past].astype(np.float32))
    coverage = changes.reshape(shape).cumsum(2)
    voxels, partial = coverage > 0.999, np.nonzero((coverage > 0.001) & (coverage <= 0.999))
    slabs_mm, order = grid.slabs_mm[partial[0] + start[0]], np.argsort(-coverage[partial], kind="stable")
    wanted = order[np.cumsum(slabs_mm[order]) <= coverage[partial] @ slabs_mm]
    voxels[tuple(axis[wanted] for axis in partial)] = True
    return Mask.of(grid, voxels, start)
