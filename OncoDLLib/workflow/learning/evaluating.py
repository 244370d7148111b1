"""Measuring models on patients whom they have not seen."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import reduce
from operator import or_
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite, write_new_files
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.tables import encode_csv
from OncoDLLib.models.bundle import SHIPPED_BUNDLES, Bundle, Measurement
from OncoDLLib.models.device import Device, choose_device
from OncoDLLib.training.evaluation import Answer, Results
from OncoDLLib.training.processes import refuse_several
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.learning.answers import measured, needs_of, truth_of
from OncoDLLib.workflow.learning.cohorts import Cohort
from OncoDLLib.workflow.learning.subjects import Subject
from OncoDLLib.workflow.reports.model_report import model_report
from OncoDLLib.workflow.settings import named_bundle

VARIANTS = "variants"


def evaluate(
    model: str | Path,
    cohort: Cohort,
    out: Path,
    *,
    compare: Sequence[str | Path] = (),
    device: str = "auto",
    say: Callable[[str], None] = print,
    progress: Progress = no_progress,
) -> list[Results]:
    """The model's results, then its ablations' and the others'. A site's own model gets them on its card."""
    refuse_several("oncodl evaluate")
    refuse_to_overwrite(out / "report.html", out / "patients.csv")
    bundle = named_bundle(model)
    bundles = {bundle.card.title: bundle} | {
        path.parent.name: Bundle.open(path.parent) for path in sorted(bundle.folder.glob(f"{VARIANTS}/*/card.json"))
    }
    for other in map(named_bundle, compare):
        if other.card.question != bundle.card.question:
            raise OncoDLError(f"{other.card.title} is for {other.card.question}, not {bundle.card.question}.")
        bundles[f"{other.card.title} ({other.card.checksum[:6]})"] = other
    cards = [one.card for one in bundles.values()]
    on_tables = any(card.is_on_tables for card in cards)
    fields = None if on_tables else {name for card in cards if card.recipe for name in card.recipe.clinical}
    subjects = cohort.subjects(bundle.card.question, reduce(or_, map(needs_of, cards)), fields, say)
    results = tested(bundles, subjects, choose_device(device), say, progress, skips_seen=True)
    if not results[0].answers:
        raise OncoDLError(f"{bundle.card.title} could be measured on none of these patients.")
    data = f"{len(results[0].by_patient)} patients tested on {date.today()}"
    write_new_files(
        {out / "report.html": model_report(bundle.card, data, results), out / "patients.csv": patients_csv(results)}
    )
    if not bundle.folder.is_relative_to(SHIPPED_BUNDLES):
        say(site_models.offer(with_results(bundle, data, results)))
    return results


def tested(
    bundles: Mapping[str, Bundle],
    subjects: Sequence[Subject],
    device: Device,
    say: Callable[[str], None],
    progress: Progress,
    *,
    skips_seen: bool = False,
) -> list[Results]:
    task, needs = (
        next(iter(bundles.values())).card.question,
        reduce(or_, (needs_of(one.card) for one in bundles.values())),
    )
    seen = {digest for one in bundles.values() for digest in one.card.trained_on if skips_seen}
    answers: dict[str, list[Answer]] = {title: [] for title in bundles}
    refusals: dict[str, list[str]] = {title: [] for title in bundles}
    trained_on: set[str] = set()
    for done, subject in enumerate(subjects):
        progress(done / len(subjects), f"Testing: {done + 1} of {len(subjects)}")
        try:
            truth_of(task, study := subject.load(needs), needs)
            if seen and seen & study.digests:
                trained_on.add(subject.patient)
                raise OncoDLError("A model was trained on this image.")
        except OncoDLError as error:
            say(f"Left out {subject.title}: {error}")
            continue
        for title, bundle in bundles.items():
            try:
                numbers, sketches = measured(bundle, study, device)
                answers[title].append(Answer(subject.patient, numbers, groups_of(subject), sketches))
            except OncoDLError as error:
                say(f"{title} refused {subject.title}: {error}")
                refusals[title].append(str(error))
    progress(1, "Testing: done")
    return [
        Results(title, task, [one for one in own if one.patient not in trained_on], refusals[title])
        for title, own in answers.items()
    ]


def groups_of(subject: Subject) -> dict[str, str]:
    values = subject.values
    groups = {
        "Centre": str(values.get("centre", "")).upper(),
        "Sex": {True: "male", False: "female"}.get(values.get("sex"), ""),  # type: ignore[arg-type]
        "Field": f"{values['field_strength']:g} T" if "field_strength" in values else "",
    }
    return {name: group for name, group in groups.items() if group}


def pooled(folds: Sequence[Sequence[Results]]) -> list[Results]:
    by_title: dict[str, Results] = {}
    for number, fold in enumerate(folds, 1):
        for one in fold:
            before = by_title.get(one.title, replace(one, answers=[], refusals=[]))
            in_fold = {"Fold": str(number)} if len(folds) > 1 else {}
            answers = [replace(answer, groups={**answer.groups, **in_fold}) for answer in one.answers]
            by_title[one.title] = replace(
                one, answers=[*before.answers, *answers], refusals=[*before.refusals, *one.refusals]
            )
    return list(by_title.values())


def with_results(bundle: Bundle, data: str, results: Sequence[Results]) -> Bundle:
    """The latest test that is large enough decides whether it beats chance, and is the one shown beside each answer."""
    own, card = results[0], bundle.card
    added = [Measurement(data=data, result=str(own))]
    for other in (one for one in results[1:] if one.answers):
        gain, p, _ = own.against(other)
        result = f"{own.main_metric} {other.figures[own.main_metric]:}. This model's differs by {gain:+}"
        added.append(Measurement(data=f"{data}: {other.title}", result=result + f", p = {p:.2g}" * math.isfinite(p)))
    changes: dict[str, object] = {"results": (*(one for one in card.results if one not in added), *added)}
    if own.beats_chance is not None or card.beats_chance is None:
        changes |= {
            "beats_chance": own.beats_chance,
            "main_limit": f"{card.main_limit.partition(' On ')[0]} On {data}, {own.summary}",
        }
    return bundle.with_card(**changes)


def patients_csv(results: Sequence[Results]) -> bytes:
    names = list(dict.fromkeys(name for one in results for name in one.columns))
    rows = (
        [one.title, patient, *(row.get(name, "") for name in names)]
        for one in results
        for patient, row in one.by_patient.items()
    )
    return encode_csv([["model", "patient_id", *names], *rows])
