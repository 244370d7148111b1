"""Deformable registration of two CTs of the lungs, with cubic B-splines.

Density changes with breathing, and that change is what is to be measured. So only the pattern of vessels, fissures
and edges is matched, never the level.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from OncoDLLib.core.mask import Mask
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume

_DENSEST_HU = -150  # hides the ribs, along which the lungs slide
_FAINTEST_PATTERN_HU = 12
_STIFFNESS = 0.15


class Level(NamedTuple):
    shrink: int  # how many voxels along each axis become one
    knot_mm: float
    iterations: int


LEVELS = (Level(4, 72, 30), Level(2, 36, 50), Level(1, 18, 40))


@dataclass(frozen=True, eq=False)
class Motion:
    """Tensors on the fixed image's grid."""

    indices: Tensor  # (3, k, j, i): where each voxel lies in the moving image
    jacobian: Tensor  # its volume there, over its volume here
    match: float  # the correlation of the two patterns in the region

    def carried(self, moving: np.ndarray | Tensor) -> Tensor:
        """Voxels on the moving grid, brought to the fixed one."""
        voxels = torch.as_tensor(moving, dtype=torch.float32, device=self.indices.device)
        return _sampled(voxels, self.indices.flatten(1)).view(self.jacobian.shape)


def register(
    fixed: Volume,
    moving: Volume,
    region: Mask,
    shift_mm: np.ndarray,
    device: str,
    levels: Sequence[Level] = LEVELS,
    progress: Progress = no_progress,
) -> Motion:
    """Both grids have the same cubic voxels and axes. shift_mm is a first guess, and region is on the fixed grid."""
    voxel_mm, shape = float(fixed.grid.pixel_mm[0]), fixed.grid.shape
    offset = torch.tensor(moving.grid.to_index(fixed.grid.origins_mm[0] + shift_mm), dtype=torch.float32, device=device)
    images = [
        torch.as_tensor(one.voxels, dtype=torch.float32, device=device).clamp(-1000, _DENSEST_HU)
        for one in (fixed, moving)
    ]
    inside, voxels = (
        torch.as_tensor(region.full(), device=device).float(),
        [torch.arange(size, device=device) for size in shape],
    )
    spline, knots, match = None, torch.zeros(0), 0.0
    for done, level in enumerate(levels):
        progress(done**2 / len(levels) ** 2, "Following the lungs' motion")
        finer = _Spline(shape, level.knot_mm / voxel_mm)
        knots = finer.fitted(spline, knots, voxels) if spline else torch.zeros((3, *finer.counts), device=device)
        spline = finer
        knots, match = _optimised(spline, knots, images, inside, offset, level)
    assert spline
    indices = spline.at(knots, voxels) + torch.stack(torch.meshgrid(voxels, indexing="ij")) + offset.view(3, 1, 1, 1)
    a, b, c = (spline.at(knots, voxels, axis) + torch.eye(3, device=device)[axis].view(3, 1, 1, 1) for axis in range(3))
    return Motion(indices, (a * torch.linalg.cross(b, c, dim=0)).sum(0), match)


def blurred(voxels: Tensor, sigma_voxels: float) -> Tensor:
    """A Gaussian over the last three axes, as matrix products, which cost the same at any width."""
    matrices = []
    for size in voxels.shape[-3:]:
        at = torch.arange(size, device=voxels.device)
        weights = functional.threshold(torch.exp(-0.5 * ((at[:, None] - at) / sigma_voxels) ** 2), 1e-7, 0)
        matrices.append(weights / weights.sum(1, keepdim=True))
    return _along_axes(voxels, matrices)


