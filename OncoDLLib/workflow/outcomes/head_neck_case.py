"""One patient's HPV probability and survival, from their form and their primary's contour as these are now."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.plots import BLUE, GREEN, GREY, RED, Trace, plot
from OncoDLLib.tasks.head_neck.form import FORM
from OncoDLLib.tasks.head_neck.hpv import HpvModel
from OncoDLLib.tasks.head_neck.survival import PfsModel, ang_risk_groups
from OncoDLLib.tasks.linear_model import Estimate
from OncoDLLib.workflow.lesions import primary_names
from OncoDLLib.workflow.outcomes.case_forms import CaseForm, Result, missing_line, state_note
from OncoDLLib.workflow.outcomes.models import open_model
from OncoDLLib.workflow.outcomes.scoring import facts_in_range
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.settings import Settings

_WORDS = {
    "male": "sex",
    "t": "T",
    "n": "N",
    "ecog": "ECOG",
    "hpv": "HPV",
    "chemo": "chemotherapy",
    "volume": "GTVp volume",
}
_WORTH_MENTIONING = 1.1  # as an odds ratio


def _primary(review: Review) -> tuple[dict[str, str], list[str]]:
    if not (names := primary_names(review)):
        return {}, []
    if len((primary := reduce(operator.or_, map(review.mask, names))).voxels) == 1:
        return {}, [f"{names[0]} is drawn on one slice, so its volume is not taken for the tumour's."]
    volume_ml = primary.volume_ml
    return {"gtvp_ml": f"{volume_ml:.3f}"}, [
        f"{' and '.join(names)}, {volume_ml:.1f} mL, is {state_note(review, names)}"
    ]


def _results(texts: Mapping[str, str]) -> list[Result]:
    values, prevalence = FORM.values(texts), Settings.of_this_site().hpv_prevalence
    if "site" not in values:
        raise OncoDLError("Choose the site of the primary.")
    if not texts.get("tnm_edition"):
        raise OncoDLError("Choose the TNM edition that T and N are in: N means different things in 7 and 8.")
    return [
        Result.or_reason("HPV", lambda: _hpv(values, prevalence)),
        Result.or_reason("Progression-free survival", lambda: _pfs(values, prevalence)),
    ]


def _hpv(values: Mapping[str, Any], prevalence: float | None) -> Result:
    if "hpv" in values:
        return Result(
            "HPV", f"{'Positive' if values['hpv'] else 'Negative'} in the laboratory.", ["No prediction is needed."]
        )
    fitted = (model := open_model("hpv", HpvModel)).fitted
    facts = facts_in_range(fitted, values)
    ratios = fitted.odds_ratios(facts)
    pushes = {
        "Raised by": [
            f"{_WORDS.get(name, name)} (odds x {ratio:.1f})"
            for name, ratio in ratios.items()
            if ratio > _WORTH_MENTIONING
        ],
        "Lowered by": [
            f"{_WORDS.get(name, name)} (odds / {1 / ratio:.1f})"
            for name, ratio in ratios.items()
            if 1 / ratio > _WORTH_MENTIONING
        ],
    }
    whose = (
        f"this site's {prevalence:.0%}"
        if prevalence
        else f"the training cohort's {fitted.prevalence:.0%}; this site has set none"
    )
    lines = [
        *(f"{title} {', '.join(reasons)}." for title, reasons in pushes.items() if reasons),
        *_missing(fitted.missing(facts)),
        *facts.notes,
        f"It assumes a prevalence of {whose}.",
    ]
    return Result("HPV", f"Probability of HPV: {Estimate(*fitted.predict([facts], prevalence)[0])}", lines, str(model))


def _pfs(values: Mapping[str, Any], prevalence: float | None) -> Result:
    fitted = (model := open_model("pfs", PfsModel)).fitted
    facts = facts_in_range(fitted, values)
    outlook, groups = fitted.outlook(facts, prevalence), ang_risk_groups(facts)
    lines = [
        *(f"At {year} year{'s' * (year > 1)}: {estimate}" for year, estimate in outlook.landmarks.items()),
        "Restricted mean over {:g} years: {:.1f} years ({:.1f} to {:.1f}).".format(
            outlook.mean_up_to_years, *outlook.mean_years
        ),
        f"The risk is higher than that of {outlook.percentile:.0f} % of the cohort.",
        *[f"Ang risk group: {' or '.join(groups)}."] * bool(groups),
        *_missing(fitted.missing(facts)),
        *facts.notes,
        "Chemotherapy marks who was chosen for it; this cannot show what giving it would do.",
    ]
    cohort = [
        Trace(f"Cohort, {group.name.lower()}", group.years, 100 * np.array(group.survival), colour, "dashed")
        for group, colour in zip(fitted.risk_groups, (GREEN, GREY, RED), strict=True)
    ]
    years, (value, low, high) = outlook.years, 100 * outlook.curve.T
    traces = [
        Trace("", np.r_[years, years[::-1]], np.r_[low, high[::-1]], BLUE, "area"),
        Trace("This patient", years, value, BLUE, "bold"),
        *cohort,
    ]
    drawing = plot(
        traces, "Years from the first fraction", "Free of progression (%)", x_range=(0, years[-1]), y_range=(0, 100)
    )
    at_risk_years = Estimate(*outlook.curve[round(12 * fitted.risk_years)])
    return Result(
        "Progression-free survival",
        f"Free of progression at {fitted.risk_years:g} years: {at_risk_years}",
        lines,
        str(model),
        drawing,
    )


def _missing(names: list[str]) -> list[str]:
    return missing_line([_WORDS.get(name, name) for name in names])


HEAD_AND_NECK = CaseForm(
    "head and neck",
    FORM,
    (
        "age",
        "sex",
        "site",
        "tnm_edition",
        "t",
        "n",
        "m",
        "ecog",
        "node_count",
        "largest_node_cm",
        "node_side",
        "smoking",
        "pack_years",
        "hpv",
        "chemo",
        "gtvp_ml",
    ),
    _primary,
    _results,
)
