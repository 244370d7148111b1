"""One patient's renal mass risk, from their form and, where one is named, the mass's contour as it is now."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.plots import bars
from OncoDLLib.tasks.clinical_values import Field
from OncoDLLib.tasks.linear_model import Estimate
from OncoDLLib.tasks.renal.form import FORM, evidence_from
from OncoDLLib.tasks.renal.risk import CLASSES, RenalModel
from OncoDLLib.tasks.renal.size import size_cm
from OncoDLLib.workflow.outcomes.case_forms import CaseForm, Result, missing_line, state_note
from OncoDLLib.workflow.outcomes.models import open_model
from OncoDLLib.workflow.review import Review

_NAME, _CONTOUR = "renal mass", "contour"
_size_cm = lru_cache(maxsize=1)(size_cm)


def _contoured(review: Review) -> tuple[dict[str, str], list[str]]:
    if not (name := review.entered(_NAME).get(_CONTOUR)):
        return {}, []
    if name not in review.names_kept or review.masks[name].is_empty:
        return {"size_cm": ""}, [f"There is no contour {name} now. Choose another, or none."]
    size = f"{_size_cm(review.masks[name]):.1f}"
    return {"size_cm": size}, [f"{name}, {size} cm, is {state_note(review, [name])}"]


def _results(texts: Mapping[str, str]) -> list[Result]:
    values = RENAL.form.values(texts)
    if "size_cm" not in values:
        raise OncoDLError("Type the mass's size, measure it with the ruler, or choose its contour.")

    def risk() -> Result:
        fitted = (model := open_model("renal", RenalModel)).fitted
        patient = fitted.in_range(evidence_from(values))
        adjuvant, *by_class = (Estimate(*one) for one in fitted.predict([patient])[0])
        named = dict(zip(map(str.capitalize, CLASSES), by_class, strict=True))
        lines = [*(f"{name}: {one}" for name, one in named.items()), *missing_line(patient.unknown)]
        drawing = bars({name: [100 * share for share in one] for name, one in named.items()}, "%", 100)
        return Result("AUA risk class", f"Candidate for adjuvant therapy: {adjuvant}", lines, str(model), drawing)

    return [Result.or_reason("AUA risk class", risk)]


RENAL = CaseForm(
    _NAME,
    replace(FORM, fields={**FORM.fields, _CONTOUR: Field("Size from contour", "", str)}),
    ("size_cm", _CONTOUR, "age", "sex", "bmi", "smoked"),
    _contoured,
    _results,
    "size_cm",
    _CONTOUR,
)
