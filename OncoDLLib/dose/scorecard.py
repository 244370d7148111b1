"""Checking a plan against trial protocols' dose limits, which are data files."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError, model_validator

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.record import Record, problems_in
from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.dose.histogram import Histogram

Verdict = Literal["per protocol", "acceptable", "unacceptable", "not evaluated"]

_MOST_OUTSIDE = 0.001  # of a structure, outside the dose grid
_TARGET_MEDIAN_RANGE = (0.7, 1.5)  # of the prescription


@dataclass(frozen=True)
class Prescription:
    dose_gy: float
    fractions: int

    def __str__(self) -> str:
        return f"{self.dose_gy:g} Gy in {self.fractions}"


class Limit(Record):
    structure: str
    metric: str
    sense: Literal["at most", "at least"] = "at most"
    per_protocol: float = Field(allow_inf_nan=False)
    acceptable: float | None = None  # without it, any miss is acceptable

    @model_validator(mode="after")
    def _in_order(self) -> Limit:
        if self.acceptable is not None and not self._meets(self.per_protocol, self.acceptable):
            raise ValueError("the acceptable limit is stricter than the per-protocol one")
        return self

    def verdict(self, value: float) -> Verdict:
        if self._meets(value, self.per_protocol):
            return "per protocol"
        return "acceptable" if self.acceptable is None or self._meets(value, self.acceptable) else "unacceptable"

    def _meets(self, value: float, limit: float) -> bool:
        value = round(value, 2)  # as it is shown
        return value <= limit if self.sense == "at most" else value >= limit

    def __str__(self) -> str:
        wider = "" if self.acceptable in (None, self.per_protocol) else f" ({self.acceptable:g})"
        return f"{'<=' if self.sense == 'at most' else '>='} {self.per_protocol:g}{wider}"


class Trial(Record):
    name: str
    source: str
    limits: tuple[Limit, ...] = Field(min_length=1)


@dataclass(frozen=True)
class Score:
    limit: Limit
    verdict: Verdict
    value: float | None = None
    unit: str = ""
    why_not: str = ""

    @property
    def cells(self) -> list[str]:
        found = self.why_not if self.value is None else f"{self.value:.2f} {self.unit}"
        return [self.limit.structure, self.limit.metric, found, str(self.limit), self.verdict]


@dataclass(frozen=True)
class TrialScores:
    trial: Trial
    scores: list[Score]

    @property
    def verdict(self) -> Verdict:
        """The worst. A plan with a limit that was not evaluated never passes."""
        order: tuple[Verdict, ...] = ("unacceptable", "not evaluated", "acceptable", "per protocol")
        return min((score.verdict for score in self.scores), key=order.index)


class Scorecard(Record):
    title: str
    prescription_gy: float = Field(gt=0)
    fractions: int = Field(gt=0)
    target: str
    trials: tuple[Trial, ...] = Field(min_length=1)

    @classmethod
    def named(cls, name: str) -> Scorecard:
        """A file, or by its name a site's own in the data folder, or else a shipped one."""
        folders = RESOURCES / "Scorecards", data_folder() / "scorecards"
        known = {path.stem.lower(): path for folder in folders for path in sorted(folder.glob("*.toml"))}
        if not (path := known.get(name.lower(), Path(name))).is_file():
            raise OncoDLError(f"There is no scorecard {name!r}. Give a TOML file, or one of: {', '.join(known)}.")
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except ValidationError as error:
            raise OncoDLError(f"{path} is not valid: {problems_in(error)}.") from error
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            raise OncoDLError(f"{path} is not TOML in UTF-8: {error}.") from error

    @property
    def structures(self) -> list[str]:
        return list(dict.fromkeys(limit.structure for trial in self.trials for limit in trial.limits))

    def score(self, histograms: Mapping[str, Histogram | str], prescription: Prescription) -> list[TrialScores]:
        """In place of a histogram, a structure may have the reason that there is none."""
        wanted = Prescription(self.prescription_gy, self.fractions)
        if prescription.fractions != wanted.fractions or abs(prescription.dose_gy - wanted.dose_gy) > 0.05:
            raise OncoDLError(f"These limits hold only for {wanted}, and this plan is for {prescription}.")
        if isinstance(target := histograms.get(self.target), Histogram) and not _is_cut_off(target):
            low, high = _TARGET_MEDIAN_RANGE
            if not low < (median_gy := target.dose_to_share(0.5)) / wanted.dose_gy < high:
                raise OncoDLError(
                    f"The median dose in {self.target} is {median_gy:.1f} Gy, so this is not the whole of {wanted}. "
                    "Export the total dose of the plan."
                )
        return [
            TrialScores(trial, [_score(limit, histograms.get(limit.structure, "missing")) for limit in trial.limits])
            for trial in self.trials
        ]


def _is_cut_off(histogram: Histogram) -> bool:
    return histogram.outside_ml > _MOST_OUTSIDE * histogram.volume_ml


def _score(limit: Limit, histogram: Histogram | str) -> Score:
    if isinstance(histogram, str) or _is_cut_off(histogram):
        return Score(limit, "not evaluated", why_not=histogram if isinstance(histogram, str) else "off the dose grid")
    value, unit = histogram.metric(limit.metric)
    return Score(limit, limit.verdict(value), value, unit)
