"""From a PET and clicks to the lesion network's input, alike for training and inference."""

import numpy as np
import torch
from torch import Tensor

PATCH = (40, 40, 40)
CHANNELS = 5
FIRST_VOXEL_MM = 7.0  # wide enough to see a large tumour whole
_LESION_VOXELS, _VOXEL_RANGE_MM = 24, (1.75, 12.0)
_CLICK_SIGMA_VOXELS = 1.5


def voxel_mm_for(extent_mm: float) -> float:
    """The voxel size at which a lesion fills a little over half of the patch."""
    return float(np.clip(extent_mm / _LESION_VOXELS, *_VOXEL_RANGE_MM))


def bumps(indices: np.ndarray, sigma_voxels: float = _CLICK_SIGMA_VOXELS) -> Tensor:
    """A Gaussian of height 1 at each of the (points, 3) fractional indices."""
    found = torch.zeros(PATCH)
    for point in indices:
        k, j, i = (
            torch.exp(-0.5 * ((torch.arange(size) - at) / sigma_voxels) ** 2)
            for size, at in zip(PATCH, point, strict=True)
        )
        found = torch.maximum(found, k[:, None, None] * j[:, None] * i)
    return found


def network_channels(suv: Tensor, inside: np.ndarray, outside: np.ndarray, voxel_mm: float) -> Tensor:
    suv, near_click = suv.float().clamp(min=0), bumps(inside[:1], 3)
    nearby_peak = (suv * near_click).max().clamp(min=1)
    scale = torch.full(PATCH, float(np.log(voxel_mm / 4)))
    return torch.stack(
        [torch.log(suv + 0.3), (2 * suv / nearby_peak).clamp(max=4), 3 * bumps(inside), 3 * bumps(outside), scale]
    )
