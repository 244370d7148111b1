"""Training a recipe's networks, one for each fold."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import safe_name
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample, resample_mask
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.networks import pretrained
from OncoDLLib.models.networks.catalogue import build_network, placed
from OncoDLLib.models.recipe import OUTCOME_TASKS, STRUCTURES_DRAWN, Recipe
from OncoDLLib.tasks.learned.ensemble import Ensemble
from OncoDLLib.tasks.learned.fields import Field
from OncoDLLib.tasks.learned.fitted import Fitted
from OncoDLLib.tasks.learned.scores import NO_IMAGES
from OncoDLLib.tasks.learned.study import Needs, Study
from OncoDLLib.tasks.lung.anatomy import Thorax
from OncoDLLib.training import processes
from OncoDLLib.training.learners.batches import Batches, Loss, Sample
from OncoDLLib.training.learners.clinical_inputs import chosen_clinical
from OncoDLLib.training.learners.learner import Example, Learner, Run
from OncoDLLib.training.loop import Batch, Validating, fit, saved_weights
from OncoDLLib.training.outcomes import calibrated, columns_of, followed_years, outcome_in
from OncoDLLib.training.schedules import Budget, Epochs
from OncoDLLib.training.splits import validation_folds

_FROZEN = {"c3d": "a C3D file", "vgg": "timm/vgg16.tv_in1k", "mae": "facebook/vit-mae-base"}
_LEAST_IN_THE_FIELD, _BRIGHT_PERCENTILE = 0.8, 99
_MOST_CHANNELS_LAST = 2**26  # values in a layer; for the full U-Net, oneDNN would take its reference kernel
_LINEAR: dict[str, Any] = {
    "network": "linear", "channels": (), "field": (1, 1, 1), "shift_mm": (0, 0, 0), "pretrain_epochs": 0,
    "batch_size": 64, "steps": 10, "epochs": 40, "learning_rate": 0.02, "halve_at_epochs": (), "patience_epochs": 5,
}  # fmt: skip


class NetworkLearner(Learner):
    def __init__(self, recipe: Recipe, run: Run, weights: str | None) -> None:
        if run.device.name == "cpu" and math.prod([*recipe.field, *recipe.widths[:1]]) > _MOST_CHANNELS_LAST:
            run = replace(run, device=replace(run.device, tuned=False))
        super().__init__(recipe, run)
        self.learns_unlabelled = bool(recipe.pretrain_epochs)
        if weights and recipe.network not in _FROZEN:
            raise OncoDLError(f"{recipe.name} starts from random weights, and takes no --weights.")
        if recipe.network in _FROZEN and not (weights or (recipe.network == "mae" and recipe.pretrain_epochs)):
            raise OncoDLError(
                f"{recipe.name} freezes pretrained layers, and random ones would stay random. Give --weights, such "
                f"as {_FROZEN[recipe.network]}."
            )
        path = pretrained.weights_file(weights) if weights else None
        self._pretrained = pretrained.tensors_in(pretrained.read_checkpoint(path)) if path else None
        self._origin = (path.name, path.stat().st_size, path.stat().st_mtime_ns) if path else None
        self._started(0, self._pretrained), Loss(recipe)  # so that a wrong setting is told before the cohort is read

    @property
    def needs(self) -> Needs:
        recipe = self.recipe
        return Needs(
            recipe.images + ("SPECT",) * (recipe.task == "perfusion"),
            STRUCTURES_DRAWN.get(recipe.task, recipe.centred_on),
        )

    @property
    def preparation(self) -> object:
        return self.recipe.model_dump(include={"task", "centre", "channels", "voxel_mm", "field", "slices", "shift_mm"})

    def prepare(self, study: Study) -> Sample:
        recipe = self.recipe
        if recipe.task == "perfusion":
            study = replace(study, masks={"Lungs": Thorax.of(study.image("exhale")).lungs})
        elif recipe.task not in OUTCOME_TASKS:
            study.any_of(STRUCTURES_DRAWN[recipe.task])
        field = Field.of(study, recipe, self.run.device)
        grid = field.padded_grids[0]
        if recipe.task in OUTCOME_TASKS:
            return Sample(field.padded, field.padded[:0])
        if recipe.task == "perfusion":
            counts = resample(study.image("SPECT"), grid, np.nan)
            in_lungs = counts[study.mask_on("Lungs", grid).full()]
            if np.isnan(in_lungs).mean() > 1 - _LEAST_IN_THE_FIELD or not np.nanmax(in_lungs) > 0:
                raise OncoDLError("The SPECT does not cover the lungs. Check its registration.")
            shares = np.nan_to_num(counts / np.nanpercentile(in_lungs, _BRIGHT_PERCENTILE)).clip(0, 1)
            return Sample(field.padded, shares[None].astype(np.float16))
        names = STRUCTURES_DRAWN[recipe.task]
        masks = [resample_mask(study.masks[name], grid) if name in study.masks else Mask.empty(grid) for name in names]
        for name, mask in zip(names, masks, strict=True):
            if name in study.masks and (share := mask.volume_ml / study.masks[name].volume_ml) < _LEAST_IN_THE_FIELD:
                raise OncoDLError(f"Only {share:.0%} of {name} lies in the field that the network looks at.")
        volumes_ml = tuple(one.volume_ml for one in masks if not one.is_empty)
        masks = [masks[0] | masks[1]] if recipe.task == "kidneys" else masks
        truth = np.array([one.full() for one in masks], np.float16)
        return Sample(field.padded, truth, tuple(not one.is_empty for one in masks), volumes_ml)

    def prepare_unlabelled(self, study: Study) -> Sample:
        recipe = self.recipe if "GTVp" in study.masks else self.recipe.changed(centre="throat")
        return Sample(padded := Field.of(study, recipe, self.run.device).padded, padded[:0])

    def variants(self) -> dict[str, Learner]:
        recipe, changes = self.recipe, dict[str, dict[str, Any]]()
        if recipe.task == "pfs" and recipe.folds > 1:
            other = "average" if recipe.ensemble == "consensus" else "consensus"
            changes[f"{other.upper()} ensemble"] = {"ensemble": other}
        if recipe.clinical:
            changes |= {"Image only": {"clinical": ()}, "Clinical only": _LINEAR}
        variants = {title: copy(self) for title in changes}
        for title, variant in variants.items():
            variant.recipe = recipe.changed(**changes[title])
        return dict(variants)

    def fit(self, examples: Sequence[Example], unlabelled: Sequence[Example], out: Path, title: str) -> Bundle:
        recipe, device = self.recipe, self.run.device
        fitted = Fitted(clinical=chosen_clinical(examples, recipe, self.run.seed))
        if not (recipe.channels or fitted.clinical):
            raise OncoDLError("The table gives none of the recipe's clinical values.")
        start = self._pretrain([*examples, *unlabelled], title) if recipe.pretrain_epochs else self._pretrained
        members, scores, validated = [], [], []
        for number, patients in enumerate(validation_folds(self.strata(examples), recipe.folds, self.run.seed), 1):
            training, own = ([one for one in examples if (one.patient in patients) == side] for side in (False, True))
            name = title + f", fold {number}" * (recipe.folds > 1)
            members.append(self._member(training, own, unlabelled, fitted, start, name))
            if recipe.task in OUTCOME_TASKS:
                member = Ensemble(recipe, members[-1:], len(fitted.clinical), device)
                for one in own:
                    images = member.images(one.prepared.images if recipe.channels else NO_IMAGES)
                    scores.append(member.score(images, fitted.clinical_row(one.values)).item())
                validated += own
        if recipe.task in OUTCOME_TASKS:
            outcomes = [outcome_in(recipe.task, one.values) for one in validated]
            years = followed_years(columns_of(outcomes)["days"]) if recipe.task == "pfs" else 0
            calibration = calibrated(recipe.task, np.array(scores), outcomes, years)
            fitted = fitted.model_copy(update={"calibration": calibration})
        card = self.new_card(f"A field of {' x '.join(map(str, recipe.field))} voxels on the {recipe.centre}.")
        if recipe.task == "hippocampus":
            card = card.with_hippocampi_of([ml for one in examples for ml in one.prepared.volumes_ml])
        return Bundle.save(out, card, {}, members, fitted.model_dump_json(exclude_defaults=True).encode())

    def _started(self, clinical: int, start: pretrained.State | None) -> nn.Module:
        network: Any = build_network(self.recipe, clinical)
        if start is not None and self.recipe.network == "mae":
            pretrained.load_vit(network, start)
            if self.recipe.frozen_blocks:
                for frozen in (network.patch_embedding, network.cls_token, network.blocks[: self.recipe.frozen_blocks]):
                    frozen.requires_grad_(False)
        elif start is not None and self.recipe.network in _FROZEN:
            pretrained.load_convolutions(network.features.requires_grad_(False), start)
        return placed(network, self.run.device)

    def _member(
        self,
        training: Sequence[Example],
        validation: Sequence[Example],
        unlabelled: Sequence[Example],
        fitted: Fitted,
        start: pretrained.State | None,
        title: str,
    ) -> bytes:
        recipe, run = self.recipe, self.run
        checkpoint = self._checkpoint_for(training, validation, unlabelled)
        seed = int(np.random.SeedSequence([run.seed, *validation[0].patient.encode()]).generate_state(1)[0])
        torch.manual_seed(seed)
        network = self._started(len(fitted.clinical), start)
        batches, held_out = (Batches(part, recipe, fitted, run.device, seed) for part in (training, validation))
        if recipe.task in OUTCOME_TASKS:
            share = float(np.mean([outcome_in(recipe.task, one.values)["happened"] for one in training]))
            batches.with_outcomes(training, share), held_out.with_outcomes(validation, share)
        epochs = Epochs(
            batches.steps, recipe.plateau_epochs, recipe.plateau_factor, recipe.halve_at_epochs, recipe.patience_epochs
        )
        how = {"budget": Budget(batches.steps * recipe.epochs), "peak_rate": recipe.learning_rate, "seed": seed}
        self._run(network, batches.at, Loss(recipe), title, checkpoint, (epochs, held_out), **how)
        return saved_weights(network)

    def _pretrain(self, examples: Sequence[Example], title: str) -> pretrained.State:
        from OncoDLLib.models.networks.autoencoder import Reconstruction

        recipe, run = self.recipe, self.run
        torch.manual_seed(run.seed)
        network = Reconstruction(recipe, len(recipe.channels))
        if self._pretrained:
            pretrained.load_vit(network.body, self._pretrained)
        batches = Batches(examples, recipe, Fitted(), run.device, run.seed)
        self._run(
            placed(network, run.device),
            lambda step: (batches.at(step)[0][0], None),
            lambda error, _: error,
            f"{title}, pre-training",
            self._checkpoint_for(examples),
            None,
            budget=Budget(batches.steps * recipe.pretrain_epochs),
            peak_rate=recipe.pretrain_rate,
            seed=run.seed,
        )
        return network.body.state_dict()

    def _checkpoint_for(self, *parts: Sequence[Example]) -> Path:
        keys = [[(one.key, one.patient, sorted(one.values.items())) for one in part] for part in parts]
        return self.checkpoint(self.recipe.model_dump(exclude={"ensemble"}), self._origin, keys)

    def _run(
        self,
        network: nn.Module,
        next_batch: Callable[[int], Batch],
        loss: Callable[[Tensor, Any], Tensor],
        title: str,
        checkpoint: Path,
        validation: tuple[Epochs, Batches] | None,
        **how: Any,
    ) -> None:
        curves: list[SummaryWriter] = []  # made on the first point, so that a finished network leaves no empty one

        def draw(steps: int, **points: float) -> None:
            if processes.rank() == 0:
                curves[:] = curves or [SummaryWriter(self.run.folder / "curves" / safe_name(title))]
                for name, value in points.items():
                    curves[0].add_scalar(name, value, steps)

        def report(fraction: float, steps: int, recent: float) -> None:
            draw(steps, training_loss=recent)
            self.reporter(title)(fraction, steps, recent)

        validating = validation and Validating(
            validation[0],
            validation[1].unaugmented,
            lambda steps, value, rate: draw(steps, validation_loss=value, learning_rate=rate),
        )
        try:
            fit(
                network,
                next_batch,
                loss,
                device=self.run.device,
                report=report,
                validating=validating,
                checkpoint=checkpoint,
                **how,
            )
        except torch.OutOfMemoryError as error:
            raise OncoDLError("The GPU is out of memory. Try a smaller batch, such as --set batch_size=1.") from error
        finally:
            for writer in curves:
                writer.close()
