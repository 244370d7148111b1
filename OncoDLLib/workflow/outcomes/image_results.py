"""What an image model's score means for a patient, in numbers that a case can keep, and in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from OncoDLLib.core.plots import BLUE, Trace, bars, plot
from OncoDLLib.core.record import Record
from OncoDLLib.tasks.learned.fitted import Fitted, with_interval
from OncoDLLib.tasks.linear_model import Estimate
from OncoDLLib.tasks.renal.risk import CLASSES, FIRST_ADJUVANT_CLASS
from OncoDLLib.workflow.outcomes.case_forms import Result

TITLES = {"hpv": "HPV", "pfs": "Progression-free survival", "renal": "AUA risk class"}
_INTERVAL_NOTE = "The interval covers the calibration only, not the model's own training."

Triple = tuple[float, float, float]


class Reading(Record):
    of_what: str
    chance: Triple  # with its interval; for survival, of progression by risk_years
    classes: dict[str, Triple] = {}
    risk_years: float = 0
    percentile: float = 0
    curve: dict[float, Triple] = {}  # the share who are free of progression, by years
    missing: tuple[str, ...] = ()

    @classmethod
    def of(cls, task: str, score: float, fitted: Fitted, values: Mapping[str, Any]) -> Reading:
        calibration, missing = fitted.calibration, tuple(fitted.missing(values))
        assert calibration
        if task == "pfs":
            years = np.array(calibration.edges_years)
            return cls(
                of_what=f"Progression by {calibration.risk_years:g} years",
                chance=with_interval(1 - calibration.survival(score, np.array([calibration.risk_years])))[0].tolist(),
                risk_years=calibration.risk_years,
                percentile=np.interp(score, calibration.score_percentiles, np.arange(101)),
                curve=dict(
                    zip(years.tolist(), with_interval(calibration.survival(score, years)).tolist(), strict=True)
                ),
                missing=missing,
            )
        chances = calibration.chances(score)
        if task == "hpv":
            return cls(of_what="Probability of HPV", chance=with_interval(chances[1]).tolist(), missing=missing)
        return cls(
            of_what="Candidate for adjuvant therapy",
            chance=with_interval(chances[FIRST_ADJUVANT_CLASS:].sum(0)).tolist(),
            classes=dict(zip(CLASSES, with_interval(chances).tolist(), strict=True)),
            missing=missing,
        )

    def result(self, title: str, notes: Sequence[str], model: str) -> Result:
        lines = [f"{name.capitalize()}: {Estimate(*one)}" for name, one in self.classes.items()]
        drawing = None
        if self.classes:
            drawing = bars(
                {name.capitalize(): [100 * share for share in one] for name, one in self.classes.items()}, "%", 100
            )
        if self.curve:
            years, (value, low, high) = np.array(list(self.curve)), 100 * np.transpose(list(self.curve.values()))
            band = Trace("", np.r_[years, years[::-1]], np.r_[low, high[::-1]], BLUE, "area")
            ranges: dict[str, Any] = {"x_range": (0, years[-1]), "y_range": (0, 100)}
            drawing = plot([band, Trace("", years, value, BLUE, "bold")], "Years", "Free of progression (%)", **ranges)
            lines.append(f"The risk is higher than that of {self.percentile:.0f} % of the cohort.")
        lines += [f"Not given, so taken as average: {', '.join(self.missing)}."] * bool(self.missing)
        headline = f"{self.of_what}, from the images: {Estimate(*self.chance)}"
        return Result(title, headline, [*lines, *notes, _INTERVAL_NOTE], model, drawing)
