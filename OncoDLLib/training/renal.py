"""Fitting the renal model on one table, and testing it on the other patients of further tables."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.core.statistics import auc
from OncoDLLib.models.bundle import Bundle, Measurement
from OncoDLLib.tasks.clinical_values import Field, Form, one_of
from OncoDLLib.tasks.imputation import Evidence
from OncoDLLib.tasks.linear_model import RESAMPLES
from OncoDLLib.tasks.renal.form import FORM, USUAL_NUMBERS, evidence_from
from OncoDLLib.tasks.renal.risk import CLASSES, FIRST_ADJUVANT_CLASS, RenalModel, class_chances, renal_terms
from OncoDLLib.training import table_models
from OncoDLLib.training.clinical_cohort import GROUPING
from OncoDLLib.training.regression import Weightings, fit_logistic
from OncoDLLib.training.validation import Validation

_RIDGE = 10
_SPELLINGS = {index: f"{word} {word}risk" for index, word in enumerate(name.replace(" ", "") for name in CLASSES)}
WITH_OUTCOME = Form(
    {**FORM.fields, **GROUPING, "aua": Field("AUA class", "auariskgroup auariskscore auarisk", one_of(_SPELLINGS))},
    FORM.simplify,
)
_KNIGHT = (
    "the KNIGHT challenge, who are the first of KiTS (Heller, Weight and others, arXiv:2307.01984). "
    "The data are CC BY-NC-SA: for non-commercial use only."
)


class _Patient(NamedTuple):
    patient_id: str
    evidence: Evidence
    aua_class: int


def train_renal(table: Path, out: Path, tests: Sequence[Path] = (), say: Callable[[str], None] = print) -> Bundle:
    """A patient in a test table whose ID is in the first table is left out of the test."""
    refuse_to_overwrite(out / "card.json")
    patients = _read(table, say)
    classes, evidence = _classes(patients), [one.evidence for one in patients]
    table_models.require_enough(
        classes >= FIRST_ADJUVANT_CLASS, "patients of high or very high AUA risk, and as many others"
    )
    shared, design = table_models.prepared(evidence, renal_terms, USUAL_NUMBERS)
    weightings = Weightings.of(classes, RESAMPLES)
    steps = [
        fit_logistic(design, classes > step, weightings.weights * (classes >= step)[:, None], _RIDGE)
        for step in range(len(CLASSES) - 1)
    ]
    if not (sizes_cm := table_models.known_numbers(evidence, "size")):
        raise OncoDLError(f"{table.name} has no tumour sizes.")
    model = RenalModel(
        **shared,
        size_range_cm=(round(min(sizes_cm) / 1.5, 1), np.ceil(1.25 * max(sizes_cm))),
        coefficients=[table_models.kept(slopes, weightings) for slopes, _ in steps],
        intercepts=[table_models.kept(intercepts, weightings) for _, intercepts in steps],
    )
    tested = {
        table_models.CROSS_VALIDATED: (
            patients,
            class_chances([weightings.held_out(design @ slopes + start) for slopes, start in steps]),
        )
    }
    fitted_ids = {one.patient_id for one in patients if not one.patient_id.startswith("row ")}
    for path in tests:
        if others := [one for one in _read(path, say) if one.patient_id not in fitted_ids]:
            tested[f"Further patients of {path.stem}"] = (
                others,
                model.predict([one.evidence for one in others])[:, 1:, 0].T,
            )
    groups = table_models.measurable({
        name: Validation(chances[FIRST_ADJUVANT_CLASS:].sum(0), _classes(own) >= FIRST_ADJUVANT_CLASS)
        for name, (own, chances) in tested.items()
    })  # fmt: skip
    also = [Measurement(data=name, result=_by_class(*tested[name])) for name in groups]
    texts = _card_texts(len(patients), table.stem == "knight", [group.discrimination for group in groups.values()])
    return table_models.save_table_model(out, model, groups, also, task="renal", **texts)


def _read(table: Path, say: Callable[[str], None]) -> list[_Patient]:
    patients = []
    for row in WITH_OUTCOME.rows(table)[0]:
        try:
            if "aua" in (values := WITH_OUTCOME.values_in(row)):
                patients.append(_Patient(row.patient_id, evidence_from(values), values["aua"]))
        except OncoDLError as error:
            say(f"Left out {row.patient_id}: {error}")
    return patients


def _classes(patients: Sequence[_Patient]) -> np.ndarray:
    return np.array([one.aua_class for one in patients])


def _by_class(patients: Sequence[_Patient], chances: np.ndarray) -> str:
    classes, sizes_cm = np.array([(one.aua_class, one.evidence.exact["size"]) for one in patients], float).T
    aucs, sized = [auc(classes == index, one) for index, one in enumerate(chances)], np.isfinite(sizes_cm)
    is_candidate, worst = (
        classes >= FIRST_ADJUVANT_CLASS,
        max(abs(one.mean() - (classes == index).mean()) for index, one in enumerate(chances)),
    )
    ours, by_size = (auc(is_candidate[sized], one[sized]) for one in (chances[FIRST_ADJUVANT_CLASS:].sum(0), sizes_cm))
    return (
        f"Mean five-class AUC {np.nanmean(aucs):.3f}; each class's share is predicted within {worst:.3f}. "
        f"In the {sized.sum()} with a size, AUC {ours:.3f} for adjuvant therapy, against {by_size:.3f} from size alone"
    )


def _card_texts(count: int, is_knight: bool, aucs: Sequence[float]) -> dict[str, Any]:
    tests = "".join(f", {one:.2f} on further patients" for one in aucs[1:])
    return {
        "name": "OncoDL renal",
        "version": "1" if is_knight else "site",
        "inputs": ("the tumour's size", "age", "sex", "BMI", "smoking"),
        "preprocessing": "A continuation-ratio model with a ridge penalty. Missing values and intervals are as in the "
        "HPV model. The terms were chosen on KNIGHT, so its cross-validated figure is optimistic.",
        "training_data": f"{count} patients of {_KNIGHT if is_knight else 'the site.'}",
        "licence": "CC BY-NC-SA 4.0: non-commercial use only" if is_knight else "The site's",
        "main_limit": f"Fitted on {count} patients who had surgery: AUC {aucs[0]:.2f} cross-validated{tests}."
        + " For non-commercial use only." * is_knight,
        "limits": (
            "Every patient was chosen for surgery, so it understates how often a small mass is benign.",
            "It does not look at the image. Size carries nearly all of its information.",
            "A candidate for adjuvant therapy is a patient of high or very high AUA risk after surgery.",
        ),
    }