def _along_axes(voxels: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    k, j, i = matrices
    planes = j @ (voxels @ i.T)
    return (k @ planes.flatten(-2)).unflatten(-1, planes.shape[-2:])


class _Spline:
    def __init__(self, shape: Sequence[int], spacing_voxels: float) -> None:
        self.spacing, self.counts = spacing_voxels, [int(size / spacing_voxels) + 4 for size in shape]

    def bases(self, positions: Sequence[Tensor], slope_axis: int | None = None) -> list[Tensor]:
        found = []
        for axis, (at, count) in enumerate(zip(positions, self.counts, strict=True)):
            apart = at[:, None] / self.spacing + 1 - torch.arange(count, device=at.device)
            outer, inner = (2 - apart.abs()).clamp(min=0), (1 - apart.abs()).clamp(min=0)
            slope = apart.sign() * (4 * inner**2 - outer**2) / 2 / self.spacing
            found.append(slope if axis == slope_axis else (outer**3 - 4 * inner**3) / 6)
        return found

    def at(self, knots: Tensor, positions: Sequence[Tensor], slope_axis: int | None = None) -> Tensor:
        return _along_axes(knots, self.bases(positions, slope_axis))

    def fitted(self, coarser: _Spline, knots: Tensor, positions: Sequence[Tensor]) -> Tensor:
        """The knots of the same field. Halving the spacing loses nothing."""
        nodes = [
            (torch.arange(count, device=at.device) - 1) * self.spacing
            for at, count in zip(positions, self.counts, strict=True)
        ]
        pairs = zip(self.bases(nodes), coarser.bases(nodes), strict=True)
        return _along_axes(
            knots,
            [
                torch.linalg.solve(own / own.sum(1, keepdim=True), theirs / theirs.sum(1, keepdim=True))
                for own, theirs in pairs
            ],
        )


def _optimised(
    spline: _Spline, knots: Tensor, images: list[Tensor], inside: Tensor, offset: Tensor, level: Level
) -> tuple[Tensor, float]:
    fixed, moving, inside = (functional.avg_pool3d(one[None], level.shrink)[0] for one in (*images, inside))
    fixed, moving, centre = _pattern(fixed), _pattern(moving), (level.shrink - 1) / 2
    positions = [torch.arange(size, device=knots.device) * level.shrink + centre for size in fixed.shape]
    chosen = (blurred(inside, 1) > 0.3).flatten().nonzero()[:, 0]
    start = torch.stack(torch.meshgrid(positions, indexing="ij")).flatten(1)[:, chosen] + offset[:, None] - centre
    bases, wanted = spline.bases(positions), fixed.flatten()[chosen]
    samples_a_knot = (spline.spacing / level.shrink) ** 3
    knots = knots.clone().requires_grad_()

    def seen() -> Tensor:
        return _sampled(moving, (start + _along_axes(knots, bases).flatten(1).index_select(1, chosen)) / level.shrink)

    def loss() -> Tensor:
        optimiser.zero_grad()
        mismatch = (seen() - wanted).square().sum() / samples_a_knot
        (value := mismatch + _STIFFNESS * _bending(knots / spline.spacing)).backward()
        return value

    optimiser = torch.optim.LBFGS([knots], max_iter=level.iterations, history_size=12, line_search_fn="strong_wolfe")
    optimiser.step(loss)
    with torch.no_grad():
        return knots.detach(), float(torch.corrcoef(torch.stack([seen(), wanted]))[0, 1])


def _pattern(hu: Tensor) -> Tensor:
    detail = blurred(hu, 0.7) - blurred(hu, 2)
    return detail / (blurred(detail.square(), 2.5) + _FAINTEST_PATTERN_HU**2).sqrt()


def _bending(knots: Tensor) -> Tensor:
    slopes = [knots.diff(dim=axis) for axis in (1, 2, 3)]
    curves = (
        slopes[first].diff(dim=second + 1).square().sum() * (1 + (first != second))
        for first in range(3)
        for second in range(first, 3)
    )
    return torch.stack(list(curves)).sum()


def _sampled(voxels: Tensor, indices: Tensor) -> Tensor:
    """At (3, points). On a CPU, torch gives each item of a batch one thread, so the points are dealt out among them."""
    parts, count = torch.get_num_threads() if voxels.is_cpu else 1, indices.shape[1]
    scale = 2 / (torch.tensor(voxels.shape, device=voxels.device) - 1)
    points = functional.pad((indices.T * scale - 1).flip(1), (0, 0, 0, -count % parts)).reshape(parts, 1, 1, -1, 3)
    values = functional.grid_sample(
        voxels.expand(parts, 1, *voxels.shape), points, padding_mode="border", align_corners=True
    )
    return values.flatten()[:count]
