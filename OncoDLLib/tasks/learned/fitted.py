"""What an outcome model keeps beside its networks: how its inputs are scaled, and what its score means."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import ValidationError

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.record import Record, problems_in
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.tasks.linear_model import estimates
from OncoDLLib.tasks.renal.risk import class_chances

_N_ORDER = {"0": 0, "1": 1, "2a": 2, "2": 3, "2b": 3, "2c": 4, "3": 5, "3a": 5, "3b": 5}
_SMOKING_ORDER = {"never": 0, "former": 1, "current": 2}
_MOST_DEVIATIONS = 4


class Scale(Record):
    mean: float
    deviation: float

    def __call__(self, value: float) -> float:
        """What is missing is taken as the mean, and nothing is extrapolated far."""
        return float(np.nan_to_num(np.clip((value - self.mean) / self.deviation, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)))


class Calibration(Record):
    """From a score to probabilities. Each list of fits has the whole validation set's, and then its resamples'."""

    scale: Scale
    slopes: list[list[float]]  # by step from each class to the next; one for survival
    intercepts: list[list[float]] = []
    edges_years: list[float] = []
    hazards: list[list[float]] = []  # each fit's, in each interval
    risk_years: float = 0
    score_percentiles: list[float] = []

    def chances(self, score: float) -> np.ndarray:
        """(classes, fits)."""
        return class_chances(list(np.array(self.slopes) * self.scale(score) + self.intercepts))

    def survival(self, score: float, years: np.ndarray) -> np.ndarray:
        """(years, fits)."""
        edges = np.array(self.edges_years)
        lived = ((years[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1)
        return np.exp(-(lived @ np.transpose(self.hazards)) * np.exp(np.array(self.slopes[0]) * self.scale(score)))


class Fitted(Record):
    clinical: dict[str, Scale] = {}
    features: dict[str, Scale] = {}  # radiomic
    coefficients: list[float] = []
    calibration: Calibration | None = None

    @classmethod
    def of(cls, bundle: Bundle) -> Fitted:
        try:
            return cls.model_validate_json(bundle.parameters())
        except ValidationError as error:
            raise OncoDLError(f"The parameters of {bundle.card.title} are not valid: {problems_in(error)}.") from error

    def clinical_row(self, values: Mapping[str, Any]) -> list[float]:
        return [scale(clinical_number(name, values)) for name, scale in self.clinical.items()]

    def missing(self, values: Mapping[str, Any]) -> list[str]:
        unknown = (name for name in self.clinical if np.isnan(clinical_number(name, values)))
        return list(dict.fromkeys(name.partition("=")[0] for name in unknown))


def clinical_number(name: str, values: Mapping[str, Any]) -> float:
    """NaN where it is not known. centre=X is 1 for that centre's patients."""
    name, _, level = name.partition("=")
    if (value := values.get(name)) is None:
        return np.nan
    if level:
        return float(value == level)
    if name == "n":
        return _N_ORDER.get(value, np.nan)
    if name == "smoking":
        return float(np.mean([_SMOKING_ORDER[status] for status in value]))
    if name == "pack_years":
        return float(min(np.mean(value), value[0] + 10))
    return float(np.mean(value))


def with_interval(by_fit: np.ndarray) -> np.ndarray:
    """Value, low and high on the last axis, from fits on it."""
    return estimates(by_fit[..., :1], by_fit[..., 1:])
