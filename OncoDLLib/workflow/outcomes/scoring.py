"""Scoring a table of patients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite, write_new_files
from OncoDLLib.core.tables import encode_csv
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.tasks.clinical_values import Form, Row
from OncoDLLib.tasks.head_neck.evidence import Facts, facts_from
from OncoDLLib.tasks.head_neck.form import FORM
from OncoDLLib.tasks.head_neck.hpv import HpvModel
from OncoDLLib.tasks.head_neck.model import HeadNeckModel
from OncoDLLib.tasks.head_neck.survival import PfsModel, ang_risk_groups
from OncoDLLib.tasks.imputation import Evidence
from OncoDLLib.tasks.renal import form as renal_form
from OncoDLLib.tasks.renal.risk import CLASSES, RenalModel
from OncoDLLib.workflow.outcomes.models import open_model
from OncoDLLib.workflow.settings import Settings


@dataclass(frozen=True)
class Scorer:
    model: str  # its name and main limit
    form: Form
    headings: Sequence[str]
    read: Callable[[Mapping[str, Any]], Any]  # from a row's values; raises OncoDLError for one that it cannot score
    score: Callable[[list[Any]], list[list[object]]]


@dataclass(frozen=True)
class Scored:
    model: str
    count: int
    refusals: list[str]
    unused_headings: list[str]


def predict_table(
    task: str, table: Path, out: Path, *, model: str | None = None, prevalence: float | None = None
) -> Scored:
    """A row that cannot be scored keeps its place, with the cause. If none can, nothing is written."""
    if task.lower() not in SCORERS:
        raise OncoDLError(f"There is no prediction {task!r}. Choose from: {', '.join(SCORERS)}.")
    if prevalence is not None and not 0 < prevalence < 1:
        raise OncoDLError("Give the prevalence as a share between 0 and 1, such as 0.4.")
    refuse_to_overwrite(out)
    scorer = SCORERS[task.lower()](model, prevalence or Settings.of_this_site().hpv_prevalence)
    rows, unused = scorer.form.rows(table)
    read = [_read(scorer, row) for row in rows]
    refusals = [
        f"Row {row.number}{f' ({row.patient_id})' * (not row.patient_id.startswith('row '))}: {one}"
        for row, one in zip(rows, read, strict=True)
        if isinstance(one, OncoDLError)
    ]
    if len(refusals) == len(rows):
        raise OncoDLError("\n".join([f"No row of {table.name} can be scored.", *refusals[:10]]))
    scores, blank = (
        iter(scorer.score([one for one in read if not isinstance(one, OncoDLError)])),
        [""] * len(scorer.headings),
    )
    lines = (
        [row.patient_id, *blank, str(one)] if isinstance(one, OncoDLError) else [row.patient_id, *next(scores), ""]
        for row, one in zip(rows, read, strict=True)
    )
    write_new_files({out: encode_csv([["patient_id", *scorer.headings, "not_scored"], *lines])})
    return Scored(scorer.model, len(rows) - len(refusals), refusals, unused)


def facts_in_range(model: HeadNeckModel, values: Mapping[str, Any]) -> Facts:
    facts = facts_from(values, blind_to_hpv=isinstance(model, HpvModel))
    if reason := model.why_outside(facts):
        raise OncoDLError(reason)
    if len(facts.evidence.unknown) == len(facts.evidence.fits):
        raise OncoDLError("No clinical value is given.")
    return facts


def _read(scorer: Scorer, row: Row) -> Any:
    try:
        return scorer.read(scorer.form.values_in(row))
    except OncoDLError as error:
        return error.with_traceback(None)


def _hpv(name: str | Bundle | None, prevalence: float | None) -> Scorer:
    model = open_model("hpv", HpvModel, name)

    def score(patients: list[Facts]) -> list[list[object]]:
        results = {True: "positive", False: "negative", None: ""}
        return [
            [*found, results[one.hpv], " ".join(model.fitted.missing(one)), " ".join(model.fitted.notes(one))]
            for one, found in zip(patients, model.fitted.predict(patients, prevalence).tolist(), strict=True)
        ]

    headings = ["probability", "probability_low", "probability_high", "laboratory_result", "missing", "note"]
    return Scorer(str(model), FORM, headings, lambda values: facts_in_range(model.fitted, values), score)


def _pfs(name: str | Bundle | None, prevalence: float | None) -> Scorer:
    fitted = (model := open_model("pfs", PfsModel, name)).fitted

    def score(patients: list[Facts]) -> list[list[object]]:
        risks = 1 - fitted.survival(patients, [fitted.risk_years], prevalence)[:, 0, [0, 2, 1]]
        percentiles = np.interp(risks[:, 0], fitted.risk_percentiles, np.arange(101)).round().astype(int).tolist()
        return [
            [
                *risk,
                fitted.risk_years,
                percentile,
                " or ".join(ang_risk_groups(one)),
                " ".join(fitted.missing(one)),
                " ".join(one.notes),
            ]
            for one, risk, percentile in zip(patients, risks.tolist(), percentiles, strict=True)
        ]

    headings = ["risk", "risk_low", "risk_high", "risk_by_years", "percentile", "ang_group", "missing", "note"]
    return Scorer(str(model), FORM, headings, lambda values: facts_in_range(fitted, values), score)


def _renal(name: str | Bundle | None, _: float | None) -> Scorer:
    fitted = (model := open_model("renal", RenalModel, name)).fitted

    def score(patients: list[Evidence]) -> list[list[object]]:
        found = fitted.predict(patients).reshape(len(patients), -1).tolist()
        return [[*chances, " ".join(one.unknown)] for one, chances in zip(patients, found, strict=True)]

    titles = ["probability", *(f"p_{one.replace(' ', '_')}" + "_risk" * (one != "benign") for one in CLASSES)]
    headings = [*(title + end for title in titles for end in ("", "_low", "_high")), "missing"]
    return Scorer(
        str(model), renal_form.FORM, headings, lambda values: fitted.in_range(renal_form.evidence_from(values)), score
    )


SCORERS: dict[str, Callable[[str | Bundle | None, float | None], Scorer]] = {"hpv": _hpv, "pfs": _pfs, "renal": _renal}
