"""Lesions on PET/CT from an imported model, with the preprocessing that it was trained with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage, special

from OncoDLLib.contours.runs import largest_islands
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask, bounding_box, box_shape
from OncoDLLib.core.progress import Progress
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume, refuse_if_too_large
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.models.import_plan import ImportPlan, Scaling
from OncoDLLib.models.tiling import lesion_odds, tiled_logits
from OncoDLLib.tasks.gtv.detection import Detections
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.tasks.result import Finding

MOST_LESIONS = 40
_TOWARDS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}
_ANISOTROPIC = 3  # over this ratio, nnU-Net takes the nearest of thick slices
_POSSIBLE = -3.0  # as log odds


def imported_lesions(study: Study, target: Grid, bundle: Bundle, device: Device, progress: Progress) -> Detections:
    """The largest first."""
    plan = bundle.card.imported
    assert plan
    grid, images = _on_one_grid([study.image(one.image) for one in plan.channels], plan)
    there, back = _resizings(grid, plan)
    channels = [
        _scaled(_resized(_scaled(voxels, channel.scalings, before=True), there), channel.scalings, before=False)
        for voxels, channel in zip(images, plan.channels, strict=True)
    ]
    logits = tiled_logits(
        torch.from_numpy(np.array(channels)),
        bundle,
        device,
        lambda done: progress(done, f"Running {bundle.card.title}"),
    )
    possible = bounding_box((lesion_odds(logits, plan).amax(0) > _POSSIBLE).numpy())
    if not all(box_shape(possible)):
        return Detections([], [])
    reached = (np.flatnonzero(one[:, side].any(1)) for one, side in zip(back, possible, strict=True))
    box = tuple(
        slice(max(one.min(initial=size) - 2, 0), one.max(initial=0) + 3)
        for one, size in zip(reached, grid.shape, strict=True)
    )
    if min(shape := [len(one[side]) for one, side in zip(back, box, strict=True)]) < 2:
        return Detections([], [])
    near = Grid.regular(tuple(shape), grid.to_patient([side.start for side in box]), grid.mean_steps_mm)
    rows = [one[side] for one, side in zip(back, box, strict=True)]
    odds = lesion_odds(torch.from_numpy(np.array([_resized(one, rows, clip=False) for one in logits.numpy()])), plan)
    islands = [
        (island, probability, name)
        for probability, name in zip(special.expit(odds.numpy()), plan.lesions.values(), strict=True)
        for island in largest_islands(Mask.of(near, probability > 0.5), MOST_LESIONS + 1)
    ]
    islands.sort(key=lambda one: -one[0].volume_ml)
    found = [
        Finding.of(island, probability, target).flagged([f"The model calls it {name}."] * (len(plan.lesions) > 1))
        for island, probability, name in islands[:MOST_LESIONS]
    ]
    note = f"Only the {MOST_LESIONS} largest lesions are proposed."
    return Detections([one for one in found if not one.mask.is_empty], [note] * (len(islands) > MOST_LESIONS))


def _on_one_grid(images: Sequence[Volume], plan: ImportPlan) -> tuple[Grid, list[np.ndarray]]:
    """That of the image whose voxels are most like the model's, where all of them cover it."""
    first = min(images, key=lambda one: abs(np.log(one.grid.spacing_mm.prod() / np.prod(plan.voxel_mm))))
    reference = RegularView(first.grid).image(first)
    for other in (one for one in images if one is not first):
        if min(box_shape(box := reference.grid.box_around(other.grid.corners_mm(), 0))) < 2:
            raise OncoDLError("The PET does not cover the CT. Check the registration.")
        reference = reference.cropped(box)
    grid, arrays = (reference := _turned(reference, plan.axes)).grid, []
    for image in images:
        own = reference if image is first else _turned(image, plan.axes) if image.grid.is_even else image
        arrays.append(own.voxels if own.grid.matches(grid) else resample(image, grid, -1000 * (image.modality == "CT")))
    if plan.origin == "nnU-Net" and min(box_shape(box := bounding_box(np.logical_or.reduce(arrays)))) > 1:
        return reference.cropped(box).grid, [one[box] for one in arrays]
    return grid, arrays


