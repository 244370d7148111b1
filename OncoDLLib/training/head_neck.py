"""Fitting the HPV and PFS models on tables, and testing them on every other patient."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.core.statistics import kaplan_meier
from OncoDLLib.models.bundle import Bundle, Measurement
from OncoDLLib.tasks.head_neck.evidence import SITES, USUAL_NUMBERS
from OncoDLLib.tasks.head_neck.form import OROPHARYNX
from OncoDLLib.tasks.head_neck.hpv import HpvModel
from OncoDLLib.tasks.head_neck.model import HeadNeckModel
from OncoDLLib.tasks.head_neck.survival import RISK_YEARS, PfsModel, RiskGroup
from OncoDLLib.tasks.head_neck.terms import hpv_terms, pfs_terms
from OncoDLLib.tasks.imputation import Completions
from OncoDLLib.tasks.linear_model import RESAMPLES, Term
from OncoDLLib.training.clinical_cohort import DAYS_A_YEAR, Member, held_out_groups, read_cohort, supported_years
from OncoDLLib.training.head_neck_cards import card_texts
from OncoDLLib.training.regression import Weightings, fit_cox, fit_discrete_time, fit_logistic
from OncoDLLib.training.table_models import (
    CROSS_VALIDATED,
    kept,
    known_numbers,
    measurable,
    prepared,
    require_enough,
    save_table_model,
)
from OncoDLLib.training.validation import Validation

_LEAST_AT_A_SITE = 10
_HPV_RIDGE, _PFS_RIDGE = 3, 10
_EDGES_YEARS = np.r_[np.arange(0, 2, 0.25), np.arange(2, 5, 0.5), np.arange(5, 11)]
_EARLY_YEARS = 2
_SURVIVAL_FITS = {"discrete-time": fit_discrete_time, "Cox": fit_cox}


def train_hpv(tables: Sequence[Path], out: Path, say: Callable[[str], None] = print) -> Bundle:
    refuse_to_overwrite(out / "card.json")
    members = [
        one
        for one in read_cohort(tables, say, blind_to_hpv=True)
        if one.facts.site == OROPHARYNX and one.facts.hpv is not None
    ]
    fitted_on = [one for one in members if not one.only_tests]
    is_positive = np.array([one.facts.hpv for one in fitted_on], bool)
    require_enough(is_positive, "oropharyngeal patients who are HPV-positive, and as many who are negative")
    shared, design = _prepared(fitted_on, hpv_terms)
    shared["sites"] = SITES[:2]
    weightings = Weightings.of(is_positive, RESAMPLES)
    slopes, intercepts = fit_logistic(design, is_positive, weightings.weights, _HPV_RIDGE)
    model = HpvModel(
        **shared,
        prevalence=round(is_positive.mean(), 4),
        coefficients=kept(slopes, weightings),
        intercepts=kept(intercepts, weightings),
    )
    groups = {
        CROSS_VALIDATED: Validation(1 / (1 + np.exp(-weightings.held_out(design @ slopes + intercepts))), is_positive)
    }
    for name, group in _in_range(model, members):
        groups[name] = Validation(
            model.predict([one.facts for one in group])[:, 0], np.array([one.facts.hpv for one in group])
        )
    return _save("hpv", model, fitted_on, groups, [], out)


def train_pfs(tables: Sequence[Path], out: Path, say: Callable[[str], None] = print, *, kind: str = "") -> Bundle:
    """Both a discrete-time and a Cox model are fitted. That kind is kept, or the one with the higher C."""
    if kind and kind.lower() not in map(str.lower, _SURVIVAL_FITS):
        raise OncoDLError(f"There is no model {kind!r}. Choose from: {', '.join(_SURVIVAL_FITS)}.")
    refuse_to_overwrite(out / "card.json")
    members = [
        one
        for one in read_cohort(tables, say, blind_to_hpv=False)
        if one.pfs_days is not None and not one.facts.has_metastases
    ]
    fitted_on = [one for one in members if not one.only_tests]
    days, has_event = _outcomes(fitted_on)
    require_enough(has_event, "patients with pfs_days and a pfs_event, and as many with none")
    edges_years = _EDGES_YEARS[: np.searchsorted(_EDGES_YEARS, supported_years(days), "right")]
    if edges_years[-1] < 1:
        raise OncoDLError("Under a tenth of the patients were followed for a year. Is the time in days?")
    early, risk_years = (
        min(int(np.searchsorted(edges_years, _EARLY_YEARS)), len(edges_years) - 1),
        min(RISK_YEARS, edges_years[-1]),
    )
    (shared, design), weightings = _prepared(fitted_on, pfs_terms), Weightings.of(has_event, RESAMPLES)

    fits, held_out = {}, {}
    for name, fit in _SURVIVAL_FITS.items():
        fits[name] = first, later, hazards = fit(
            design, days, has_event, weightings.weights, edges_years * DAYS_A_YEAR, early, _PFS_RIDGE
        )
        until = np.searchsorted(edges_years, risk_years)
        hazard = np.exp(design @ first) * hazards[:early].sum(0) + np.exp(design @ later) * hazards[early:until].sum(0)
        held_out[name] = Validation(1 - np.exp(-weightings.held_out(hazard)), has_event, days, risk_years * DAYS_A_YEAR)
    better, worse = sorted(held_out, key=lambda name: (name.lower() != kind.lower(), -held_out[name].discrimination))
    risks, tested = held_out[better].predicted, [one.facts.hpv for one in fitted_on if one.facts.site == OROPHARYNX]
    model = PfsModel(
        **shared,
        **{name: kept(one, weightings) for name, one in zip(("early", "later", "hazards"), fits[better], strict=True)},
        edges_years=edges_years.tolist(),
        early_intervals=early,
        hpv_prevalence=round((tested.count(True) + 1) / (len(tested) - tested.count(None) + 2), 4),
        risk_percentiles=np.percentile(risks, np.arange(101)).round(4).tolist(),
        risk_groups=list(_risk_groups(risks, days, has_event, edges_years[-1])),
    )
    groups = {CROSS_VALIDATED: held_out[better]}
    for name, group in _in_range(model, members):
        predicted = 1 - model.survival([one.facts for one in group], [risk_years])[:, 0, 0]
        groups[name] = Validation(predicted, *_outcomes(group)[::-1], risk_years * DAYS_A_YEAR)
    choice = (
        f"The {better} model is kept: C {held_out[better].discrimination:.3f}, against the {worse} model's "
        f"{held_out[worse].discrimination:.3f}"
    )
    return _save("pfs", model, fitted_on, groups, [Measurement(data=CROSS_VALIDATED, result=choice)], out)


def _prepared(
    members: Sequence[Member], terms_of: Callable[[Completions], Iterator[Term]]
) -> tuple[dict[str, Any], np.ndarray]:
    evidence = [one.facts.evidence for one in members]
    shared, design = prepared(evidence, terms_of, USUAL_NUMBERS)
    at_each_site = sum(
        (np.array(one.facts.evidence.fits["site"]) for one in members if one.facts.site), np.zeros(len(SITES))
    )
    return shared | {
        "most_volume_ml": float(np.ceil(1.1 * max(known_numbers(evidence, "volume"), default=5000))),
        "sites": tuple(name for name, count in zip(SITES, at_each_site, strict=True) if count >= _LEAST_AT_A_SITE),
    }, design


def _in_range(model: HeadNeckModel, members: Sequence[Member]) -> Iterator[tuple[str, list[Member]]]:
    for name, group in held_out_groups(members).items():
        if inside := [one for one in group if not model.why_outside(one.facts)]:
            yield name, inside


def _outcomes(members: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([one.pfs_days for one in members], float), np.array(
        [one.values["pfs_event"] for one in members], bool
    )


def _risk_groups(risks: np.ndarray, days: np.ndarray, has_event: np.ndarray, most_years: float) -> Iterator[RiskGroup]:
    for name, chosen in zip(
        ("Lowest third", "Middle third", "Highest third"), np.array_split(np.argsort(risks), 3), strict=True
    ):
        years = np.arange(0, min(most_years, supported_years(days[chosen])) + 0.01, 1 / 12)
        survival = kaplan_meier(days[chosen], has_event[chosen], years * DAYS_A_YEAR)
        yield RiskGroup(name=name, years=years.round(3).tolist(), survival=survival.round(4).tolist())


def _save(
    task: str,
    model: HeadNeckModel,
    fitted_on: Sequence[Member],
    groups: Mapping[str, Validation],
    also: list[Measurement],
    out: Path,
) -> Bundle:
    groups = measurable(groups)
    return save_table_model(out, model, groups, also, task=task, **card_texts(task, fitted_on, groups))
