"""Bos's radiomics model for HPV, and his three comparisons of delineations."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.recipe import Delineation
from OncoDLLib.tasks.learned.fitted import Fitted
from OncoDLLib.tasks.learned.study import Needs, Study
from OncoDLLib.tasks.radiomics.delineations import DRAWN
from OncoDLLib.tasks.radiomics.signature import delineated_features, signature_score
from OncoDLLib.training.learners.learner import Example, Learner
from OncoDLLib.training.outcomes import calibrated, columns_of, outcome_in, scale_of
from OncoDLLib.training.signatures import FeatureTable, tuned_signature
from OncoDLLib.training.splits import dealt

_DELINEATIONS: tuple[Delineation, ...] = get_args(Delineation)
_LEAST_SHARE = 0.5  # of the patients, for a delineation to be used

Features = Mapping[str, Mapping[str, float]]
"""By delineation."""


class RadiomicsLearner(Learner):
    @property
    def needs(self) -> Needs:
        return Needs(self.recipe.images, tuple(DRAWN.values()))

    @property
    def preparation(self) -> object:
        settings = self.recipe.model_dump(include={"method", "channels", "delineation", "bin_width", "sigmas_mm"})
        return settings, self.run.ablations

    def prepare(self, study: Study) -> Features:
        own = self.recipe.delineation
        found = {own: delineated_features(study, self.recipe, own)}
        for other in [one for one in _DELINEATIONS if one != own] if self.run.ablations else [_checked_against(own)]:
            with suppress(OncoDLError):  # it is not drawn, or is too small
                found[other] = delineated_features(study, self.recipe, other)
        return found  # type: ignore[return-value]

    def fit(self, examples: Sequence[Example], unlabelled: Sequence[Example], out: Path, title: str) -> Bundle:
        fitted = self._fitted(examples, self.recipe.delineation, title)
        card = self.new_card(
            f"Z-scores on a 1 mm grid, in the {self.recipe.delineation} delineation. Its features are "
            f"{', '.join(fitted.features)}."
        )
        return Bundle.save(out, card, {}, (), fitted.model_dump_json(exclude_defaults=True).encode())

    def comparisons(self, examples: Sequence[Example], tested: Sequence[Example]) -> dict[str, list[float]]:
        present, found = [one for one in _DELINEATIONS if _is_common(examples, one)], {}
        if not (self.run.ablations and "experienced" in present):
            return {}

        def test(title: str, fitted: Fitted, delineation: Delineation) -> None:
            assert fitted.calibration
            found[f"{title}: {delineation}"] = [
                fitted.calibration.chances(signature_score(own, fitted))[1, 0] if own else np.nan
                for own in (one.prepared.get(delineation) for one in tested)
            ]

        whole = self._fitted(examples, "experienced", "Experienced")
        shapeless = self._fitted(examples, "experienced", "Experienced, without shape", with_shape=False)
        for one in present:
            with suppress(OncoDLError):  # none of its features is stable
                own = (
                    whole
                    if one == "experienced"
                    else self._fitted(examples, one, one.capitalize(), len(whole.features))
                )
                test("1. Its own model", own, one)
        for title, fitted in (("2. The experienced model", whole), ("3. The same without shape", shapeless)):
            for one in present:
                test(title, fitted, one)
        return found

    def _fitted(
        self,
        examples: Sequence[Example],
        delineation: Delineation,
        title: str,
        count: int = 0,
        *,
        with_shape: bool = True,
    ) -> Fitted:
        examples = [one for one in examples if delineation in one.prepared]
        columns = columns_of([one.prepared[delineation] for one in examples])
        names = [
            name for name, one in columns.items() if np.isfinite(one).all() and (with_shape or ":shape:" not in name)
        ]
        second = _checked_against(delineation)
        outcomes = [outcome_in("hpv", one.values) for one in examples]
        table = FeatureTable(
            np.transpose([columns[name] for name in names]),
            np.array([[one.prepared.get(second, {}).get(name, np.nan) for name in names] for one in examples]),
            np.array([one.values.get("field_strength", np.nan) for one in examples]),
            columns_of(outcomes)["happened"] > 0,
        )
        folds = dealt(self.strata(examples), max(self.recipe.folds, 2), self.run.seed)
        held_out = [np.array([one.patient in fold for one in examples]) for fold in folds]
        chosen, coefficients, scores = tuned_signature(
            table, held_out, self.recipe, count, self.run.seed, lambda done: self.run.progress(done, f"{title}: tuning")
        )
        return Fitted(
            features={names[index]: scale_of(table.values[:, index]) for index in chosen},
            coefficients=coefficients.tolist(),
            calibration=calibrated("hpv", scores, outcomes, 0),
        )


def _checked_against(delineation: Delineation) -> Delineation:
    return "non-experienced" if delineation == "experienced" else "experienced"


def _is_common(examples: Sequence[Example], delineation: Delineation) -> bool:
    return np.mean([delineation in one.prepared for one in examples]) >= _LEAST_SHARE  # type: ignore[return-value]
