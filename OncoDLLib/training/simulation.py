"""CT and T1-weighted MR simulated from maps of tissues. It is in torch so that training can simulate on the GPU.

Tissues come as (count, samples, *shape): a voxel that is coarser than the map is the mean of several samples.
The last axis runs along the patient.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.brain.preprocessing import AIR_HU
from OncoDLLib.training.chance import Chance
from OncoDLLib.training.tissues import PARENCHYMA, TISSUE_INDEX, TISSUES, VENTRICLES, among

_SLICES_MM = (1, 1, 1.25, 1.5, 2, 2, 2.5, 3, 3, 4, 5)
_FLUID = ("csf", "outer_csf", "temporal_horn")


def simulate_ct(anatomy: Volume, scanner_grid: Grid, seed: int) -> Volume:
    """A clean CT of a tissue map with cubic voxels, as a scanner with that grid would record it."""
    chance = Chance(torch.Generator().manual_seed(seed), 1, anatomy.grid.shape, float(anatomy.grid.spacing_mm[0]))
    tissues = torch.from_numpy(anatomy.voxels.astype(np.int64))[None, None]
    hu = _paint(torch.lerp(*_ranges("hu", chance.device), chance.between(0.3, 0.7)), tissues)
    hu = _blurred(hu + _texture(tissues, chance), chance.between(0.6, 0.9) / chance.voxel_mm)
    hu += (1 - _share(tissues, "air")) * chance.between(2, 3) * chance.field(chance.voxel_mm)
    on_scanner = resample(Volume(hu[0, 0].numpy(), anatomy.grid), scanner_grid, AIR_HU)
    return Volume(np.rint(on_scanner).astype(np.int16), scanner_grid, "CT")


def varied_ct(tissues: Tensor, chance: Chance) -> Tensor:
    """HU, with each patch's own patient, disease, contrast agent, scanner and artefacts."""
    means = chance.between(*_ranges("hu", chance.device), len(TISSUES))
    means += _is(chance.device, *PARENCHYMA) * chance.between(-7, 7)
    contrast = chance.happens(0.35)
    means += _is(chance.device, "vessel", "outer_vessel") * contrast * chance.between(20, 230)
    means += _is(chance.device, "choroid", "eye_wall", "muscle") * contrast * chance.between(0, 45)
    hu = _anatomical_variety(tissues, means, chance) + _texture(tissues, chance) * chance.between(0, 2)

    dura_and_vessels = (chance.field(3) - chance.between(0.6, 2.5) + 0.5 * contrast).clamp(0, 1)
    hu += _share(tissues, "csf") * dura_and_vessels * (50 + contrast * chance.between(0, 250))
    hu += _share(tissues, "choroid") * chance.happens(0.5) * (chance.field(4) - 0.7).clamp(0, 1) * 350
    hu += _share(tissues, *PARENCHYMA) * _lesions(chance) * (14 + 25 * contrast)
    bone = _share(tissues, "bone", "marrow")
    hu = torch.lerp(hu, torch.full_like(hu, -900), bone * chance.happens(0.4) * (chance.field(12) > 1.1))  # air cells
    couch_and_mask = _share(tissues, "air") * (chance.field(50, 20, 90).sub_(0.6).abs_() < chance.between(-0.1, 0.2))
    hu += couch_and_mask * chance.between(300, 1300)

    near_bone = functional.avg_pool3d(functional.avg_pool3d(bone, 4), 3, 1, 1)
    hu += functional.interpolate(near_bone, chance.shape, mode="trilinear") * chance.between(-10, 45)  # beam hardening
    hu += chance.field(40) * chance.between(0, 3) + chance.field(35, 4, 4) * 6 * chance.between(0, 1) ** 3
    hu += chance.happens(0.3) * _streaks(chance) + chance.happens(0.5) * chance.between(-18, 18)
    return _acquired(hu, 0.4 + 13 * chance.between(0, 1) ** 2, chance)


def varied_mr(tissues: Tensor, chance: Chance, stripped_share: float) -> Tensor:
    """Mostly T1-weighted. Some have any contrast, so that a wrong sequence is still labelled, and can be refused."""
    device = chance.device
    means = chance.between(*_ranges("t1", device), len(TISSUES))
    means = torch.lerp(means, chance.between(0, 1, len(TISSUES)) * (1 - _is(device, "air")), chance.happens(0.2))
    grey, white = _mean_of(means, "cortex"), _mean_of(means, "white_matter")
    for name, towards_white in (("hippocampus", 0.25), ("amygdala", 0.2), ("hippocampal_rim", 0.5)):
        means[:, TISSUE_INDEX[name], None] = torch.lerp(grey, white, chance.between(-0.1, towards_white))
    means *= 1 - chance.happens(stripped_share) * (1 - _is(device, *PARENCHYMA, *VENTRICLES, "csf"))
    signal = _anatomical_variety(tissues, means, chance) * (1 + chance.field(4) * chance.between(0, 0.1))
    signal += _share(tissues, "csf") * (chance.field(3) - chance.between(0.8, 3)).clamp(0, 1)
    signal += _share(tissues, *PARENCHYMA) * _lesions(chance) * 0.2
    signal *= torch.exp(chance.field(60) * chance.between(0, 0.25))  # the coils' uneven sensitivity
    signal = _acquired(signal, chance.between(0.004, 0.06), chance, thin_share=0.6)
    return signal.abs() ** chance.between(0.7, 1.4) * chance.between(0.7, 1.3)


