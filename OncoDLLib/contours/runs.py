"""A mask as runs of voxels along its rows, so that work grows with its surface and not its volume."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from OncoDLLib.contours.filling import mask_between_crossings
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask

_STRAY_SHARE, _STRAY_ML = 0.05, 0.5


@dataclass(frozen=True, eq=False)
class Runs:
    """In order of slice, row and column. A run covers columns first up to, but not including, stop."""

    grid: Grid
    k: np.ndarray
    j: np.ndarray
    first: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, mask: Mask) -> Runs:
        padded = np.pad(mask.voxels, ((0, 0), (0, 0), (1, 1)))
        flat = padded.ravel()
        k, j, i = np.array(np.unravel_index(np.flatnonzero(flat[1:] != flat[:-1]), padded.shape)) + mask.start[:, None]
        return cls(mask.grid, k[::2], j[::2], i[::2], i[1::2])

    @property
    def volumes_ml(self) -> np.ndarray:
        return (self.stop - self.first) * self.grid.slabs_mm[self.k] * self.grid.pixel_area_mm2 / 1000

    def mask(self, chosen: np.ndarray) -> Mask:
        if not chosen.any():
            return Mask.empty(self.grid)
        ends = np.r_[self.first[chosen], self.stop[chosen]]
        return mask_between_crossings(self.grid, np.tile(self.k[chosen], 2), np.tile(self.j[chosen], 2), ends)

    def islands(self, *, in_plane: bool = False) -> np.ndarray:
        """Each run's island, numbered from 0. Voxels that meet at a corner are joined."""
        count, width = len(self.k), self.grid.columns + 2
        row_at = (self.k * (self.grid.rows + 1) + self.j) * width
        firsts, stops = row_at + self.first, row_at + self.stop
        ones, others = [], []
        for rows_on in [1] if in_plane else [1, *(self.grid.rows + 1 + step for step in (-1, 0, 1))]:
            low = np.searchsorted(stops, firsts + rows_on * width)
            counts = np.searchsorted(firsts, stops + rows_on * width, "right") - low
            ones.append(np.repeat(np.arange(count), counts))
            others.append(np.arange(counts.sum()) + np.repeat(low - np.cumsum(counts) + counts, counts))
        pairs = np.concatenate(ones), np.concatenate(others)
        links = sparse.coo_array((np.ones(len(pairs[0]), bool), pairs), (count, count))
        return sparse.csgraph.connected_components(links, directed=False)[1]

    def specks(self) -> np.ndarray:
        """Which runs are a contour of one voxel."""
        pieces = self.islands(in_plane=True)
        return (np.bincount(pieces, self.stop - self.first) == 1)[pieces]

    def strays(self) -> np.ndarray:
        """Which runs are in an island that is small, and far smaller than the largest."""
        islands = self.islands()
        volumes_ml = np.bincount(islands, self.volumes_ml)
        return (volumes_ml < min(_STRAY_SHARE * volumes_ml.max(), _STRAY_ML))[islands]


def tidied(mask: Mask) -> Mask:
    """Without the one-voxel contours and stray islands that thresholding leaves."""
    for find in (Runs.specks, Runs.strays):
        if not mask.is_empty and (unwanted := find(runs := Runs.of(mask))).any():
            mask = runs.mask(~unwanted)
    return mask


def largest_islands(mask: Mask, count: int = 1) -> list[Mask]:
    """Up to that many, the largest first."""
    if mask.is_empty:
        return []
    runs = Runs.of(mask)
    islands = runs.islands()
    return [runs.mask(islands == island) for island in np.argsort(-np.bincount(islands, runs.volumes_ml))[:count]]
