"""What the HPV and PFS models share: their range, their imputer and their sums of terms."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.record import Record
from OncoDLLib.tasks.head_neck.evidence import SITES, Facts
from OncoDLLib.tasks.head_neck.terms import Term
from OncoDLLib.tasks.imputation import Imputer

RESAMPLES, COMPLETIONS = 200, 400
_PATIENTS_AT_A_TIME = 500


class Estimate(NamedTuple):
    """With its 95 % interval, which covers both the fit's uncertainty and the values that are missing."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{_percent(self.value)} % ({_percent(self.low)} to {_percent(self.high)})"


class LinearModel(Record):
    imputer: Imputer
    term_means: dict[str, float]
    age_range: tuple[float, float]
    most_volume_ml: float
    sites: tuple[str, ...]

    def why_outside(self, facts: Facts) -> str:
        age, volume_ml = facts.evidence.exact["age"], facts.evidence.exact["volume"]
        if age is not None and not self.age_range[0] <= age <= self.age_range[1]:
            return "The model holds for ages {:g} to {:g}.".format(*self.age_range)
        if volume_ml and volume_ml > self.most_volume_ml:
            return f"The model holds for tumours of up to {self.most_volume_ml:g} mL."
        if not any(SITES[level] in self.sites for level in facts.possible("site")):
            return f"The model does not hold for this site ({facts.site})."
        return ""

    def design(self, terms: Iterable[Term]) -> list[np.ndarray]:
        terms = list(terms)
        if [name for name, *_ in terms] != list(self.term_means):
            raise OncoDLError("This model has other terms than this OncoDL. Fit it again with oncodl train.")
        return [np.subtract(values, np.float32(self.term_means[name]), dtype=np.float32) for name, _, values in terms]


def summed(design: Sequence[np.ndarray], fits: Sequence[Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sum of the terms for each completion: by the whole cohort's fit, and by a resample's each.

    fits is (1 + resamples, terms).
    """
    whole, resampled = np.array(fits[0], np.float32), per_completion(fits).T
    known = [index for index, values in enumerate(design) if values.shape[1] == 1]
    fixed = np.hstack([design[index] for index in known]) if known else np.zeros((len(design[0]), 0), np.float32)
    best, drawn = np.repeat(fixed @ whole[known, None], COMPLETIONS, 1), fixed @ resampled[known]
    for index in set(range(len(design))) - set(known):
        best += design[index] * whole[index]
        drawn += design[index] * resampled[index]
    return best, drawn


def per_completion(fits: Sequence[Sequence[float]] | Sequence[float]) -> np.ndarray:
    resampled = np.array(fits[1:], np.float32)
    return resampled[np.arange(COMPLETIONS) % len(resampled)]


def estimates(best: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Value, low and high on the last axis, from completions on it."""
    value, tail = best.mean(-1), round(0.025 * drawn.shape[-1])
    ordered = np.sort(drawn)
    return np.stack(
        [value, np.minimum(ordered[..., tail], value), np.maximum(ordered[..., -tail - 1], value)], -1
    ).astype(float)


def in_parts(patients: Sequence[Facts]) -> Iterator[Sequence[Facts]]:
    return (patients[first : first + _PATIENTS_AT_A_TIME] for first in range(0, len(patients), _PATIENTS_AT_A_TIME))


def _percent(share: float) -> str:
    return "<1" if share < 0.01 else ">99" if share > 0.99 else f"{100 * share:.0f}"