def _anatomical_variety(tissues: Tensor, means: Tensor, chance: Chance) -> Tensor:
    """The maps are mostly of old heads, with wide sulci, and have one label for fat and muscle."""
    values = _paint(means, tissues)
    effaced = (0.35 * chance.field(12) + chance.between(-0.3, 0.9)).clamp(0, 1)
    values = torch.lerp(values, _mean_of(means, "cortex"), _share(tissues, *_FLUID) * effaced)
    is_fatty = (4 * (chance.field(9, 16, 22) + chance.between(-0.9, 0.4))).clamp(0, 1)
    return torch.lerp(values, _mean_of(means, "fat"), _share(tissues, "soft_tissue") * is_fatty)


def _lesions(chance: Chance) -> Tensor:
    """Metastases, up to about 2, in a halo of oedema, about -1."""
    depth = chance.field(22) - chance.between(0.9, 1.6)
    core = (12 * (depth - 0.3)).clamp(0, 1) * chance.between(0, 3)
    return chance.happens(0.35) * (core - (6 * depth).clamp(0, 1) * chance.between(0.2, 1))


def _streaks(chance: Chance) -> Tensor:
    """Parallel bands in the slices' plane, as from teeth or the petrous bones."""
    x, y, z = chance.positions_mm().unbind(1)
    angle = chance.between(0, math.pi)[:, 0]
    across = (x * angle.cos() + y * angle.sin()) / 200
    at = torch.stack([across, (z / 130).expand_as(across)], -1).flatten(1, 2)
    bands = functional.grid_sample(chance.normal((80, 150)), at, align_corners=True).unflatten(2, chance.shape[:2])
    return bands * (chance.field(70, 70, 14) + 0.3).clamp(0, 1.5) * chance.between(0, 20)


def _acquired(values: Tensor, noise: Tensor, chance: Chance, thin_share: float = 0) -> Tensor:
    """Blurred, averaged into slices, given noise, and interpolated back."""
    sigma_mm = chance.between(0.25, 1.1) + chance.happens(0.12) * chance.between(0, 1)
    grain = _blurred(chance.normal(chance.shape), chance.between(0.3, 1.0))
    grain *= noise / grain.std((2, 3, 4), keepdim=True) / chance.voxel_mm**0.7
    both = torch.cat([_blurred(values, sigma_mm / chance.voxel_mm), grain], 1)

    # One matrix for each patch takes voxels to slices and back, at any thickness and phase.
    choice = (chance.between(0, len(_SLICES_MM) - 0.001) * (1 - chance.happens(thin_share))).long().view(-1, 1, 1)
    thickness = (_slices_mm(chance.device)[choice] / chance.voxel_mm).clamp(min=1)
    voxels = torch.arange(chance.shape[2], device=chance.device)
    centres = (torch.arange(-1, chance.shape[2] + 1, device=chance.device) + chance.between(0, 1).view(-1, 1, 1)).mT
    apart = (centres * thickness - voxels).abs()
    into_slices = (thickness / 2 + 0.5 - apart).clamp(0, 1) + 1e-6 * torch.exp(-(apart.clamp(max=20)))
    back = (1 - apart / thickness).clamp(min=0).mT @ functional.normalize(into_slices, p=1, dim=2)
    back = torch.where(thickness > 1, back, torch.eye(len(voxels), device=chance.device))
    signal, grain = (both.flatten(1, 3) @ back.mT).view_as(both).split(1, 1)
    return signal + grain * thickness.view(-1, 1, 1, 1, 1) ** 0.25


def _blurred(values: Tensor, sigma_voxels: Tensor) -> Tensor:
    for axis in (2, 3, 4):
        places = torch.arange(values.shape[axis], device=values.device)
        weights = torch.softmax(-0.5 * ((places - places[:, None]) / sigma_voxels.view(-1, 1, 1)) ** 2, 1)
        moved = values.movedim(axis, -1)
        values = (moved.flatten(1, 3) @ weights).view(moved.shape).movedim(-1, axis)
    return values


def _texture(tissues: Tensor, chance: Chance) -> Tensor:
    return _textures_hu(chance.device)[tissues[:, :1]] * chance.field(7)


def _paint(means: Tensor, tissues: Tensor) -> Tensor:
    return means.flatten(1).gather(1, tissues.flatten(1)).view(tissues.shape).mean(1, keepdim=True)


def _share(tissues: Tensor, *names: str) -> Tensor:
    return _is(tissues.device, *names).flatten()[tissues].mean(1, keepdim=True)


def _mean_of(means: Tensor, name: str) -> Tensor:
    return means.narrow(1, TISSUE_INDEX[name], 1).clone()


# The tables are kept on the device: copying one there would stall the GPU's queue.
@cache
def _is(device: torch.device, *names: str) -> Tensor:
    return torch.tensor(among(*names), dtype=torch.float32, device=device).view(1, -1, 1, 1, 1)


@cache
def _ranges(column: str, device: torch.device) -> tuple[Tensor, Tensor]:
    table = torch.tensor([getattr(tissue, column) for tissue in TISSUES], dtype=torch.float32, device=device)
    return table[:, 0].view(1, -1, 1, 1, 1), table[:, 1].view(1, -1, 1, 1, 1)


@cache
def _textures_hu(device: torch.device) -> Tensor:
    return torch.tensor([tissue.texture_hu for tissue in TISSUES], dtype=torch.float32, device=device)


@cache
def _slices_mm(device: torch.device) -> Tensor:
    return torch.tensor(_SLICES_MM, device=device)
