"""Each task's metrics on held-out patients, with their intervals, paired tests, and the test against chance."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from OncoDLLib.core.statistics import auc, concordance
from OncoDLLib.models.recipe import OUTCOME_TASKS
from OncoDLLib.tasks.renal.risk import CLASSES
from OncoDLLib.training.outcomes import columns_of
from OncoDLLib.training.validation import Validation

SIGNIFICANCE = 0.01
LEAST_OF_EACH_OUTCOME, LEAST_FOR_AN_INTERVAL, _LEAST_TO_JUDGE = 5, 5, 6
_DRAWS = 999

Columns = Mapping[str, np.ndarray]
Sketch = Mapping[int, float]
"""A contour or a map as cells of a coarse grid, of length 1, so that two patients' can be compared."""


class Figure(NamedTuple):
    """With its 95 % percentile interval, or NaN where there are too few patients for one."""

    value: float
    low: float
    high: float

    def __format__(self, sign: str) -> str:
        digits = f"{sign}.{3 if abs(self.value) <= 1 else 1}f"
        interval = f" ({self.low:{digits}} to {self.high:{digits}})" * bool(np.isfinite(self.low))
        return f"{self.value:{digits}}{interval}" if np.isfinite(self.value) else "not measurable"

    @classmethod
    def of(cls, value: float, draws: np.ndarray) -> Figure:
        return (
            cls(value, *np.nanpercentile(draws, [2.5, 97.5]))
            if np.isfinite(draws).any()
            else cls(value, np.nan, np.nan)
        )


@dataclass(frozen=True)
class Answer:
    """A model's on one scan: an outcome's truth and prediction, or the agreement of contours or maps."""

    patient: str
    numbers: Mapping[str, float]
    groups: Mapping[str, str] = field(default_factory=dict)  # such as the centre
    sketches: tuple[Sketch, Sketch] | None = None  # of the answer, and of the truth


@dataclass(frozen=True)
class Results:
    title: str
    task: str
    answers: Sequence[Answer]
    refusals: Sequence[str] = ()

    @cached_property
    def by_patient(self) -> dict[str, dict[str, float]]:
        """A patient counts once, however many scans and observers they have."""
        rows: dict[str, list[Mapping[str, float]]] = {}
        for answer in self.answers:
            rows.setdefault(answer.patient, []).append(answer.numbers)
        return {patient: {name: _mean(one) for name, one in columns_of(own).items()} for patient, own in rows.items()}

    @cached_property
    def columns(self) -> Columns:
        return columns_of(list(self.by_patient.values()))

    @cached_property
    def metrics(self) -> dict[str, Callable[[Columns], float]]:
        """The main one first."""
        if self.task in OUTCOME_TASKS:
            return _OUTCOME_METRICS[self.task]
        return {name: lambda columns, name=name: _mean(columns[name]) for name in self.columns}  # type: ignore[misc]

    @property
    def main_metric(self) -> str:
        return next(iter(self.metrics))

    @cached_property
    def figures(self) -> dict[str, Figure]:
        return {name: self.figure(name) for name in self.metrics}

    def figure(self, name: str) -> Figure:
        metric = self.metrics[name]
        return Figure.of(metric(self.columns), np.array([metric(one) for one in _resamples(self.columns)]))

    def among(self, is_wanted: Callable[[Answer], bool]) -> Results:
        return replace(self, answers=list(filter(is_wanted, self.answers)))

    def against(self, other: Results) -> tuple[Figure, float, int]:
        """The gain in the main metric on the patients that both answered for, its bootstrap p, and their number."""
        shared = [patient for patient in self.by_patient if patient in other.by_patient]
        if not shared:
            return Figure(np.nan, np.nan, np.nan), np.nan, 0
        ours, theirs = (columns_of([one.by_patient[patient] for patient in shared]) for one in (self, other))
        metric = self.metrics[self.main_metric]
        gains = np.array([metric(a) - metric(b) for a, b in zip(_resamples(ours), _resamples(theirs), strict=True)])
        gains = gains[np.isfinite(gains)]
        p = min(2 * (min((gains <= 0).sum(), (gains >= 0).sum()) + 1) / (len(gains) + 1), 1) if len(gains) else np.nan
        return Figure.of(metric(ours) - metric(theirs), gains), p, len(shared)

    @cached_property
    def chance_p(self) -> float:
        """How often the answers do as well when dealt to other patients; NaN if there are too few to say."""
        count, columns = len(self.by_patient), self.columns
        if count < _LEAST_TO_JUDGE:
            return np.nan
        if self.task in OUTCOME_TASKS:
            if min(columns["happened"].sum(), count - columns["happened"].sum()) < LEAST_OF_EACH_OUTCOME:
                return np.nan
            metric = self.metrics[self.main_metric]

            def statistic(order: np.ndarray) -> float:
                return metric({**columns, "predicted": columns["predicted"][order]})
        else:
            likeness = _likeness(list({one.patient: one.sketches or ({}, {}) for one in self.answers}.values()))

            def statistic(order: np.ndarray) -> float:
                return likeness[order, np.arange(count)].sum()

        random, observed = np.random.default_rng(0), statistic(np.arange(count))
        return (1 + sum(statistic(random.permutation(count)) >= observed - 1e-9 for _ in range(_DRAWS))) / (_DRAWS + 1)

    @property
    def beats_chance(self) -> bool | None:
        return None if np.isnan(self.chance_p) else bool(self.chance_p < SIGNIFICANCE)

    @property
    def validation(self) -> Validation:
        columns = self.columns
        horizon_days = float(columns["horizon_days"].min()) if "days" in columns else 0
        return Validation(columns["predicted"], columns["happened"] > 0.5, columns.get("days"), horizon_days)

    @property
    def verdict(self) -> str:
        if self.beats_chance is None:
            return "These are too few to tell it from chance."
        return f"That is {'' if self.beats_chance else 'no '}better than chance (p = {self.chance_p:.2g})."

    @property
    def summary(self) -> str:
        return f"{self.main_metric} is {self.figures[self.main_metric]:}. {self.verdict}"

    def __str__(self) -> str:
        figures = "; ".join(f"{name} {figure:}" for name, figure in self.figures.items())
        refused = f" It refused {len(self.refusals)} cases." * bool(self.refusals)
        return f"{figures}. {self.verdict}{refused}"


