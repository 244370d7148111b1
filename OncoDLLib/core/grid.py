"""Where each voxel of an image lies in the patient."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from OncoDLLib.core.errors import OncoDLError

POSITION_TOLERANCE_MM = 0.01

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """A stack of parallel slices, each with its own position, so gaps and gantry tilt are exact.

    Indices are [k, j, i]: slice, row, column. Positions are LPS millimetres at voxel centres.

    >>> grid = Grid.regular((4, 8, 8), origin_mm=(10, 20, 30), steps_mm=[(0, 0, 3), (0, 1, 0), (1, 0, 0)])
    >>> grid.to_patient([2, 0, 5]).tolist()
    [15.0, 20.0, 36.0]
    """

    origins_mm: np.ndarray  # (slices, 3): the first voxel of each slice
    steps_mm: np.ndarray  # (2, 3): one step in j, one step in i
    rows: int
    columns: int

    def __post_init__(self) -> None:
        if len(self.origins_mm) < 2:
            raise OncoDLError("The image has a single slice. Open a 3D scan.")
        finite = np.isfinite(self.origins_mm).all() and np.isfinite(self.steps_mm).all()
        if not (finite and self.pixel_area_mm2 > 0 and (np.diff(self.levels_mm) > 0).all()):
            raise OncoDLError("The image's spacing or slice positions are not valid. Export it again from its source.")

    @classmethod
    def regular(cls, shape: tuple[int, ...], origin_mm: ArrayLike, steps_mm: ArrayLike) -> Grid:
        """An evenly spaced grid; the rows of steps_mm are one step in k, j and i."""
        steps = np.asarray(steps_mm, float)
        return cls(np.asarray(origin_mm, float) + np.arange(shape[0])[:, None] * steps[0], steps[1:], *shape[1:])

    @classmethod
    def centred(cls, shape: tuple[int, ...], centre_mm: ArrayLike, steps_mm: ArrayLike) -> Grid:
        return cls.regular(shape, np.asarray(centre_mm) - (np.array(shape) - 1) / 2 @ np.asarray(steps_mm), steps_mm)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.origins_mm), self.rows, self.columns

    @cached_property
    def pixel_mm(self) -> np.ndarray:
        return np.linalg.norm(self.steps_mm, axis=1)

    @cached_property
    def pixel_area_mm2(self) -> float:
        return float(np.linalg.norm(np.cross(*self.steps_mm)))

    @cached_property
    def normal(self) -> np.ndarray:
        """The unit vector across the slices, towards higher k."""
        normal = np.cross(*self.steps_mm) / self.pixel_area_mm2
        return normal * np.sign((self.origins_mm[-1] - self.origins_mm[0]) @ normal)

    @cached_property
    def levels_mm(self) -> np.ndarray:
        return self.origins_mm @ self.normal

    @cached_property
    def slabs_mm(self) -> np.ndarray:
        """The thickness that each slice stands for: half way to each neighbour."""
        return np.gradient(self.levels_mm)

    @cached_property
    def slab_edges_mm(self) -> np.ndarray:
        """The level at which each slab starts, and at which the last one ends."""
        return np.r_[0, np.cumsum(self.slabs_mm)] + self.levels_mm[0] - self.slabs_mm[0] / 2

    @cached_property
    def spacing_mm(self) -> np.ndarray:
        """The typical spacing in k, j and i."""
        return np.array([np.median(np.diff(self.levels_mm)), *self.pixel_mm])

    @cached_property
    def mean_steps_mm(self) -> np.ndarray:
        """One step in k, j and i. It describes the whole grid only where that is even."""
        return np.vstack([(self.origins_mm[-1] - self.origins_mm[0]) / (self.shape[0] - 1), self.steps_mm])

    @property
    def ijk_to_lps(self) -> np.ndarray:
        """The 4 x 4 matrix that file formats and viewers use. Only an even grid has one."""
        if not self.is_even:
            raise ValueError("No single matrix describes uneven slices; use the grid's RegularView.")
        return np.vstack([np.column_stack([*self.mean_steps_mm[::-1], self.origins_mm[0]]), (0, 0, 0, 1)])

    @cached_property
    def shifts_px(self) -> np.ndarray:
        """How far gantry tilt moves each slice from the first, in j and i."""
        return (self.origins_mm - self.origins_mm[0]) @ self._to_pixels

    @cached_property
    def is_even(self) -> bool:
        return self.matches(Grid.regular(self.shape, self.origins_mm[0], self.mean_steps_mm))

    @cached_property
    def is_tilted(self) -> bool:
        return bool(np.abs(self.shifts_px * self.pixel_mm).max() > 10 * POSITION_TOLERANCE_MM)

    @cached_property
    def _to_pixels(self) -> np.ndarray:
        return np.linalg.pinv(self.steps_mm)

    def matches(self, other: Grid) -> bool:
        return (
            self.shape == other.shape
            and np.abs(self.origins_mm - other.origins_mm).max() <= POSITION_TOLERANCE_MM
            and np.abs(self.steps_mm - other.steps_mm).max() * max(self.shape[1:]) <= POSITION_TOLERANCE_MM
        )

    def to_patient(self, indices: ArrayLike) -> np.ndarray:
        """Positions of (..., 3) indices, which may be fractional or outside the grid."""
        kji = np.asarray(indices, float)
        below = np.clip(np.floor(kji[..., 0]), 0, self.shape[0] - 2).astype(int)
        onwards = (kji[..., :1] - below[..., None]) * np.diff(self.origins_mm, axis=0)[below]
        return self.origins_mm[below] + onwards + kji[..., 1:] @ self.steps_mm

    def to_index(self, points_mm: ArrayLike) -> np.ndarray:
        """Fractional [k, j, i] of (..., 3) positions: the inverse of to_patient."""
        points = np.asarray(points_mm, float)
        level = points @ self.normal
        gaps = np.diff(self.levels_mm)
        below = np.clip(np.searchsorted(self.levels_mm, level) - 1, 0, len(gaps) - 1)
        fraction = (level - self.levels_mm[below]) / gaps[below]
        shift = self.shifts_px[below] + fraction[..., None] * np.diff(self.shifts_px, axis=0)[below]
        in_plane = (points - self.origins_mm[0]) @ self._to_pixels - shift
        return np.concatenate([(below + fraction)[..., None], in_plane], axis=-1)

    def in_plane_index(self, points_mm: np.ndarray, slices: np.ndarray | int) -> np.ndarray:
        """Fractional [j, i] of positions, projected straight onto the given slices."""
        return (points_mm - self.origins_mm[slices]) @ self._to_pixels

    def box_around(self, points_mm: np.ndarray, padding: ArrayLike = 1) -> Box:
        """The indices that enclose the positions' convex hull, limited to the grid."""
        along = self.to_index(points_mm)[:, 0]
        padding = np.broadcast_to(padding, 3)
        first, last = np.clip([np.floor(along.min()), np.ceil(along.max())], 0, self.shape[0] - 1).astype(int)
        flat = self.in_plane_index(points_mm, 0)
        shifts = self.shifts_px[first : last + 1]
        low = np.floor([along.min(), *(flat.min(0) - shifts.max(0))]) - padding
        high = np.ceil([along.max(), *(flat.max(0) - shifts.min(0))]) + padding + 1
        return tuple(map(slice, *np.clip([low, high], 0, self.shape).astype(int).tolist()))

    def corners_mm(self) -> np.ndarray:
        return self.to_patient(np.array(list(np.ndindex(2, 2, 2))) * (np.array(self.shape) - 1))
