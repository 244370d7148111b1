"""A dose against a set of contours: histograms, a scorecard, and gamma against another plan."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import image_suffix
from OncoDLLib.core.plots import PANEL_SIZE, Trace, plot
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.structure import DEFAULT_COLOUR
from OncoDLLib.dicom.headers import code
from OncoDLLib.dose.field import DoseField
from OncoDLLib.dose.gamma import Criteria, DoseComparison, compare_doses
from OncoDLLib.dose.histogram import Histogram, histogram
from OncoDLLib.dose.scorecard import Prescription, Scorecard, TrialScores
from OncoDLLib.workflow.images import Image, Source, find_sources
from OncoDLLib.workflow.protocol import Protocol
from OncoDLLib.workflow.qa.contour_sets import ContourSet

DEFAULT_SCORECARD = "hippocampal-avoidance"
SCORE_HEADINGS = ("Structure", "Metric", "Value", "Limit (acceptable)", "Verdict")
SUMMARY_METRICS = {
    "mean_gy": "Dmean", "min_gy": "Dmin", "max_gy": "Dmax", "d99_gy": "D99%", "d98_gy": "D98%", "d95_gy": "D95%",
    "d50_gy": "D50%", "d5_gy": "D5%", "d2_gy": "D2%", "d1_gy": "D1%", "d0.03cc_gy": "D0.03cc",
}  # fmt: skip
_WHOLE_PLAN = ("PLAN", "MULTI_PLAN")
_PRESCRIPTION = re.compile(r"(\d+(?:[.,]\d+)?)\s*(c?gy)?\s*(?:/|in)\s*(\d+)\s*(?:#|fx|fr|fractions?)?")


def open_dose(path: Path) -> Image:
    """An RTDOSE file, a folder with one, or an image file in Gy."""
    if path.is_file() and image_suffix(path):
        return Source("RTDOSE", find_sources(path)[0].patient, path.name, "RTDOSE", [path]).load()
    doses = [source for source in find_sources(path) if source.modality == "RTDOSE"]
    if len(doses) != 1:
        listing = "".join(f"\n  {source.paths[0]}" for source in doses[:20])
        raise OncoDLError(f"{path} holds {len(doses) or 'no'} doses. Give one RTDOSE file.{listing}")
    return doses[0].load()


def parse_prescription(text: str) -> Prescription:
    if not (match := _PRESCRIPTION.fullmatch(text.strip().lower())):
        raise OncoDLError(
            f"{text!r} is not a prescription. Write the total dose and the fractions, such as 30 Gy in 10."
        )
    return Prescription(float(match[1].replace(",", ".")) / (100 if match[2] == "cgy" else 1), int(match[3]))


@dataclass(frozen=True, eq=False)
class PlanCheck:
    contours: ContourSet
    dose: Image
    histograms: dict[str, Histogram]
    notes: list[str]

    @classmethod
    def of(cls, contours: ContourSet, dose: Image, names: Iterable[str] | None = None) -> PlanCheck:
        _refuse_unless_gray(dose)
        _refuse_unless_aligned(contours, dose)
        field, names = DoseField(dose.volume), list(contours.shapes if names is None else names)
        outlines = [contours.outlines(name) for name in names]
        with ThreadPoolExecutor(4) as pool:
            found = dict(zip(names, pool.map(lambda one: histogram(one[0], one[1], field), outlines), strict=True))
        histograms = {name: one for name, one in found.items() if one}
        notes = [*dose.notes]
        if (summation := _summation(dose)) and summation not in _WHOLE_PLAN:
            notes.append(f"This is a {summation} dose, which may be only part of the plan.")
        if empty := [*contours.left_out, *(name for name in found if name not in histograms)]:
            notes.append(f"No volume: {', '.join(empty)}.")
        notes += [
            f"{one.outside_ml / one.volume_ml:.1%} of {name} is outside the dose grid, and counts as 0 Gy."
            for name, one in histograms.items()
            if one.outside_ml > 0.0005 * one.volume_ml
        ]
        return cls(contours, dose, histograms, notes)

    def summary(self, extra_metrics: Iterable[str] = ()) -> dict[str, dict[str, float]]:
        metrics = SUMMARY_METRICS | {name: name for name in extra_metrics}
        return {
            name: {"volume_ml": one.volume_ml, "outside_dose_grid_ml": one.outside_ml}
            | {key: one.metric(metric)[0] for key, metric in metrics.items()}
            for name, one in self.histograms.items()
        }

    def table(self, metrics: Iterable[str]) -> tuple[list[str], list[list[str]]]:
        """Headings and rows."""
        found = {name: [one.metric(metric) for metric in metrics] for name, one in self.histograms.items()}
        units = [unit for _, unit in next(iter(found.values()), [])]
        rows = [
            [name, f"{self.histograms[name].volume_ml:.2f}", *(f"{value:.2f}" for value, _ in values)]
            for name, values in found.items()
        ]
        return ["Structure", "mL", *(f"{metric} {unit}" for metric, unit in zip(metrics, units, strict=False))], rows

    def curves(self) -> list[list[object]]:
        """A table of the percentage of each structure that gets at least each dose."""
        doses_gy = np.linspace(0, max((one.max_gy for one in self.histograms.values()), default=0), 1001).tolist()
        rows = ([gy, *(100 * one.share_with(gy) for one in self.histograms.values())] for gy in doses_gy)
        return [["dose_gy", *self.histograms], *map(list[object], rows)]

    def plot(self, size: tuple[int, int] = PANEL_SIZE) -> Element:
        traces = [
            Trace(
                name,
                np.r_[0, one.doses_gy[::16]],
                100 * np.r_[1, one.shares[::16]],
                self.contours.colours.get(name, DEFAULT_COLOUR),
                "bold",
            )
            for name, one in self.histograms.items()
        ]
        highest_gy = max((one.max_gy for one in self.histograms.values()), default=0) or 1
        return plot(traces, "Dose (Gy)", "Volume (%)", x_range=(0, 1.03 * highest_gy), y_range=(0, 100), size=size)

    def scores(
        self, scorecard: Scorecard, stated: Prescription | None = None, use: Mapping[str, str] | None = None
    ) -> list[TrialScores]:
        """stated is needed where no RT Plan gives the prescription. use names the structure for a standard name."""
        _refuse_unless_whole(self.dose)
        for standard, name in (use or {}).items():
            if standard not in scorecard.structures or name not in self.contours.shapes:
                raise OncoDLError(
                    f"In {standard}={name}, give one of {', '.join(scorecard.structures)}, then a name in the set."
                )
        prescription = self._prescription(stated)
        return scorecard.score(
            {name: self._histogram_of(name, use or {}) for name in scorecard.structures}, prescription
        )

    def scores_or_reason(
        self, scorecard: Scorecard, stated: Prescription | None
    ) -> tuple[list[TrialScores], list[str]]:
        """For where a dose is shown whether or not the scorecard applies to it."""
        try:
            return self.scores(scorecard, stated), []
        except OncoDLError as error:
            return [], [f"No scorecard. {error}"]

    def _histogram_of(self, standard: str, use: Mapping[str, str]) -> Histogram | str:
        field = DoseField(self.dose.volume)
        if name := use.get(standard) or self.contours.find(standard):
            return self.histograms.get(name) or histogram(*self.contours.outlines(name), field) or "no volume"
        if standard in self.contours.standard_names:
            return "several structures match"
        union = next((one.recipe for one in Protocol.known_structures() if one.name == standard), None)
        parts = [self.contours.find(name) for name in union.union_of] if union and not union.margin_mm else []
        if not parts or union is None or union.minus or None in parts:
            return "missing"
        outlines = [self.contours.outlines(name) for name in parts if name]
        joined = Polygons.joined([polygons for polygons, _ in outlines])
        is_one_grid = all(grid.matches(outlines[0][1]) for _, grid in outlines)
        return (is_one_grid and histogram(joined, outlines[0][1], field)) or "missing"

    def _prescription(self, stated: Prescription | None) -> Prescription:
        plans = self.dose.source.plans
        dose_gy, fractions = (plans[0].dose_gy, plans[0].fractions) if len(plans) == 1 else (None, None)
        if stated and (
            abs((dose_gy or stated.dose_gy) - stated.dose_gy) > 0.05
            or (fractions or stated.fractions) != stated.fractions
        ):
            raise OncoDLError(
                f"The RT Plan prescribes {dose_gy or 'an unstated dose of'} Gy in {fractions}, not {stated}."
            )
        if not (stated or (dose_gy and fractions)):
            known = f"gives only its {fractions} fractions" if fractions else "is not beside the dose, or is silent"
            raise OncoDLError(f"The prescription is unknown: the RT Plan {known}. State it, such as 30 Gy in 10.")
        return stated or Prescription(dose_gy or 0, fractions or 0)


def compare_plans(
    reference: Image,
    evaluated: Image,
    criteria: Criteria,
    contours: ContourSet | None = None,
    within: str | None = None,
) -> DoseComparison:
    """Gamma and correlation, everywhere or within one structure."""
    if len({dose.unit or "Gy" for dose in (reference, evaluated)}) > 1:
        raise OncoDLError("One dose is in Gy and the other is relative. Export both in Gy.")
    _refuse_unless_aligned(_placeless(reference), evaluated)
    region = None
    if contours and within:
        _refuse_unless_aligned(contours, reference)
        by_spelling = {name.casefold(): name for name in contours.shapes}
        if not (name := by_spelling.get(within.casefold()) or contours.find(within)):
            raise OncoDLError(f"{contours.title} has no structure {within!r}. It has: {', '.join(contours.shapes)}.")
        region = contours.mask(name, reference.volume.grid)
    return compare_doses(reference.volume, evaluated.volume, criteria, region)


def gamma_lines(result: DoseComparison) -> list[str]:
    outside = f"{result.uncovered_points:,} of them are outside the second dose's grid, where it counts as 0 Gy."
    return [
        f"Gamma ({result.criteria}): {result.pass_percent:.2f} % of {result.points:,} points pass; "
        f"mean {result.mean_gamma:.3f}.",
        *[outside] * bool(result.uncovered_points),
        f"Dose correlation: Spearman {result.spearman:.4f}, Pearson {result.pearson:.4f}."
        if np.isfinite(result.pearson)
        else "A dose is uniform there, so they have no correlation.",
    ]


def refuse_unless_whole_plan_on(contours: ContourSet, dose: Image) -> None:
    _refuse_unless_gray(dose)
    _refuse_unless_aligned(contours, dose)
    _refuse_unless_whole(dose)


def _refuse_unless_whole(dose: Image) -> None:
    if (summation := _summation(dose)) not in (*_WHOLE_PLAN, None):
        raise OncoDLError(
            f"This is a {summation or 'unlabelled'} dose. The limits hold for the whole plan, not for a beam or a "
            "fraction: export the plan's total dose."
        )


def _placeless(dose: Image) -> ContourSet:
    return ContourSet.on_image(dose.source.summary, dose, [])


def _refuse_unless_aligned(contours: ContourSet, dose: Image) -> None:
    place = _placeless(dose)
    contours.refuse_unless_aligned(place.patient, place.frame_uids, f"the dose {place.title}")


def _summation(dose: Image) -> str | None:
    return code(dose.source.series.header, "DoseSummationType").upper() if dose.source.series else None


def _refuse_unless_gray(dose: Image) -> None:
    series = dose.source.series
    if dose.volume.modality != "RTDOSE" or (
        series and (dose.unit != "Gy" or code(series.header, "DoseType") == "ERROR")
    ):
        raise OncoDLError(f"{dose.source.summary} is not a dose in Gy. Export the absolute dose.")
