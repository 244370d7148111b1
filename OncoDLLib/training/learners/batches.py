"""A recipe's batches and its loss."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from OncoDLLib.models.device import Device
from OncoDLLib.models.recipe import OUTCOME_TASKS, Recipe
from OncoDLLib.tasks.learned.fields import margin_of, slabs_of, unpadded
from OncoDLLib.tasks.learned.fitted import Fitted
from OncoDLLib.tasks.renal.risk import CLASSES
from OncoDLLib.training import processes
from OncoDLLib.training.augmentation import disturbed, moved, on_device
from OncoDLLib.training.clinical_cohort import DAYS_A_YEAR
from OncoDLLib.training.learners.learner import Example
from OncoDLLib.training.loop import Batch
from OncoDLLib.training.outcomes import columns_of, outcome_in
from OncoDLLib.training.regression import intervals_lived
from OncoDLLib.training.voxel_losses import Overlap, asymmetric_error, segmentation_loss

_SHARE_OF_FREE_MEMORY = 0.3


@dataclass(frozen=True, eq=False)
class Sample:
    images: np.ndarray  # padded channels
    truth: np.ndarray  # each structure, or the perfusion; none for an outcome
    is_labelled: tuple[bool, ...] = ()
    volumes_ml: tuple[float, ...] = ()


class Batches:
    def __init__(self, examples: Sequence[Example], recipe: Recipe, fitted: Fitted, device: Device, seed: int) -> None:
        self._recipe, self._device, self._seed = recipe, device, seed
        self._samples: list[Sample] = [one.prepared for one in examples]
        self._clinical = np.array([fitted.clinical_row(one.values) for one in examples])
        self._channels, edge = len(self._samples[0].images) * bool(recipe.channels), 2 * int(margin_of(recipe)[0])
        self._items = [
            (index, slice(slab.start, slab.stop + edge))
            for index, one in enumerate(self._samples)
            for slab in slabs_of(one.images.shape[1] - edge, recipe)
        ]
        size = sum(one.images.nbytes + one.truth.nbytes for one in self._samples)
        fits = device.name.startswith("cuda") and size < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device.name)[0]
        self._held: list[Tensor] = []
        if fits and recipe.channels:
            self._held = [self._voxels(index, slice(None)) for index in range(len(examples))]
        self.steps = recipe.steps or math.ceil(len(self._items) / (recipe.batch_size * processes.count()))
        self.targets = np.zeros((len(examples), 0))

    def with_outcomes(self, examples: Sequence[Example], positive_share: float) -> Batches:
        columns = columns_of([outcome_in(self._recipe.task, one.values) for one in examples])
        happened = columns["happened"]
        if self._recipe.task == "pfs":
            edges_days = np.cumsum([0, *self._recipe.interval_years]) * DAYS_A_YEAR
            self.targets = np.stack(intervals_lived(columns["days"], happened > 0, edges_days), 1)
        elif self._recipe.task == "hpv":
            self.targets = np.stack([happened, 0.5 / np.where(happened, positive_share, 1 - positive_share)], 1)
        else:
            self.targets = columns["level"][:, None] / (len(CLASSES) - 1)
        return self

    def at(self, step: int) -> Batch:
        """Each epoch goes through them all in a new order, which the processes share out."""
        epoch, place = divmod(step, self.steps)
        order = np.random.default_rng([self._seed, epoch]).permutation(len(self._items))
        size, first = self._recipe.batch_size, place * processes.count() + processes.rank()
        chosen = order.take(range(first * size, (first + 1) * size), mode="wrap")
        random = np.random.default_rng([self._seed, step, processes.rank(), 1])
        return self._batch([self._items[one] for one in chosen], random, step / (self.steps * self._recipe.epochs))

    def unaugmented(self) -> Iterator[Batch]:
        # Shuffled, so that no batch of slices is all background.
        order = np.random.default_rng(0).permutation(len(self._items))[processes.rank() :: processes.count()]
        for first in range(0, len(order), self._recipe.batch_size):
            yield self._batch([self._items[one] for one in order[first : first + self._recipe.batch_size]], None, 0.5)

    def _voxels(self, index: int, slab: slice) -> Tensor:
        if self._held:
            return self._held[index][:, slab]
        sample = self._samples[index]
        voxels = np.concatenate([one[:, slab] for one in (sample.images, sample.truth)])
        return torch.from_numpy(voxels).to(self._device.name, non_blocking=True)

    def _batch(self, items: Sequence[tuple[int, slice]], random: np.random.Generator | None, done: float) -> Batch:
        recipe, name, chosen = self._recipe, self._device.name, [index for index, _ in items]
        outcomes = on_device(self._clinical[chosen], name), on_device(self.targets[chosen], name)
        if not recipe.channels:
            return (outcomes[0], outcomes[0]), outcomes[1]
        padded = torch.stack([self._voxels(*item) for item in items])
        voxels, is_mirrored = moved(padded, recipe, random) if random else (unpadded(padded, recipe).float(), None)
        images, truth = voxels[:, : self._channels], voxels[:, self._channels :]
        images = (disturbed(images, recipe, random) if random else images).contiguous(
            memory_format=self._device.memory_format
        )
        if recipe.task in OUTCOME_TASKS:
            return (images, outcomes[0]), outcomes[1]
        if recipe.task == "perfusion":
            return images, truth
        is_labelled = np.array([self._samples[index].is_labelled for index in chosen])
        if is_mirrored is not None and recipe.task == "hippocampus":
            truth = torch.where(on_device(is_mirrored, name).view(-1, 1, 1, 1, 1) > 0, truth.flip(1), truth)
            is_labelled = np.where(is_mirrored[:, None], is_labelled[:, ::-1], is_labelled)
        return images, ((truth > 0.5).float(), on_device(is_labelled, name), done)


class Loss:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._early, self._late = (segmentation_loss(one or recipe.loss) for one in (recipe.loss, recipe.late_loss))

    def __call__(self, outputs: Tensor, truth: Tensor | tuple[Tensor, Tensor, float]) -> Tensor:
        if isinstance(truth, tuple):
            overlap = Overlap.of(outputs, *truth[:2], self._recipe.false_positive_weight)
            loss = self._early(overlap)
            return torch.lerp(loss, self._late(overlap), truth[2]) if self._recipe.late_loss else loss
        match self._recipe.task:
            case "perfusion":
                return asymmetric_error(outputs.sigmoid(), truth, self._recipe.asymmetry)
            case "hpv":
                return functional.binary_cross_entropy_with_logits(
                    outputs, truth[:, :1].expand_as(outputs), truth[:, 1:]
                )
            case "pfs":  # Gensheimer and Narasimhan's likelihood, from the log odds of coming through each interval
                return (
                    (truth[:, 0] * functional.softplus(-outputs) + truth[:, 1] * functional.softplus(outputs))
                    .sum(1)
                    .mean()
                )
        return (outputs - truth).square().mean()
