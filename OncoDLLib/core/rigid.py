"""A rigid transform from one frame of reference to another."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.volume import Volume


@dataclass(frozen=True, eq=False)
class Rigid:
    """The 4 x 4 matrix takes LPS positions of the moving image to those of the fixed one."""

    matrix: np.ndarray

    def __post_init__(self) -> None:
        is_rigid = (
            np.allclose(self.rotation @ self.rotation.T, np.eye(3), atol=1e-3) and np.linalg.det(self.rotation) > 0
        )
        if not (is_rigid and np.isfinite(self.matrix).all() and np.allclose(self.matrix[3], (0, 0, 0, 1))):
            raise OncoDLError("The registration scales, shears or mirrors the image. Only rigid ones can be used.")

    @classmethod
    def of(cls, rotation: np.ndarray, translation_mm: np.ndarray) -> Rigid:
        return cls(np.vstack([np.column_stack([rotation, translation_mm]), (0, 0, 0, 1)]))

    @property
    def rotation(self) -> np.ndarray:
        return self.matrix[:3, :3]

    @property
    def translation_mm(self) -> np.ndarray:
        return self.matrix[:3, 3]

    @property
    def degrees(self) -> float:
        return float(np.degrees(np.arccos(np.clip((np.trace(self.rotation) - 1) / 2, -1, 1))))

    def inverse(self) -> Rigid:
        return Rigid(np.linalg.inv(self.matrix))

    def then(self, other: Rigid) -> Rigid:
        return Rigid(other.matrix @ self.matrix)

    def points(self, points_mm: np.ndarray) -> np.ndarray:
        return points_mm @ self.rotation.T + self.translation_mm

    def grid(self, grid: Grid) -> Grid:
        return replace(grid, origins_mm=self.points(grid.origins_mm), steps_mm=grid.steps_mm @ self.rotation.T)

    def volume(self, volume: Volume) -> Volume:
        """The same voxels, placed in the fixed frame. Nothing is resampled."""
        return replace(volume, grid=self.grid(volume.grid))


IDENTITY = Rigid(np.eye(4))
