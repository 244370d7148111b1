"""Losses. Those for tables take weights of (patients, fits), so that folds and resamples are all fitted at once."""

import torch
from torch import Tensor
from torch.nn import functional


def dice_and_cross_entropy(logits: Tensor, truth: Tensor, *, by_patch: bool = False) -> Tensor:
    """Soft Dice over the batch or by patch, with as much weight on the first structure as on all classes."""
    logs = logits.log_softmax(1)
    wanted = truth[:, None] == torch.arange(logits.shape[1], device=truth.device).view(1, -1, 1, 1, 1)
    found, voxels = logs.exp(), (2, 3, 4) if by_patch else (0, 2, 3, 4)
    dice = (2 * (found * wanted).sum(voxels) + 1) / (found.sum(voxels) + wanted.sum(voxels) + 1)
    return 2 - dice.mean() - dice[..., 1].mean() - (logs * wanted).sum(1).mean()


def logistic_loss(logits: Tensor, is_positive: Tensor, weights: Tensor) -> Tensor:
    return ((functional.softplus(logits) - is_positive[:, None] * logits) * weights).sum()


def gensheimer_loss(survived_hazard: Tensor, failing_hazard: Tensor, has_event: Tensor, weights: Tensor) -> Tensor:
    """The discrete-time likelihood of Gensheimer and Narasimhan (2019), from cumulative hazards.

    They are that of all the intervals that a patient came through, and that of the one in which they failed.
    """
    return (survived_hazard * weights).sum() - (
        torch.log(-torch.expm1(-failing_hazard[has_event])) * weights[has_event]
    ).sum()


def cox_loss(log_hazards: Tensor, days: Tensor, has_event: Tensor, weights: Tensor) -> Tensor:
    """The partial likelihood, with Breslow's handling of ties."""
    at_risk = risk_set_sums(log_hazards.exp() * weights, days)[has_event]
    return ((at_risk.clamp(min=1e-12).log() - log_hazards[has_event]) * weights[has_event]).sum()


def risk_set_sums(values: Tensor, days: Tensor) -> Tensor:
    """For each patient, the sum over all who were followed at least as long."""
    ordered, order = days.sort()
    return values[order].flip(0).cumsum(0).flip(0)[torch.searchsorted(ordered, days)]
