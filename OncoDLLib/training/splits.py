"""Which patients test, validate and train. A patient's scans and observers always stay together."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from OncoDLLib.core.errors import OncoDLError

_LEAST_TO_TEST, _VALIDATION_FOLDS = 2, 5

Strata = Mapping[str, Sequence[Hashable]]
"""For each patient, what the parts should share evenly, the most important first."""


@dataclass(frozen=True)
class Holdout:
    """By default, a stratified share of the patients."""

    patients: Sequence[str] = ()
    centres: Sequence[str] = ()
    outer_folds: int = 0
    by_centre: bool = False

    @property
    def is_nested(self) -> bool:
        return bool(self.outer_folds or self.by_centre)

    def tests(self, strata: Strata, centres: Mapping[str, str], share: float, seed: int) -> list[list[str]]:
        """One group of patients, or nested, each fold's."""
        if sum(map(bool, (self.patients or self.centres, self.outer_folds, self.by_centre))) > 1:
            raise OncoDLError("Choose one way to test: named patients or centres, outer folds, or each centre in turn.")
        if unknown := set(self.centres) - set(centres.values()):
            known = ", ".join(sorted(filter(None, set(centres.values())))) or "none, in a column headed centre"
            raise OncoDLError(f"There is no centre {unknown.pop()!r}. The table names {known}.")
        if self.by_centre:
            if not all(centres.values()) or len(names := sorted(set(centres.values()))) < 2:
                raise OncoDLError("Testing by centre needs two or more, and one for each patient in the table.")
            return [[one for one in strata if centres[one] == name] for name in names]
        if self.outer_folds:
            return dealt(strata, self.outer_folds, seed)
        if self.patients or self.centres:
            return [[one for one in strata if one in self.patients or centres[one] in self.centres]]
        order = _ordered(strata, seed)
        count = min(max(round(share * len(order)), _LEAST_TO_TEST), len(order))
        return [[order[int((place + 0.5) * len(order) / count)] for place in range(count)]]


def dealt(strata: Strata, folds: int, seed: int) -> list[list[str]]:
    if not 2 <= folds <= len(strata):
        raise OncoDLError(f"{len(strata)} patients cannot be split into {folds} folds.")
    order = _ordered(strata, seed)
    return [order[fold::folds] for fold in range(folds)]


def validation_folds(strata: Strata, folds: int, seed: int) -> list[list[str]]:
    """Each network's validation patients. A lone network gets a fifth."""
    return dealt(strata, folds if folds > 1 else min(_VALIDATION_FOLDS, len(strata)), seed)[:folds]


def _ordered(strata: Strata, seed: int) -> list[str]:
    shuffled = np.random.default_rng(seed).permutation(sorted(strata)).tolist()
    return sorted(shuffled, key=lambda patient: list(map(str, strata[patient])))
