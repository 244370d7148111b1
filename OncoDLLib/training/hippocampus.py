"""Batches from which the hippocampus network learns a site's own style."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.device import Device
from OncoDLLib.models.inference import Segmenter
from OncoDLLib.tasks.brain.hippocampus import head_axes
from OncoDLLib.tasks.brain.preprocessing import PatchSampler, network_channels, predict
from OncoDLLib.training import processes

_KEPT, _CROP = (128, 96, 80), (56, 72, 56)  # voxels round both hippocampi, and round one
_CPU_BATCH, _GPU_BATCH = 2, 12
_NOISE = {"CT": 6.0, "MR": 0.03}


@dataclass(frozen=True, eq=False)
class Example:
    """One observer's contours. The other tissues are as the starting network finds them, so that it keeps them."""

    modality: str
    voxels: Tensor
    tissues: Tensor  # the likeliest class but for the hippocampus
    hippocampi: Tensor  # the share of each voxel
    centres: np.ndarray  # of each side, as indices
    volumes_ml: tuple[float, float]

    @classmethod
    def of(cls, image: Volume, left: Mask, right: Mask, network: Segmenter) -> Example:
        centres_mm = np.array([left.centroid_mm, right.centroid_mm])
        grid = Grid.centred(_KEPT, centres_mm.mean(0), head_axes(left, right) * network.card.voxel_mm)
        patch = PatchSampler(image.in_standard_order()).patch(grid)
        tissues = predict(network, patch, mirror=False).likeliest_but("hippocampus")
        drawn = resample(replace(image, voxels=(left | right).full().view(np.uint8)), grid, 0)
        voxels, hippocampi = (torch.from_numpy(one).half() for one in (patch.voxels, drawn))
        volumes_ml = left.volume_ml, right.volume_ml
        return cls(image.modality, voxels, torch.from_numpy(tissues), hippocampi, grid.to_index(centres_mm), volumes_ml)


def batch(examples: Sequence[Example], label: int, seed: int, step: int, device: Device) -> tuple[Tensor, Tensor]:
    random = np.random.default_rng([seed, step, processes.rank()])
    chosen = random.integers(len(examples), size=_CPU_BATCH if device.name == "cpu" else _GPU_BATCH)
    on = "cpu" if device.name == "mps" else device.name  # MPS cannot sample the nearest voxel
    inputs, truth = map(torch.stack, zip(*(_varied(examples[one], label, random, on) for one in chosen), strict=True))
    return inputs.to(device.name, memory_format=device.memory_format), truth.to(device.name)


def _varied(example: Example, label: int, random: np.random.Generator, device: str) -> tuple[Tensor, Tensor]:
    """One side, mirrored, turned, stretched, moved and with noise."""
    matrix = Rotation.from_rotvec(random.normal(0, 0.1, 3)).as_matrix() * random.uniform(0.9, 1.1, 3)
    matrix[:, 0] *= random.choice([-1, 1])
    centre = random.choice(example.centres) + random.normal(0, 3, 3)
    # affine_grid runs from -1 to 1 along each axis, and lists the last axis first.
    half_kept = np.array(_KEPT)[:, None] / 2
    theta = np.hstack([(matrix * np.array(_CROP) / 2)[:, ::-1], centre[:, None] + 0.5 - half_kept]) / half_kept
    at = functional.affine_grid(
        torch.tensor(theta[None, ::-1].copy(), dtype=torch.float32, device=device), [1, 1, *_CROP], False
    )

    def sampled(voxels: Tensor, mode: str = "bilinear") -> Tensor:
        return functional.grid_sample(voxels.to(device).float()[None, None], at, mode, "border", False)[0, 0]

    voxels = sampled(example.voxels) * (random.uniform(0.85, 1.15) if example.modality == "MR" else 1)
    voxels += torch.randn_like(voxels) * random.uniform(0, _NOISE[example.modality])
    truth = torch.where(sampled(example.hippocampi) > 0.5, label, sampled(example.tissues, "nearest").long())
    return network_channels(voxels, example.modality), truth
