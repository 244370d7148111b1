"""From a study to a network's channels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from torch import Tensor

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.resample import resample
from OncoDLLib.models.device import Device
from OncoDLLib.models.recipe import Channel, Recipe
from OncoDLLib.tasks.learned.centres import field_grids
from OncoDLLib.tasks.learned.study import Study

_DISTANCE_SCALE_MM = 30
_IN_HU = ("CT", "exhale", "inhale")

Voxels = TypeVar("Voxels", np.ndarray, Tensor)


@dataclass(frozen=True, eq=False)
class Field:
    grids: list[Grid]
    padded_grids: list[Grid]  # with room for the shifts of training
    padded: np.ndarray  # each grid's channels in turn

    @classmethod
    def of(cls, study: Study, recipe: Recipe, device: Device) -> Field:
        grids = field_grids(study, recipe, device)
        padded = [
            Grid.centred(tuple(grid.shape + 2 * margin_of(recipe)), grid.corners_mm().mean(0), grid.mean_steps_mm)
            for grid in grids
        ]
        channels = []
        for grid in padded:
            seen = {role: _sampled(study, role, grid) for role in recipe.images}
            channels += [
                _scaled(seen[one.image], one) if one.image in seen else _nearness(grid) for one in recipe.channels
            ]
        return cls(grids, padded, np.array(channels, np.float16))


def margin_of(recipe: Recipe) -> np.ndarray:
    return np.rint(np.divide(recipe.shift_mm, recipe.voxel_mm)).astype(int)


def unpadded(voxels: Voxels, recipe: Recipe) -> Voxels:
    k, j, i = (slice(edge, -edge or None) for edge in margin_of(recipe).tolist())
    return voxels[..., k, j, i]


def slabs_of(depth: int, recipe: Recipe) -> list[slice]:
    """The parts of a field that the network takes at a time. They overlap by half."""
    count = min(recipe.slices or depth, depth)
    starts = dict.fromkeys([*range(0, depth - count, max(count // 2, 1)), depth - count])
    return [slice(start, start + count) for start in starts]


def _sampled(study: Study, role: str, grid: Grid) -> np.ndarray:
    image = study.image(role)
    at = image.grid.to_index(grid.corners_mm().mean(0))
    if (at < -0.5).any() or (at > np.array(image.grid.shape) - 0.5).any():
        raise OncoDLError(f"The {role} does not cover the place that the model looks at. Check its registration.")
    return resample(image, grid, -1000 if role in _IN_HU else 0)


def _scaled(voxels: np.ndarray, channel: Channel) -> np.ndarray:
    if channel.window is None:
        return (voxels - voxels.mean()) / max(voxels.std(), 1e-6)
    return np.interp(voxels, channel.window, channel.onto)


def _nearness(grid: Grid) -> np.ndarray:
    """The inverse square of the distance from the centre, softened so that it is finite there."""
    k, j, i = (
        ((np.arange(size) - (size - 1) / 2) * mm / _DISTANCE_SCALE_MM) ** 2
        for size, mm in zip(grid.shape, grid.spacing_mm, strict=True)
    )
    return 1 / (1 + k[:, None, None] + j[:, None] + i)
