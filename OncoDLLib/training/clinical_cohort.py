"""Patients with their outcomes, from a site's table or from the publishers' own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.tasks.clinical_values import YES_OR_NO, Field, Form, Row, amount, large_amount, one_of
from OncoDLLib.tasks.head_neck.evidence import Facts, facts_from
from OncoDLLib.tasks.head_neck.form import FORM
from OncoDLLib.training.publishers import published_rows

DAYS_A_YEAR = 365.25
GROUPING = {
    "cohort": Field("Cohort", "", str),
    "centre": Field("Centre", "center centerid centreid hospital institution", str),
    "split": Field("Split", "set", str),
    "field_strength": Field(
        "Field strength", "fieldstrengtht magneticfieldstrength tesla", amount(0.01, 12, r"\s*(?:t|tesla)")
    ),
}
WITH_OUTCOMES = Form({
    **FORM.fields, **GROUPING,
    "pfs_event": Field("PFS event", "event progressed progression relapse", one_of(YES_OR_NO)),
    "pfs_days": Field("PFS days", "progressionfreesurvival rfs", large_amount(20_000)),
    "pfs_months": Field("PFS months", "", amount(0, 20_000, factor=DAYS_A_YEAR / 12)),
    "pfs_years": Field("PFS years", "", amount(0, 20_000, factor=DAYS_A_YEAR)),
}, FORM.simplify)  # fmt: skip
_LEAST_SHARE_FOLLOWED = 0.1
_MOST_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Member:
    values: dict[str, Any]
    facts: Facts
    cohort: str
    centre: str
    only_tests: bool

    @property
    def pfs_days(self) -> float | None:
        return pfs_days_in(self.values)


def pfs_days_in(values: Mapping[str, Any]) -> float | None:
    days = next((values[name] for name in ("pfs_days", "pfs_months", "pfs_years") if name in values), None)
    return days if "pfs_event" in values else None


def supported_years(days: np.ndarray) -> float:
    return float(np.quantile(days, 1 - _LEAST_SHARE_FOLLOWED) / DAYS_A_YEAR)


def read_cohort(paths: Sequence[Path], say: Callable[[str], None], *, blind_to_hpv: bool) -> list[Member]:
    """Rows with split=test only test. Where RADCURE is among the cohorts, so do all the others'."""
    rows: list[Row] = []
    for path in paths:
        published = [Row(0, texts.pop("patient_id"), texts) for texts in published_rows(path)] if path.is_dir() else []
        rows += published if path.is_dir() else WITH_OUTCOMES.rows(path)[0]
    if not rows:
        raise OncoDLError("No table was found. Give a site's table, or a folder with the publishers' tables.")
    counts = Counter((row.texts.get("cohort"), row.patient_id) for row in rows if not row.patient_id.startswith("row "))
    if twice := [patient_id for (_, patient_id), count in counts.items() if count > 1 and patient_id]:
        raise OncoDLError(f"Patient {twice[0]} has several rows, so could both train and test. Keep one.")
    has_radcure = any(row.texts.get("cohort") == "RADCURE" for row in rows)
    members, problems = [], []
    for row in rows:
        try:
            values, cohort = WITH_OUTCOMES.values_in(row), row.texts.get("cohort", "")
            only_tests = values.get("split") in ("test", "testing") or (has_radcure and cohort != "RADCURE")
            facts = facts_from(values, blind_to_hpv=blind_to_hpv)
            members.append(Member(values, facts, cohort, row.texts.get("centre", ""), only_tests))
        except OncoDLError as error:
            problems.append(f"Left out {row.patient_id}: {error}")
    for line in problems[:_MOST_PROBLEMS_SHOWN] + [f"Left out {len(problems)} rows in all."] * bool(problems):
        say(line)
    return members


def held_out_groups(members: Sequence[Member]) -> dict[str, list[Member]]:
    """Each centre, and each cohort that has several."""
    groups: dict[str, list[Member]] = {}
    fitted_on = {one.cohort for one in members if not one.only_tests}
    for one in (one for one in members if one.only_tests):
        held_out = ", test split" * (one.cohort in fitted_on)
        groups.setdefault(f"{', '.join(filter(None, [one.cohort, one.centre])) or 'The site'}{held_out}", []).append(
            one
        )
    for cohort in dict.fromkeys(one.cohort for one in members if one.only_tests and one.cohort):
        if len({one.centre for one in members if one.cohort == cohort and one.only_tests}) > 2:
            groups[f"{cohort}, all centres"] = [one for one in members if one.cohort == cohort and one.only_tests]
    return groups