def _turned(image: Volume, axes: str) -> Volume:
    steps_mm, towards = image.grid.mean_steps_mm, np.array([_TOWARDS[letter] for letter in axes])
    order = np.abs(towards @ (steps_mm / np.linalg.norm(steps_mm, axis=1, keepdims=True)).T).argmax(1)
    if len(set(order)) < 3:
        raise OncoDLError(f"The {image.modality} is too oblique for an imported model.")
    signs = np.sign((steps_mm[order] * towards).sum(1))
    voxels = np.flip(image.voxels.transpose(order), tuple(np.flatnonzero(signs < 0)))
    origin_mm = image.grid.origins_mm[0] + (np.array(voxels.shape) - 1) * (signs < 0) @ steps_mm[order]
    return replace(image, voxels=voxels, grid=Grid.regular(voxels.shape, origin_mm, steps_mm[order] * signs[:, None]))


def _resizings(grid: Grid, plan: ImportPlan) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """A matrix for each axis, to the network's voxels and back. Splines are separable, so this is exact."""
    old, own_mm, their_mm = np.array(grid.shape), grid.spacing_mm, np.array(plan.voxel_mm)
    if plan.origin == "MONAI":  # the first voxels coincide
        new, steps = np.rint((old - 1) * own_mm / their_mm).astype(int) + 1, their_mm / own_mm
        refuse_if_too_large(tuple(new.tolist()))
        return (
            [_spline(size, np.arange(count) * step, 1) for size, count, step in zip(old, new, steps, strict=True)],
            [_spline(count, np.arange(size) / step, 1) for size, count, step in zip(old, new, steps, strict=True)],
        )
    new = np.maximum(np.rint(old * own_mm / their_mm).astype(int), 1)
    refuse_if_too_large(tuple(new.tolist()))

    def between(sizes: np.ndarray, counts: np.ndarray, order: int, *spacings_mm: np.ndarray) -> list[np.ndarray]:
        coarse = next((one == one.max() for one in spacings_mm if one.max() > _ANISOTROPIC * one.min()), np.zeros(3))
        orders = np.where(coarse * (coarse.sum() == 1), 0, order)
        return [
            _spline(size, (np.arange(count) + 0.5) * size / count - 0.5, own)
            for size, count, own in zip(sizes, counts, orders, strict=True)
        ]

    return between(old, new, 3, own_mm, their_mm), between(new, old, 1, their_mm, own_mm)


def _spline(size: int, positions: np.ndarray, order: int) -> np.ndarray:
    at = np.meshgrid(positions, np.arange(size), indexing="ij")
    weights = ndimage.map_coordinates(np.eye(size), at, np.float32, order, "nearest")
    return weights * (np.abs(weights) > 1e-7)  # numbers near zero are slow to multiply


def _resized(voxels: np.ndarray, matrices: Sequence[np.ndarray], *, clip: bool = True) -> np.ndarray:
    resized = torch.from_numpy(np.ascontiguousarray(voxels))
    for matrix in matrices:
        resized = torch.tensordot(resized, torch.from_numpy(matrix), ([0], [1]))
    return resized.numpy().clip(voxels.min(), voxels.max()) if clip else resized.numpy()


def _scaled(voxels: np.ndarray, scalings: Sequence[Scaling], *, before: bool) -> np.ndarray:
    voxels = voxels.astype(np.float32, copy=False)
    for one in (one for one in scalings if one.before_resampling == before):
        voxels = voxels.clip(*one.clip) if one.clip else voxels
        counted = voxels[voxels != 0] if one.of_nonzero and voxels.any() else voxels
        zero = {"mean": counted.mean, "minimum": counted.min}[one.zero]() if isinstance(one.zero, str) else one.zero
        unit = (
            one.unit
            if isinstance(one.unit, float | int)
            else counted.std()
            if one.unit == "deviation"
            else np.ptp(counted)
        )
        scaled = (voxels - np.float32(zero)) / np.float32(max(unit, 1e-8))
        voxels = scaled * (voxels != 0) if one.of_nonzero else scaled
    return voxels
