"""What the models on tables share: their imputer, their sums of terms and their intervals."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.record import Record
from OncoDLLib.tasks.imputation import Evidence, Imputer

RESAMPLES, COMPLETIONS = 200, 400
_PATIENTS_AT_A_TIME = 500

Patient = TypeVar("Patient")
Term = tuple[str, str, np.ndarray]
"""Its name, the variable that it is put down to, and its values."""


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

    def why_age_is_outside(self, patient: Evidence) -> str:
        is_outside = (age := patient.exact["age"]) is not None and not self.age_range[0] <= age <= self.age_range[1]
        return "The model holds for ages {:g} to {:g}.".format(*self.age_range) * is_outside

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


def in_parts(patients: Sequence[Patient]) -> Iterator[Sequence[Patient]]:
    return (patients[first : first + _PATIENTS_AT_A_TIME] for first in range(0, len(patients), _PATIENTS_AT_A_TIME))


def _percent(share: float) -> str:
    return "<1" if share < 0.01 else ">99" if share > 0.99 else f"{100 * share:.0f}"
