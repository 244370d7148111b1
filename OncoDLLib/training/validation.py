"""How well predictions held in each group of patients: a line for the card, and ROC and calibration plots."""

from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from OncoDLLib.core.plots import BLUE, GREEN, GREY, ORANGE, RED, Trace, plot
from OncoDLLib.core.statistics import auc, bootstrap_interval, concordance, kaplan_meier, roc_curve

_COLOURS = (BLUE, GREEN, ORANGE, RED, (140, 90, 200), (0, 160, 170), (140, 100, 60), (220, 100, 170), (60, 60, 60))
_LEAST_IN_A_BIN, _MOST_BINS = 15, 5


@dataclass(frozen=True)
class Validation:
    """Of probabilities of an outcome; with days, of an event by the horizon."""

    predicted: np.ndarray
    happened: np.ndarray
    days: np.ndarray | None = None
    horizon_days: float = 0

    @property
    def is_measurable(self) -> bool:
        return bool(self.happened.any() and not self.happened.all())

    @property
    def discrimination(self) -> float:
        return (
            auc(self.happened, self.predicted)
            if self.days is None
            else concordance(self.days, self.happened, self.predicted)
        )

    def calibration(self, bins: int | None = None) -> np.ndarray:
        """The mean prediction and what was observed, in groups by prediction."""
        bins = bins or int(np.clip(len(self.predicted) // _LEAST_IN_A_BIN, 1, _MOST_BINS))
        return np.array(
            [
                (self.predicted[one].mean(), self._observed(one))
                for one in np.array_split(np.argsort(self.predicted), bins)
            ]
        )

    def __str__(self) -> str:
        if self.days is None:
            name, (low, high) = "AUC", bootstrap_interval(auc, self.happened, self.predicted)
        else:
            name, (low, high) = (
                "C",
                bootstrap_interval(concordance, self.days, self.happened, self.predicted, draws=300),
            )
        (predicted, observed), groups = self.calibration(1)[0], self.calibration()
        by = "" if self.days is None else f" by {self.horizon_days / 365.25:.2g} years"
        worst = f", and within {np.ptp(groups, axis=1).max():.3f} in each of {len(groups)} groups" * (len(groups) > 1)
        return (
            f"{name} {self.discrimination:.3f} (95 % interval {low:.2f} to {high:.2f}) in {len(self.predicted):,} "
            "patients; "
            f"predicted {predicted:.3f} and observed {observed:.3f}{by}{worst}"
        )

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """With days, among the patients whose state at the horizon is known."""
        if self.days is None:
            return roc_curve(self.happened, self.predicted)
        failed = self.happened & (self.days <= self.horizon_days)
        known = failed | (self.days > self.horizon_days)
        return roc_curve(failed[known], self.predicted[known]) if 0 < failed.sum() < known.sum() else (np.zeros(0),) * 2

    def _observed(self, chosen: np.ndarray) -> float:
        if self.days is None:
            return float(self.happened[chosen].mean())
        return float(1 - kaplan_meier(self.days[chosen], self.happened[chosen], np.array([self.horizon_days]))[0])


def validation_plots(groups: Mapping[str, Validation], size: tuple[int, int] = (420, 380)) -> dict[str, Element]:
    diagonal = Trace("", [0, 1], [0, 1], GREY, "dashed")
    rocs, calibrations = [diagonal], [diagonal]
    for index, (name, group) in enumerate(groups.items()):
        colour, (predicted, observed) = _COLOURS[index % len(_COLOURS)], group.calibration().T
        false, true = group.roc()
        rocs.append(Trace(name, false[:: 1 + len(false) // 200], true[:: 1 + len(false) // 200], colour))
        calibrations += [Trace(name, predicted, observed, colour), Trace("", predicted, observed, colour, "dots")]
    plots = {
        "roc.svg": (rocs, "False positive rate", "True positive rate"),
        "calibration.svg": (calibrations, "Predicted", "Observed"),
    }
    return {name: plot(*one, x_range=(0, 1), y_range=(0, 1), size=size) for name, one in plots.items()}
