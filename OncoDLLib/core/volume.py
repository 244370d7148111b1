"""An image with its geometry."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Box, Grid

MAX_VOXELS = 2**31
MAX_EXTENT_MM = 3000


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels indexed [k, j, i], in Hounsfield units for CT."""

    voxels: np.ndarray
    grid: Grid
    modality: str = ""

    def __post_init__(self) -> None:
        if self.voxels.shape != self.grid.shape:
            raise ValueError(f"Voxels of shape {self.voxels.shape} do not fit a grid of shape {self.grid.shape}.")

    def thinned(self, spacing_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Every few voxels, about that far apart, and the stride in k, j and i."""
        strides = np.maximum(np.rint(spacing_mm / self.grid.spacing_mm), 1).astype(int)
        return self.voxels[:: strides[0], :: strides[1], :: strides[2]], strides

    def cropped(self, box: Box) -> Volume:
        origins_mm = self.grid.origins_mm[box[0]] + np.array([box[1].start, box[2].start]) @ self.grid.steps_mm
        voxels = self.voxels[box]
        return Volume(voxels, Grid(origins_mm, self.grid.steps_mm, *voxels.shape[1:]), self.modality)

    def in_standard_order(self) -> Volume:
        """A view of the same image whose indices rise with LPS, however it was stored."""
        voxels, origins, steps = self.voxels, self.grid.origins_mm, self.grid.steps_mm.copy()
        if np.abs(steps[0]).argmax() < np.abs(steps[1]).argmax():
            voxels, steps = voxels.swapaxes(1, 2), steps[::-1]
        for axis, step in enumerate(steps, 1):
            if step[np.abs(step).argmax()] < 0:
                voxels, origins = np.flip(voxels, axis), origins + (voxels.shape[axis] - 1) * step
                step *= -1
        if self.grid.normal[np.abs(self.grid.normal).argmax()] < 0:
            voxels, origins = voxels[::-1], origins[::-1]
        return Volume(voxels, Grid(origins, steps, *voxels.shape[1:]), self.modality)


def refuse_if_too_large(shape: tuple[int, ...]) -> None:
    """Call with the shape that a header claims, before anything of that size is allocated."""
    if math.prod(shape) > MAX_VOXELS:
        raise OncoDLError(f"The image claims {' x '.join(map(str, shape))} voxels; the limit is {MAX_VOXELS:,}.")


def refuse_if_too_wide(grid: Grid) -> None:
    extent_mm = np.ptp(grid.corners_mm(), axis=0).max()
    if extent_mm > MAX_EXTENT_MM:
        raise OncoDLError(f"The image spans {extent_mm:.0f} mm; the limit is {MAX_EXTENT_MM} mm. Check its spacing.")
