"""A patient's outcome in each task, and the calibration of a model's scores to it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.tasks.head_neck.survival import RISK_YEARS
from OncoDLLib.tasks.learned.fitted import Calibration, Scale
from OncoDLLib.tasks.linear_model import RESAMPLES
from OncoDLLib.tasks.renal.risk import CLASSES, FIRST_ADJUVANT_CLASS
from OncoDLLib.training.clinical_cohort import DAYS_A_YEAR, pfs_days_in, supported_years
from OncoDLLib.training.regression import Weightings, fit_cox, fit_logistic
from OncoDLLib.training.table_models import kept

OUTCOME_FIELDS = {
    "hpv": ("hpv",),
    "pfs": ("pfs_event", "pfs_days", "pfs_months", "pfs_years"),
    "renal": ("aua",),
}
_RIDGE, _STEP_YEARS = 0.5, 0.25


def outcome_in(task: str, values: Mapping[str, Any]) -> dict[str, float]:
    """happened is the outcome that the task's main probability is of."""
    if task == "hpv" and "hpv" in values:
        return {"happened": float(values["hpv"]), "level": float(values["hpv"])}
    if task == "renal" and "aua" in values:
        return {"happened": float(values["aua"] >= FIRST_ADJUVANT_CLASS), "level": values["aua"]}
    if task == "pfs" and (days := pfs_days_in(values)) is not None:
        return {"happened": float(values["pfs_event"]), "days": days}
    wanted = {"hpv": "HPV status", "renal": "AUA class", "pfs": "pfs_event with its pfs_days"}[task]
    raise OncoDLError(f"The table gives no {wanted}.")


def columns_of(rows: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name, np.nan) for row in rows], float) for name in names}


def scale_of(values: np.ndarray) -> Scale:
    return Scale(mean=np.nanmean(values), deviation=np.nanstd(values) or 1)


def followed_years(days: np.ndarray) -> float:
    if (years := supported_years(days) // _STEP_YEARS * _STEP_YEARS) < 1:
        raise OncoDLError("Under a tenth of the patients were followed for a year. Is the time in days?")
    return years


def calibrated(task: str, scores: np.ndarray, outcomes: Sequence[Mapping[str, float]], years: float) -> Calibration:
    """From scores of patients whom the scorer had not trained on. A survival curve runs for that many years."""
    scale, columns = scale_of(scores), columns_of(outcomes)
    design, weightings = np.array([[scale(one)] for one in scores]), Weightings.of(columns["happened"], RESAMPLES)
    if task == "pfs":
        edges_years = np.arange(0, years + 0.01, _STEP_YEARS)
        slopes, _, hazards = fit_cox(
            design, columns["days"], columns["happened"] > 0, weightings.weights, edges_years * DAYS_A_YEAR, 0, _RIDGE
        )
        return Calibration(
            scale=scale,
            slopes=[kept(slopes[0], weightings)],
            edges_years=edges_years.tolist(),
            hazards=kept(hazards, weightings),
            risk_years=min(RISK_YEARS, years),
            score_percentiles=np.percentile(scores, np.arange(101)).tolist(),
        )
    # One average patient of each class is added, so that a class which happens to be absent is not ruled out.
    count = len(CLASSES) if task == "renal" else 2
    levels, design = np.r_[columns["level"], np.arange(count)], np.vstack([design, np.zeros((count, 1))])
    weights = np.pad(weightings.weights, ((0, count), (0, 0)), constant_values=1)
    steps = [
        fit_logistic(design, levels > step, weights * (levels >= step)[:, None], _RIDGE) for step in range(count - 1)
    ]
    return Calibration(
        scale=scale,
        slopes=[kept(slopes[0], weightings) for slopes, _ in steps],
        intercepts=[kept(intercepts, weightings) for _, intercepts in steps],
    )
