"""A dose that can be read at any point."""

import numpy as np
from scipy import ndimage

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.volume import Volume


class DoseField:
    """Trilinear between the grid's points, and constant for the half voxel beyond the outermost ones.

    Local positions are (3, count) millimetres along the grid's own k, j and i, from its first point.
    """

    def __init__(self, dose: Volume) -> None:
        grid = dose.grid
        if grid.is_tilted or min(grid.shape) < 2:
            raise OncoDLError("The dose is not on a rectangular 3D grid. Export it again from the planning system.")
        self.grid, self.gy = grid, np.ascontiguousarray(dose.voxels, np.float32)
        self._axes = np.vstack([grid.normal, grid.steps_mm / grid.pixel_mm[:, None]])
        self._levels_mm = (grid.levels_mm - grid.levels_mm[0]).astype(np.float32)
        self._last = np.array(grid.shape, np.float32)[:, None] - 1
        self._per_mm = (1 / np.array([self._levels_mm[-1] / (grid.shape[0] - 1), *grid.pixel_mm], np.float32))[:, None]

    def local(self, points_mm: np.ndarray) -> np.ndarray:
        return self.turned(points_mm - self.grid.origins_mm[0])

    def turned(self, vectors_mm: np.ndarray) -> np.ndarray:
        return (self._axes @ vectors_mm.T).astype(np.float32)

    def indices(self, local_mm: np.ndarray) -> np.ndarray:
        indices = local_mm * self._per_mm
        if not self.grid.is_even:
            indices[0] = np.where(
                self._overhang(indices[:1], self._last[:1]) > 0,
                indices[0],
                np.interp(local_mm[0], self._levels_mm, np.arange(len(self._levels_mm))),
            )
        return indices

    def covers(self, indices: np.ndarray) -> np.ndarray:
        return self._overhang(indices, self._last) <= 0.5001

    def at(self, indices: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(self.gy, indices, np.float32, order=1, mode="nearest")

    def with_gradient(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The dose, and its rise in Gy per millimetre along the local axes."""
        within = np.clip(indices, 0, self._last)
        below = np.minimum(within.astype(np.int32), self._last.astype(np.int32) - 1)
        fractions, strides = np.subtract(within, below, dtype=np.float32), np.array(self.gy.strides) // self.gy.itemsize
        first = below[0] * strides[0] + below[1] * strides[1] + below[2]
        values = np.array([self.gy.ravel()[corner @ strides :].take(first) for corner in np.ndindex(2, 2, 2)])
        slopes: list[np.ndarray] = []
        for fraction in fractions:  # each pass halves the corners, and the slopes found so far
            halves = [np.split(one, 2) for one in (values, *slopes)]
            values, *slopes = (low + fraction * (high - low) for low, high in halves)
            slopes.append(halves[0][1] - halves[0][0])
        gradient = np.concatenate(slopes) * (within == indices)
        gradient[0] /= np.diff(self._levels_mm)[below[0]]
        gradient[1:] *= self._per_mm[1:]
        return values[0], gradient

    @staticmethod
    def _overhang(indices: np.ndarray, last: np.ndarray) -> np.ndarray:
        return (np.abs(indices - last / 2) - last / 2).max(0)
