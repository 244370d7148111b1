"""A region of a grid, stored cropped."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from OncoDLLib.core.grid import Box, Grid


def bounding_box(voxels: np.ndarray) -> Box:
    """The smallest box that holds every non-zero voxel."""
    slices = np.flatnonzero(voxels.any((1, 2)))
    if not len(slices):
        return (slice(0, 0),) * 3
    shadow = np.logical_or.reduce(voxels[slices[0] : slices[-1] + 1], axis=0)
    spans = slices, np.flatnonzero(shadow.any(1)), np.flatnonzero(shadow.any(0))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def box_start(box: Box) -> np.ndarray:
    return np.array([side.start for side in box])


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def box_at(start: ArrayLike, shape: ArrayLike) -> Box:
    return tuple(map(slice, np.asarray(start).tolist(), np.add(start, shape).tolist()))


def enclosing_box(*masks: Mask) -> Box:
    boxes = [mask.box for mask in masks if not mask.is_empty] or [masks[0].box]
    return tuple(slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in zip(*boxes, strict=True))


@dataclass(frozen=True, eq=False)
class Mask:
    """Boolean voxels inside their bounding box. Make one with Mask.of; treat it as immutable."""

    grid: Grid
    box: Box
    voxels: np.ndarray

    @classmethod
    def of(cls, grid: Grid, voxels: np.ndarray, start: ArrayLike = (0, 0, 0)) -> Mask:
        """The non-zero voxels of an array whose first voxel is at index start. Parts off the grid are dropped."""
        start = np.asarray(start)
        low = np.maximum(-start, 0)
        voxels = voxels[box_at(low, np.maximum(grid.shape - start - low, 0))]
        tight = bounding_box(voxels)
        cropped = voxels[tight].astype(bool, order="C")
        return cls(grid, box_at(start + low + box_start(tight), cropped.shape) if cropped.size else tight, cropped)

    @classmethod
    def empty(cls, grid: Grid) -> Mask:
        return cls.of(grid, np.zeros((0, 0, 0), bool))

    @property
    def is_empty(self) -> bool:
        return self.voxels.size == 0

    @property
    def touches_the_edge(self) -> bool:
        return any(side.start == 0 or side.stop == size for side, size in zip(self.box, self.grid.shape, strict=True))

    @property
    def start(self) -> np.ndarray:
        return box_start(self.box)

    @property
    def volume_ml(self) -> float:
        counts = np.count_nonzero(self.voxels, axis=(1, 2))
        return float(counts @ self.grid.slabs_mm[self.box[0]] * self.grid.pixel_area_mm2 / 1000)

    @cached_property
    def centroid_mm(self) -> np.ndarray:
        weights = self.grid.slabs_mm[self.box[0]]
        by_row, by_column = np.count_nonzero(self.voxels, axis=2), np.count_nonzero(self.voxels, axis=1)
        j, i = (
            np.average(np.arange(side.start, side.stop), weights=weights @ counts)
            for side, counts in zip(self.box[1:], (by_row, by_column), strict=True)
        )
        origin_mm = np.average(self.grid.origins_mm[self.box[0]], axis=0, weights=weights * by_row.sum(1))
        return origin_mm + np.array([j, i]) @ self.grid.steps_mm

    @property
    def inner_point_mm(self) -> np.ndarray:
        """The voxel nearest the centroid, which itself can lie outside a curved or paired structure."""
        indices = np.unravel_index(np.flatnonzero(self.voxels)[:: 1 + self.voxels.size // 200_000], self.voxels.shape)
        points_mm = self.grid.to_patient(np.transpose(indices) + self.start)
        return points_mm[np.linalg.norm(points_mm - self.centroid_mm, axis=1).argmin()]

    def points_mm(self) -> np.ndarray:
        """The centre of every voxel."""
        return self.grid.to_patient(np.argwhere(self.voxels) + self.start)

    def within(self, box: Box) -> np.ndarray:
        """The voxels as an array that covers a box around this mask's own."""
        voxels = np.zeros(box_shape(box), bool)
        if not self.is_empty:
            voxels[box_at(self.start - box_start(box), self.voxels.shape)] = self.voxels
        return voxels

    def full(self) -> np.ndarray:
        return self.within(box_at((0, 0, 0), self.grid.shape))

    def digest(self) -> str:
        return hashlib.sha256(f"{self.start.tolist()}{self.voxels.shape}".encode() + self.voxels.tobytes()).hexdigest()

    def same_voxels(self, other: Mask) -> bool:
        return self.box == other.box and np.array_equal(self.voxels, other.voxels)

    def __or__(self, other: Mask) -> Mask:
        return self._combined(other, np.logical_or)

    def __and__(self, other: Mask) -> Mask:
        return self._combined(other, np.logical_and)

    def __sub__(self, other: Mask) -> Mask:
        return self._combined(other, np.greater)

    def _combined(self, other: Mask, operation: np.ufunc) -> Mask:
        if not self.grid.matches(other.grid):
            raise ValueError("The masks lie on different grids.")
        box = enclosing_box(self, other)
        return Mask.of(self.grid, operation(self.within(box), other.within(box)), box_start(box))
