"""CT simulated from a map of tissues. It is in torch so that training can simulate on the GPU."""

import math

import numpy as np
import torch
from torch.nn import functional

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.brain.preprocessing import AIR_HU
from OncoDLLib.training.tissues import TISSUE_INDEX, TISSUES

_TEXTURE_SCALE_MM = 8
_SHADING_SCALE_MM, _SHADING_HU = 45, 1.0
_BLUR_MM = (0.6, 0.9)
_NOISE_HU = (2.0, 4.0)


class CtSimulator:
    """Draws a new patient's contrast and a new scanner's blur and noise at each call."""

    def __init__(self, voxel_mm: float, generator: torch.Generator) -> None:
        self._voxel_mm, self._generator = voxel_mm, generator

    def __call__(self, tissues: torch.Tensor) -> torch.Tensor:
        """HU for a 3D map of indices into TISSUES."""
        device = tissues.device
        low, high = torch.tensor([tissue.hu for tissue in TISSUES], dtype=torch.float32, device=device).T
        # One draw for all tissues keeps their order: white matter stays darker than grey.
        hu = torch.lerp(low, high, self._uniform(0, 1))[tissues]
        texture_hu = torch.tensor([tissue.texture_hu for tissue in TISSUES], device=device)[tissues]
        hu += texture_hu * self._smooth_noise(tissues.shape, _TEXTURE_SCALE_MM)
        hu = self._blurred(hu, self._uniform(*_BLUR_MM))
        noise = self._uniform(*_NOISE_HU) * self._smooth_noise(tissues.shape, self._voxel_mm)
        shading = _SHADING_HU * self._smooth_noise(tissues.shape, _SHADING_SCALE_MM)
        return hu + (noise + shading) * (tissues != TISSUE_INDEX["air"])

    def _uniform(self, low: float, high: float) -> float:
        return low + (high - low) * torch.rand((), generator=self._generator, device=self._generator.device).item()

    def _smooth_noise(self, shape: torch.Size, scale_mm: float) -> torch.Tensor:
        knots = [max(2, round(size * self._voxel_mm / scale_mm)) for size in shape]
        values = torch.randn([1, 1, *knots], generator=self._generator, device=self._generator.device)
        return functional.interpolate(values, shape, mode="trilinear")[0, 0]

    def _blurred(self, hu: torch.Tensor, sigma_mm: float) -> torch.Tensor:
        neighbour_weight = math.exp(-0.5 * (self._voxel_mm / sigma_mm) ** 2)
        for axis in range(3):
            hu = (hu + neighbour_weight * (hu.roll(1, axis) + hu.roll(-1, axis))) / (1 + 2 * neighbour_weight)
        return hu


def simulate_ct(anatomy: Volume, scanner_grid: Grid, seed: int) -> Volume:
    """A CT of a tissue map with cubic voxels, as a scanner with that grid would record it."""
    simulator = CtSimulator(float(anatomy.grid.spacing_mm[0]), torch.Generator().manual_seed(seed))
    hu = simulator(torch.from_numpy(anatomy.voxels.astype(np.int64))).numpy()
    return Volume(
        np.rint(resample(Volume(hu, anatomy.grid), scanner_grid, AIR_HU)).astype(np.int16), scanner_grid, "CT"
    )
