"""The closed outlines of one structure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from OncoDLLib.core.grid import Grid


@dataclass(frozen=True, eq=False)
class Polygons:
    """Planar rings, end to end in one array, with no first point repeated. A ring inside another is a hole."""

    points_mm: np.ndarray  # (points, 3)
    sizes: np.ndarray  # the number of points in each ring

    @classmethod
    def joined(cls, parts: Sequence[Polygons]) -> Polygons:
        return cls(np.vstack([one.points_mm for one in parts]), np.concatenate([one.sizes for one in parts]))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def following(self) -> np.ndarray:
        """For each point, the index of the next one round its ring."""
        following = np.arange(1, len(self.points_mm) + 1)
        following[self.starts + self.sizes - 1] = self.starts
        return following

    def vector_areas_mm2(self) -> np.ndarray:
        """Each ring's normal, as long as its area is large."""
        if not len(self):
            return np.zeros((0, 3))
        spokes = self.points_mm - np.repeat(self.points_mm[self.starts], self.sizes, axis=0)
        return np.add.reduceat(np.cross(spokes, spokes[self.following]), self.starts) / 2

    def areas_mm2(self) -> np.ndarray:
        return np.linalg.norm(self.vector_areas_mm2(), axis=1)

    def nearest_slices(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Each ring's nearest slice, and how far in mm its farthest point is from that slice's plane."""
        if not len(self):
            return np.zeros(0, int), np.zeros(0)
        levels = self.points_mm @ grid.normal
        slices = np.searchsorted((grid.levels_mm[1:] + grid.levels_mm[:-1]) / 2, levels[self.starts])
        offsets = np.abs(levels - np.repeat(grid.levels_mm[slices], self.sizes))
        return slices, np.maximum.reduceat(offsets, self.starts)
