"""Moving images and masks between grids, touching only the region needed."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from OncoDLLib.core.grid import Box, Grid
from OncoDLLib.core.mask import Mask, box_at, box_shape, box_start
from OncoDLLib.core.volume import Volume

_VOXELS_AT_A_TIME = 1_000_000


def resample(volume: Volume, target: Grid, outside: float) -> np.ndarray:
    """The image on another grid, interpolated linearly. Finer voxels are averaged first, against aliasing."""
    factors = np.maximum(np.rint(target.spacing_mm.min() / volume.grid.spacing_mm - 0.01), 1).astype(int)
    box = volume.grid.box_around(target.corners_mm(), padding=factors)
    if min(box_shape(box) // factors) < 2:
        return np.full(target.shape, outside, np.float32)
    source = _block_means(volume, box, factors)
    return _interpolate(source.voxels, source.grid, target, box_at((0, 0, 0), target.shape), outside)


def resample_within(volume: Volume, region: Mask) -> Volume:
    """On the region's grid, and 0 outside it."""
    voxels = np.zeros(region.grid.shape, np.float32)
    voxels[region.box][region.voxels] = ndimage.map_coordinates(
        volume.voxels, volume.grid.to_index(region.points_mm()).T, order=1
    )
    return Volume(voxels, region.grid, volume.modality)


def threshold_onto(probability: Volume, target: Grid) -> Mask:
    """The voxels of another grid at which the interpolated probability is over a half."""
    return levels_onto(probability, target, [0.5])[0]


def levels_onto(probability: Volume, target: Grid, levels: Sequence[float]) -> list[Mask]:
    """For each level, the voxels of another grid at which the interpolated probability is over it."""
    likely = Mask.of(probability.grid, probability.voxels > min(levels))
    if likely.is_empty:
        return [Mask.empty(target)] * len(levels)
    corners = likely.start - 1 + np.array(list(np.ndindex(2, 2, 2))) * (np.array(likely.voxels.shape) + 1)
    box = target.box_around(probability.grid.to_patient(corners))
    voxels = np.zeros((len(levels), *box_shape(box)), bool)
    step = max(1, _VOXELS_AT_A_TIME // max(math.prod(voxels.shape[2:]), 1))
    for first in range(0, voxels.shape[1], step):
        part = (slice(box[0].start + first, min(box[0].start + first + step, box[0].stop)), *box[1:])
        values = _interpolate(probability.voxels, probability.grid, target, part, 0)
        voxels[:, first : first + step] = [values > level for level in levels]
    return [Mask.of(target, one, box_start(box)) for one in voxels]


def resample_mask(mask: Mask, target: Grid) -> Mask:
    """Only for a mask that has no probabilities or polygons behind it."""
    if mask.is_empty:
        return Mask.empty(target)
    first = mask.start - 1
    origins_mm = mask.grid.to_patient(first + np.outer(np.arange(mask.voxels.shape[0] + 2), (1, 0, 0)))
    voxels = np.pad(mask.voxels, 1).view(np.uint8)
    return threshold_onto(Volume(voxels, Grid(origins_mm, mask.grid.steps_mm, *voxels.shape[1:])), target)


def _block_means(volume: Volume, box: Box, factors: np.ndarray) -> Volume:
    start, shape = box_start(box), box_shape(box) // factors
    voxels = volume.voxels[box_at(start, shape * factors)]
    for axis, factor in enumerate(factors):
        parts = [voxels[(slice(None),) * axis + (slice(first, None, factor),)] for first in range(factor)]
        if factor > 1:
            voxels = parts[0].astype(np.float32)
            for part in parts[1:]:
                voxels += part
    grid = volume.grid
    origins = grid.origins_mm[start[0] : start[0] + shape[0] * factors[0]].reshape(-1, factors[0], 3).mean(1)
    origins += (start[1:] + (factors[1:] - 1) / 2) @ grid.steps_mm
    means = np.divide(voxels, factors.prod(), dtype=np.float32, order="C")
    return Volume(means, Grid(origins, grid.steps_mm * factors[1:, None], *shape[1:].tolist()))


def _interpolate(voxels: np.ndarray, source: Grid, target: Grid, box: Box, outside: float) -> np.ndarray:
    indices = _source_indices(source, target, box)
    values = ndimage.map_coordinates(voxels, indices, np.float32, order=1, mode="nearest")
    for along, size in zip(indices, source.shape, strict=True):
        values[(along < -0.5) | (along > size - 0.5)] = outside
    return values


def _source_indices(source: Grid, target: Grid, box: Box) -> np.ndarray:
    """Fractional source indices, (3, k, j, i), of a box of target voxels."""
    origins = target.origins_mm[box[0]]
    j, i = (np.arange(side.start, side.stop) for side in box[1:])
    if not source.is_even:
        in_plane = j[:, None, None] * target.steps_mm[0] + i[:, None] * target.steps_mm[1]
        return np.moveaxis(source.to_index(origins[:, None, None] + in_plane), -1, 0)
    # On an even grid the mapping is a sum over the axes, which is ten times cheaper.
    j_step, i_step = target.steps_mm @ np.linalg.inv(source.mean_steps_mm)
    in_plane = j_step[:, None, None] * j[:, None] + i_step[:, None, None] * i
    return source.to_index(origins).T[:, :, None, None] + in_plane[:, None]
