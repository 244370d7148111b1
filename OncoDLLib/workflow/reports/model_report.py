"""A model's evaluation as one page. It names no patient, so it can travel with the model."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from OncoDLLib.core.markup import table, tag
from OncoDLLib.core.plots import BLUE, GREEN, RED, Trace, forest, plot
from OncoDLLib.core.statistics import kaplan_meier, log_rank_p
from OncoDLLib.models.bundle import ModelCard
from OncoDLLib.models.recipe import OUTCOME_TASKS
from OncoDLLib.training.clinical_cohort import DAYS_A_YEAR
from OncoDLLib.training.evaluation import LEAST_FOR_AN_INTERVAL, Figure, Results
from OncoDLLib.training.validation import validation_plots
from OncoDLLib.workflow.reports.page import html_page, paragraphs, warnings

_MOST_CURVES, _SIZE = 4, (340, 300)


def model_report(card: ModelCard, data: str, results: Sequence[Results]) -> bytes:
    own, *others = (one for one in results if one.answers)
    parts = [
        tag("p", f"SHA-256 {card.checksum[:12]}. Trained on: {card.training_data}"),
        tag("h2", f"Results on {data}"),
        tag(
            "p",
            own.summary,
            class_="good" if own.beats_chance else "warning",
        ),
        table(["Metric", "Value (95 % bootstrap interval)"], ([name, f"{one:}"] for name, one in own.figures.items())),
        *warnings(f"Refused {own.refusals.count(one)} times: {one}" for one in dict.fromkeys(own.refusals)),
        *(_outcome_plots(own, others) if own.task in OUTCOME_TASKS else _by_patient(own)),
        *_comparisons(own, others),
        *_groups(own),
        tag("h2", "Limits"),
        *paragraphs([card.preprocessing, *card.limits]),
    ]
    return html_page(f"Evaluation of {card.title}", parts)


def _outcome_plots(own: Results, others: Sequence[Results]) -> Iterator[Element]:
    shown = {one.title: one.validation for one in [own, *others][:_MOST_CURVES] if one.validation.is_measurable}
    if shown:
        yield tag("h2", "Discrimination and calibration")
        yield tag("p", *validation_plots(shown, _SIZE).values())
    if own.task != "pfs":
        return
    columns = own.columns
    days, has_event, is_high = (
        columns["days"],
        columns["happened"] > 0.5,
        columns["predicted"] > np.median(columns["predicted"]),
    )
    if is_high.any() and has_event.any():
        traces = []
        for name, chosen, colour in (("Lower risk", ~is_high, GREEN), ("Higher risk", is_high, RED)):
            times = np.r_[0, np.unique(days[chosen])]
            percent = 100 * kaplan_meier(days[chosen], has_event[chosen], times)
            traces.append(
                Trace(f"{name}, {chosen.sum()}", times.repeat(2)[1:] / DAYS_A_YEAR, percent.repeat(2)[:-1], colour)
            )
        yield tag("h2", "Kaplan-Meier, split at the median risk")
        ranges = {"x_range": (0, days.max() / DAYS_A_YEAR), "y_range": (0, 100)}
        yield plot(traces, "Years", "Free of progression (%)", **ranges, size=(520, 280))
        yield tag("p", f"Log-rank p = {log_rank_p(days, has_event, is_high):.2g}.")


def _by_patient(own: Results) -> Iterator[Element]:
    values = np.sort(own.columns[own.main_metric])
    trace = Trace("", np.arange(1, len(values) + 1), values, BLUE, "dots")
    ranges = {"x_range": (0, len(values) + 1), "y_range": (min(values[0], 0), 1)}
    yield plot([trace], "Patients, the worst first", own.main_metric, **ranges, size=(520, 240))


def _comparisons(own: Results, others: Sequence[Results]) -> Iterator[Element]:
    if not others:
        return
    yield tag("h2", "Other models on the same patients")
    yield _forest(own, {one.title: one.figures[own.main_metric] for one in (own, *others)})
    rows = []
    for other in others:
        gain, p, count = own.against(other)
        rows.append([other.title, str(count), f"{gain:+}", f"{p:.2g}" if np.isfinite(p) else "too few"])
    yield table(["Against", "Patients", f"Gain in {own.main_metric}", "Paired bootstrap p"], rows)
    yield tag("p", tag("small", "The p values are not corrected for their number."))


def _groups(own: Results) -> Iterator[Element]:
    figures = {}
    for kind, name in sorted({pair for answer in own.answers for pair in answer.groups.items()}):
        part = own.among(lambda answer, kind=kind, name=name: answer.groups.get(kind) == name)  # type: ignore[misc]
        if LEAST_FOR_AN_INTERVAL <= (count := len(part.by_patient)) < len(own.by_patient):
            figures[f"{kind} {name}, {count} patients"] = part.figure(own.main_metric)
    if figures:
        yield tag("h2", "By group")
        yield _forest(own, {"All": own.figures[own.main_metric]} | figures)


def _forest(own: Results, figures: dict[str, Figure]) -> Element:
    rows = {name: (*one, f"{one:}") for name, one in figures.items()}
    return forest(rows, own.main_metric, 0.5 if own.task in OUTCOME_TASKS else 0)
