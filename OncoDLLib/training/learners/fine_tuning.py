"""Fine-tuning a shipped network to a site's own contours."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.progress import no_progress
from OncoDLLib.models.bundle import Bundle, ModelCard
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.models.recipe import STRUCTURES_DRAWN, Recipe
from OncoDLLib.models.unet import UNet
from OncoDLLib.tasks.brain.hippocampus import contour_hippocampi
from OncoDLLib.tasks.learned.study import ANATOMY, Needs, Study
from OncoDLLib.training import hippocampus
from OncoDLLib.training.gtv import train_on_lesions
from OncoDLLib.training.learners.learner import Example, Learner, Run
from OncoDLLib.training.lesion_patches import LesionPatches, Tumour
from OncoDLLib.training.loop import fit, saved_weights
from OncoDLLib.training.losses import dice_and_cross_entropy
from OncoDLLib.training.schedules import Budget

_LEAST_DICE = 0.15  # with the starting model; under it, the contour is of something else


class _Tuner(Learner):
    network: str

    def __init__(self, recipe: Recipe, run: Run, start: Bundle) -> None:
        super().__init__(recipe, run)
        if self.network not in start.card.networks:
            raise OncoDLError(f"{start.card.title} has no {self.network} network to fine-tune.")
        self.start, self.steps = start, max(recipe.steps, 1) * recipe.epochs

    @property
    def preparation(self) -> object:
        return self.network, self.start.card.checksum

    def baselines(self) -> dict[str, Bundle]:
        return {"Before fine-tuning": self.start}

    def _network(self) -> UNet:
        # A few patients' statistics must not replace those of the normalisation layers.
        network = UNet.trained(self.start.card.networks[self.network].widths, self.start.weights(self.network)).eval()
        return network.to(self.run.device.name, memory_format=self.run.device.memory_format)  # type: ignore[call-overload]

    def _checkpoint_for(self, examples: Sequence[Example]) -> Path:
        return self.checkpoint(self.recipe, self.preparation, [one.key for one in examples])

    def _saved(self, network: UNet, card: ModelCard, out: Path) -> Bundle:
        changes = {
            "version": card.version.removesuffix("+site") + "+site",
            "training_data": f"{card.training_data} Then the {self.network} network, for {self.steps} steps on",
            "licence": f"{card.licence}, and the terms of the site's data",
            "results": (),
        }
        weights = {name: self.start.weights(name) for name in card.networks} | {self.network: saved_weights(network)}
        return Bundle.save(out, card.model_copy(update=changes), weights)


class HippocampusTuner(_Tuner):
    network = "fine"
    needs = Needs((ANATOMY,), STRUCTURES_DRAWN["hippocampus"])

    def prepare(self, study: Study) -> hippocampus.Example:
        image, device = study.image(ANATOMY), self.run.device
        drawn = [study.mask_on(name, image.grid) for name in self.needs.structures]
        found = contour_hippocampi(image, image, self.start, device, no_progress).values()
        if np.mean([dice(own, one.mask) for own, one in zip(drawn, found, strict=True)]) < _LEAST_DICE:
            raise OncoDLError("Its contours are not where the hippocampi are. Check that they belong to this image.")
        return hippocampus.Example.of(image, drawn[0], drawn[1], ready_segmenter(self.start, "fine", device))

    def fit(self, examples: Sequence[Example], unlabelled: Sequence[Example], out: Path, title: str) -> Bundle:
        own, label = [one.prepared for one in examples], self.start.card.networks["fine"].classes.index("hippocampus")
        fit(
            network := self._network(),
            lambda step: hippocampus.batch(own, label, self.run.seed, step, self.run.device),
            dice_and_cross_entropy,
            budget=Budget(self.steps),
            peak_rate=self.recipe.learning_rate,
            device=self.run.device,
            report=self.reporter(title),
            seed=self.run.seed,
            checkpoint=self._checkpoint_for(examples),
        )
        card = self.start.card.with_hippocampi_of([ml for one in own for ml in one.volumes_ml])
        return self._saved(
            network, card.model_copy(update={"inputs": tuple(sorted({one.modality for one in own}))}), out
        )


class LesionTuner(_Tuner):
    network = "lesion"
    needs = Needs(("PT",), STRUCTURES_DRAWN["gtv"])

    def prepare(self, study: Study) -> Tumour:
        return Tumour.of(study)

    def fit(self, examples: Sequence[Example], unlabelled: Sequence[Example], out: Path, title: str) -> Bundle:
        train_on_lesions(
            network := self._network(),
            LesionPatches([one.prepared for one in examples], self.run.seed),
            self.steps,
            self.recipe.learning_rate,
            self.run.device,
            self.reporter(title),
            self._checkpoint_for(examples),
        )
        return self._saved(network, self.start.card, out)
