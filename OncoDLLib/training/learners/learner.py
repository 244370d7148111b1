"""What every learner is given, and has to do."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from OncoDLLib.core.progress import Progress
from OncoDLLib.models.bundle import Bundle, ModelCard
from OncoDLLib.models.device import Device
from OncoDLLib.models.recipe import OUTCOME_TASKS, Recipe
from OncoDLLib.tasks.learned.study import Needs, Study
from OncoDLLib.training import processes
from OncoDLLib.training.loop import Report
from OncoDLLib.training.outcomes import outcome_in


@dataclass(frozen=True, eq=False)
class Example:
    """One scan, as one observer contoured it."""

    patient: str
    key: str  # changes with its files
    prepared: Any
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    device: Device
    seed: int
    folder: Path  # for checkpoints and curves
    say: Callable[[str], None]
    progress: Progress
    ablations: bool = True


class Learner(ABC):
    learns_unlabelled = False

    def __init__(self, recipe: Recipe, run: Run) -> None:
        self.recipe, self.run = recipe, run

    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    @property
    @abstractmethod
    def preparation(self) -> object:
        """All that prepare depends on, for the cache."""

    @abstractmethod
    def prepare(self, study: Study) -> object:
        """Raises OncoDLError for a study that cannot be used."""

    def prepare_unlabelled(self, study: Study) -> object:
        return self.prepare(study)

    @abstractmethod
    def fit(self, examples: Sequence[Example], unlabelled: Sequence[Example], out: Path, title: str) -> Bundle: ...

    def variants(self) -> dict[str, Learner]:
        """Ablations, which are fitted to the same examples."""
        return {}

    def baselines(self) -> dict[str, Bundle]:
        return {}

    def comparisons(self, examples: Sequence[Example], tested: Sequence[Example]) -> dict[str, list[float]]:
        """Further models' probabilities for each tested example, NaN where there is none."""
        return {}

    def strata(self, examples: Sequence[Example]) -> dict[str, list[Hashable]]:
        task = self.recipe.task
        outcomes = [outcome_in(task, one.values) if task in OUTCOME_TASKS else {} for one in examples]
        return {
            one.patient: [*map(outcome.get, ("happened", "level")), *map(one.values.get, ("field_strength", "centre"))]
            for one, outcome in zip(examples, outcomes, strict=True)
        }

    def checkpoint(self, *made_from: object) -> Path:
        """Named by all that the run depends on, so that it is only ever resumed by the same one."""
        digest = hashlib.sha256(repr((*made_from, self.run.seed, processes.count())).encode()).hexdigest()
        return self.run.folder / "checkpoints" / f"{digest[:16]}.pt"

    def reporter(self, title: str) -> Report:
        return lambda fraction, steps, loss: self.run.progress(fraction, f"{title}: step {steps}, loss {loss:.3f}")

    def new_card(self, preprocessing: str) -> ModelCard:
        """Its limit and results are filled in once it has been tested."""
        recipe = self.recipe
        return ModelCard(
            format_version=1,
            name=recipe.name,
            version=f"site {date.today()}",
            task=recipe.task,
            inputs=tuple(dict.fromkeys("CT" if role.endswith("hale") else role for role in recipe.images)),
            preprocessing=preprocessing,
            training_data="",
            licence="The site's, and that of any pretrained weights",
            main_limit="It has not been measured.",
            limits=(f"{recipe.title}{f', after {recipe.source}' * bool(recipe.source)}.",),
            results=(),
            recipe=recipe,
        )
