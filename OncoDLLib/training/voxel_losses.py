"""The losses of Porter's appendix A and chapter 6, as his errata would have them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from OncoDLLib.core.errors import OncoDLError

_VOXELS, _TINY, _FOCUS, _FARTHEST_STEPS = (0, 2, 3, 4), 1e-6, 2, 12


@dataclass(frozen=True)
class Overlap:
    """Probabilities and truth as (batch, classes, k, j, i), with the background first."""

    found: Tensor
    wanted: Tensor
    weights: Tensor  # of each class: 0 if no patient in the batch has it
    false_positive_weight: float

    @classmethod
    def of(cls, logits: Tensor, drawn: Tensor, is_labelled: Tensor, false_positive_weight: float = 0.3) -> Overlap:
        """A structure that was not contoured counts as background in the answer too, so is neither right nor wrong."""
        structures = logits.softmax(1)[:, 1:] * is_labelled[..., None, None, None]
        found, wanted = (torch.cat([1 - one.sum(1, True), one], 1).clamp(0, 1) for one in (structures, drawn))
        return cls(found, wanted, functional.pad(is_labelled.amax(0), (1, 0), value=1), false_positive_weight)

    def mean(self, by_class: Tensor, first: int = 0) -> Tensor:
        return (by_class * self.weights)[first:].sum() / self.weights[first:].sum()

    def tversky(self, false_positive_weight: float) -> Tensor:
        hits, found, wanted = (one.sum(_VOXELS) for one in (self.found * self.wanted, self.found, self.wanted))
        return (hits + 0.5) / (false_positive_weight * found + (1 - false_positive_weight) * wanted + 0.5)

    @property
    def surprise(self) -> Tensor:
        return -self.wanted * (self.found + _TINY).log()

    @property
    def squared_error(self) -> Tensor:
        return (self.found - self.wanted).square()


def _generalised_dice(one: Overlap) -> Tensor:
    sizes = one.wanted.sum(_VOXELS)
    weights = (sizes > 0) / sizes.clamp(min=1).square()
    return 1 - 2 * weights @ (one.found * one.wanted).sum(_VOXELS) / (weights @ (one.found.sum(_VOXELS) + sizes))


def _weighted_cross_entropy(one: Overlap) -> Tensor:
    """Each class by the inverse of its size."""
    return one.mean(one.surprise.sum(_VOXELS) / one.wanted.sum(_VOXELS).clamp(min=1))


def _sensitivity_specificity(one: Overlap) -> Tensor:
    missed, spilt = (
        (one.squared_error * part).sum(_VOXELS) / part.sum(_VOXELS).clamp(min=1)
        for part in (one.wanted, 1 - one.wanted)
    )
    return one.mean(torch.lerp(missed, spilt, one.false_positive_weight), first=1)


def _hausdorff(one: Overlap) -> Tensor:
    """Each wrong voxel by its squared distance from the other contour (Karimi and Salcudean 2020)."""
    from_truth, from_answer = (_steps_from(region[:, 1:] > 0.5) for region in (one.wanted, one.found))
    errors = one.squared_error[:, 1:] * (from_truth.square() + from_answer.square()) / _FARTHEST_STEPS**2
    return errors.sum() / one.wanted[:, 1:].sum().clamp(min=1)


def _steps_from(region: Tensor) -> Tensor:
    reached = region.float()
    steps = 1 - reached
    for _ in range(_FARTHEST_STEPS - 1):
        reached = functional.max_pool3d(reached, 3, 1, 1)
        steps += 1 - reached
    return steps


SEGMENTATION_LOSSES: dict[str, Callable[[Overlap], Tensor]] = {
    "mse": lambda one: one.mean(one.squared_error.mean(_VOXELS)),
    "cross-entropy": lambda one: one.surprise.sum(1).mean(),
    "binary-cross-entropy": lambda one: one.mean(
        functional.binary_cross_entropy(one.found, one.wanted, reduction="none").mean(_VOXELS), first=1
    ),
    "weighted-cross-entropy": _weighted_cross_entropy,
    "focal": lambda one: ((1 - one.found) ** _FOCUS * one.surprise).sum(1).mean(),
    "dice": lambda one: 1 - one.mean(one.tversky(0.5)),
    "no-background-dice": lambda one: 1 - one.mean(one.tversky(0.5), first=1),
    "generalised-dice": _generalised_dice,
    "tversky": lambda one: 1 - one.mean(one.tversky(one.false_positive_weight), first=1),
    "sensitivity-specificity": _sensitivity_specificity,
    "hausdorff": _hausdorff,
}


def segmentation_loss(names: str) -> Callable[[Overlap], Tensor]:
    """One of SEGMENTATION_LOSSES, or several joined by +."""
    parts = [name.strip().lower() for name in names.split("+")]
    if unknown := [name for name in parts if name not in SEGMENTATION_LOSSES]:
        raise OncoDLError(f"There is no loss {unknown[0]!r}. Choose from: {', '.join(SEGMENTATION_LOSSES)}.")
    return lambda overlap: torch.stack([SEGMENTATION_LOSSES[name](overlap) for name in parts]).sum()


def asymmetric_error(found: Tensor, wanted: Tensor, asymmetry: float) -> Tensor:
    """Mean absolute error of values from 0 to 1. The worst excess costs asymmetry times the worst shortfall."""
    shortfall = wanted - found
    if asymmetry == 1:
        return shortfall.abs().mean()
    return (shortfall.abs() * math.log(2) / (2 + shortfall + _offset_for(asymmetry)).log()).mean()


def _offset_for(asymmetry: float) -> float:
    """Porter's alpha, from his equation 6.2."""
    from scipy.optimize import brentq

    return brentq(lambda alpha: math.log(3 + alpha) / math.log(1 + alpha) - asymmetry, 1e-9, 1e12)
