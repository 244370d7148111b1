"""Seeded random numbers and smooth random fields for a batch of patches, made on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Chance:
    """What it draws broadcasts against tensors of shape (count, channels, *shape)."""

    generator: torch.Generator
    count: int
    shape: tuple[int, ...]
    voxel_mm: float

    @property
    def device(self) -> torch.device:
        return self.generator.device

    def between(self, low: float | Tensor, high: float | Tensor, channels: int = 1) -> Tensor:
        draws = torch.rand((self.count, channels, 1, 1, 1), generator=self.generator, device=self.device)
        return low + (high - low) * draws

    def happens(self, probability: float) -> Tensor:
        return (self.between(0, 1) < probability).float()

    def normal(self, shape: Sequence[int], channels: int = 1) -> Tensor:
        return torch.randn((self.count, channels, *shape), generator=self.generator, device=self.device)

    def field(self, *scale_mm: float, channels: int = 1) -> Tensor:
        """Noise that varies over one distance, or one for each axis."""
        scales_mm = scale_mm * (3 // len(scale_mm))
        knots = [2 + int(size * self.voxel_mm / mm) for size, mm in zip(self.shape, scales_mm, strict=True)]
        return functional.interpolate(self.normal(knots, channels), self.shape, mode="trilinear")

    def positions_mm(self) -> Tensor:
        """Each voxel's offset from the patch's centre, as (1, 3, *shape)."""
        axes = [(torch.arange(size, device=self.device) - (size - 1) / 2) * self.voxel_mm for size in self.shape]
        return torch.stack(torch.meshgrid(axes, indexing="ij"))[None]
