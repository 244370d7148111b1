"""The papers' augmentations, as one resampling of a batch on its device."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from OncoDLLib.models.recipe import Recipe
from OncoDLLib.tasks.learned.fields import margin_of

_FLIPPED_AXIS = {"front-back": 1, "left-right": 2}
_WARP_KNOTS = 3


def moved(padded: Tensor, recipe: Recipe, random: np.random.Generator) -> tuple[Tensor, np.ndarray]:
    """Every channel alike, without the margin; and whether each patient's left and right have changed places."""
    count, margin, voxel_mm = len(padded), margin_of(recipe), np.array(recipe.voxel_mm)
    outer = np.array(padded.shape[2:])
    inner = outer - 2 * margin
    matrices = Rotation.from_euler("xyz", random.uniform(-1, 1, (count, 3)) * recipe.turn_degrees, True).as_matrix()
    matrices *= 1 + recipe.stretch * random.uniform(-1, 1, (count, 1, 3))
    if recipe.quarter_turns:
        matrices @= Rotation.from_rotvec(np.outer(random.integers(4, size=count), (90, 0, 0)), True).as_matrix()
    for flip in recipe.flips:
        matrices[:, :, _FLIPPED_AXIS[flip]] *= random.choice([-1, 1], (count, 1))
    # Shifts are whole voxels, so that an image that is not turned is not blurred either.
    shifts = random.integers(-margin, margin + 1, (count, 3))[..., None]
    in_voxels = matrices * voxel_mm / voxel_mm[:, None]
    # affine_grid runs from -1 to 1 along each axis, and lists the last axis first.
    theta = (np.concatenate([(in_voxels * inner)[..., ::-1], 2 * shifts], 2) / outer[:, None])[:, ::-1]
    at = functional.affine_grid(on_device(theta, padded.device), [count, 1, *inner.tolist()], False)
    if recipe.warp_mm:
        knots = random.normal(size=(count, 3, *[_WARP_KNOTS] * 3)) * random.uniform(
            0, recipe.warp_mm, (count, 1, 1, 1, 1)
        )
        knots *= (2 / outer / voxel_mm)[::-1, None, None, None]
        at += functional.interpolate(on_device(knots, padded.device), inner.tolist(), mode="trilinear").movedim(1, -1)
    return functional.grid_sample(padded.float(), at, "bilinear", "border", False), matrices[:, 2, 2] < 0


def disturbed(images: Tensor, recipe: Recipe, random: np.random.Generator) -> Tensor:
    """Half get noise."""
    each = (len(images), 1, 1, 1, 1)
    if recipe.noise:
        images = images + torch.randn_like(images) * on_device(
            recipe.noise * (random.random(each) < 0.5), images.device
        )
    return images + on_device(random.uniform(-1, 1, each) * recipe.offset, images.device) if recipe.offset else images


def on_device(array: np.ndarray, device: torch.device | str) -> Tensor:
    """Without waiting for a GPU to finish its queue."""
    values = torch.from_numpy(np.ascontiguousarray(array, np.float32))
    return (
        values.pin_memory().to(device, non_blocking=True) if torch.device(device).type == "cuda" else values.to(device)
    )