def _mean(values: np.ndarray) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


def _resamples(columns: Columns) -> list[Columns]:
    count = len(next(iter(columns.values())))
    draws = np.random.default_rng(0).integers(count, size=(_DRAWS * (count >= LEAST_FOR_AN_INTERVAL), count))
    return [{name: column[rows] for name, column in columns.items()} for rows in draws]


def _likeness(sketches: Sequence[tuple[Sketch, Sketch]]) -> np.ndarray:
    """Of each patient's answer to each one's truth."""
    flat = [one for pair in sketches for one in pair]
    cells = np.unique([cell for one in flat for cell in one], return_inverse=True)[1]
    matrix = sparse.csr_array(
        ([value for one in flat for value in one.values()], cells, np.cumsum([0, *map(len, flat)])),
        shape=(len(flat), len(cells) + 1),
    )
    return (matrix[::2] @ matrix[1::2].T).toarray()


def _rate_among(happened: bool) -> Callable[[Columns], float]:
    return lambda one: _mean(((one["predicted"] > 0.5) == happened)[(one["happened"] > 0.5) == happened])


_BINARY: dict[str, Callable[[Columns], float]] = {
    "AUC": lambda one: auc(one["happened"] > 0.5, one["predicted"]),
    "Sensitivity at 50 %": _rate_among(True),
    "Specificity at 50 %": _rate_among(False),
    "Brier score": lambda one: _mean((one["predicted"] - one["happened"]) ** 2),
}
_OUTCOME_METRICS: dict[str, dict[str, Callable[[Columns], float]]] = {
    "hpv": _BINARY,
    "renal": _BINARY
    | {
        "Five-class AUC": lambda one: _mean(
            np.array([auc(one["level"] == level, one[name]) for level, name in enumerate(CLASSES)])
        )
    },
    "pfs": {"Harrell's C": lambda one: concordance(one["days"], one["happened"] > 0.5, one["predicted"])},
}
