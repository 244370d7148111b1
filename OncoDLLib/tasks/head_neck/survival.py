"""Progression-free survival from the first fraction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from OncoDLLib.core.record import Record
from OncoDLLib.tasks.head_neck.evidence import SMOKING, Facts
from OncoDLLib.tasks.head_neck.form import OROPHARYNX
from OncoDLLib.tasks.head_neck.model import HeadNeckModel
from OncoDLLib.tasks.head_neck.terms import pfs_terms
from OncoDLLib.tasks.linear_model import (
    COMPLETIONS,
    Estimate,
    estimates,
    in_parts,
    per_completion,
    summed,
)

LANDMARK_YEARS, RISK_YEARS, MEAN_YEARS = (1, 2, 3, 5), 3, 5


class RiskGroup(Record):
    """A third of the training cohort, by predicted risk, and its Kaplan-Meier curve as far as that is supported."""

    name: str
    years: list[float]
    survival: list[float]


@dataclass(frozen=True)
class Outlook:
    years: np.ndarray
    curve: np.ndarray  # value, low and high at each
    landmarks: dict[int, Estimate]
    mean_years: Estimate  # restricted
    mean_up_to_years: float
    percentile: float  # of risk, in the training cohort


class PfsModel(HeadNeckModel):
    """Hazards are proportional within the early intervals, and within the later ones. A Cox model has both alike."""

    edges_years: list[float]
    early_intervals: int
    early: list[list[float]]  # the whole cohort's fit, and then each resample's
    later: list[list[float]]
    hazards: list[list[float]]
    hpv_prevalence: float
    risk_percentiles: list[float]
    risk_groups: list[RiskGroup]

    @property
    def risk_years(self) -> float:
        return min(RISK_YEARS, self.edges_years[-1])

    def why_outside(self, facts: Facts) -> str:
        return (
            "The model does not hold with distant metastases." if facts.has_metastases else super().why_outside(facts)
        )

    def missing(self, patient: Facts) -> list[str]:
        matters = patient.site in (OROPHARYNX, "unknown", None)
        return [name for name in patient.evidence.unknown if name != "hpv" or matters]

    def survival(
        self, patients: Sequence[Facts], years: Sequence[float], prevalence: float | None = None
    ) -> np.ndarray:
        """(patients, years, 3): the share who are free of progression, with its low and high."""
        return np.concatenate([estimates(*self._curves(part, years, prevalence)) for part in in_parts(patients)])

    def outlook(self, patient: Facts, prevalence: float | None = None) -> Outlook:
        years = np.arange(0, self.edges_years[-1] + 0.01, 1 / 12)
        best, drawn = (one[0] for one in self._curves([patient], years.tolist(), prevalence))
        curve, up_to = estimates(best, drawn), min(MEAN_YEARS, self.edges_years[-1])
        months = slice(round(12 * up_to) + 1)
        return Outlook(
            years,
            curve,
            {year: Estimate(*curve[12 * year]) for year in LANDMARK_YEARS if year <= self.edges_years[-1]},
            Estimate(*estimates(*(np.trapezoid(one[months], years[months], axis=0) for one in (best, drawn)))),
            up_to,
            float(np.interp(1 - curve[round(12 * self.risk_years), 0], self.risk_percentiles, np.arange(101))),
        )

    def _curves(self, patients: Sequence[Facts], years: Sequence[float], prevalence: float | None) -> list[np.ndarray]:
        """(patients, years, completions), by the whole cohort's fit and by the resamples'."""
        local = prevalence or self.hpv_prevalence
        prior = ((1 - local) / (1 - self.hpv_prevalence), local / self.hpv_prevalence)
        evidence = [
            replace(one.evidence, fits={**one.evidence.fits, "hpv": prior}) if one.hpv is None else one.evidence
            for one in patients
        ]
        design = self.design(pfs_terms(self.imputer.complete(evidence, COMPLETIONS)))
        edges = np.array(self.edges_years)
        exposure = np.clip((np.array(years)[:, None] - edges[:-1]) / np.diff(edges), 0, 1).astype(np.float32)
        baselines, split = (np.array(self.hazards[:1], np.float32), per_completion(self.hazards)), self.early_intervals
        return [
            np.exp(
                -np.exp(early)[:, None] * (exposure[:, :split] @ hazards[:, :split].T)
                - np.exp(later)[:, None] * (exposure[:, split:] @ hazards[:, split:].T)
            )
            for early, later, hazards in zip(
                summed(design, self.early), summed(design, self.later), baselines, strict=True
            )
        ]


def ang_risk_groups(patient: Facts) -> list[str]:
    """Those that are possible (Ang et al. 2010). None unless this is certainly stage III or IV oropharynx, M0."""
    is_eligible = patient.site == OROPHARYNX and not patient.has_metastases
    return _ang_groups(*(patient.possible(name) for name in ("hpv", "smoking", "t", "n"))) if is_eligible else []


@cache
def _ang_groups(
    hpvs: tuple[int, ...], smokings: tuple[int, ...], ts: tuple[int, ...], ns: tuple[int, ...]
) -> list[str]:
    if min(ts) < 3 and min(ns) == 0:
        return []
    groups = {
        _ang_group(hpv == 1, SMOKING[smoking][2] > 10, t, n) for hpv, smoking, t, n in product(hpvs, smokings, ts, ns)
    }
    return [one for one in ("low", "intermediate", "high", "not defined") if one in groups]


def _ang_group(is_positive: bool, over_10_pack_years: bool, t: int, n_level: int) -> str:
    if is_positive:
        return "intermediate" if over_10_pack_years and n_level >= 3 else "low"
    if over_10_pack_years or t == 4:
        return "high"
    return "intermediate" if t >= 2 else "not defined"  # the trial had no T1
