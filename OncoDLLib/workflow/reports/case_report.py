"""One patient's report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import write_new_files
from OncoDLLib.core.markup import Content, table, tag
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import readable_date
from OncoDLLib.core.plots import rgb
from OncoDLLib.core.volume import Volume
from OncoDLLib.dose.scorecard import TrialScores
from OncoDLLib.tasks.gtv.uptake import UPTAKE_HEADINGS, uptake_cells
from OncoDLLib.tasks.lung.function import SHARE_HEADINGS
from OncoDLLib.workflow.case_format import GRADES
from OncoDLLib.workflow.lung_function import LungCheck, kept_function, kept_result, map_png
from OncoDLLib.workflow.outcomes import image_case
from OncoDLLib.workflow.outcomes.case_forms import Result
from OncoDLLib.workflow.outcomes.forms import forms_begun
from OncoDLLib.workflow.picture import side_by_side_png, slices_png
from OncoDLLib.workflow.projection import Projection
from OncoDLLib.workflow.qa.comparison import COLUMNS, Comparison
from OncoDLLib.workflow.qa.plan_check import SCORE_HEADINGS, PlanCheck
from OncoDLLib.workflow.reports.page import html_page, paragraphs, picture, warnings
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.sign_off import changes_to

_VERDICT_CLASSES = {"per protocol": "good", "acceptable": "fair", "unacceptable": "bad", "not evaluated": "fair"}


@dataclass(frozen=True)
class Checks:
    """What has been checked beside the review, for the structures as they are now."""

    comparison: Comparison | None = None
    plan: PlanCheck | None = None
    scores: Sequence[TrialScores] = ()
    dose_notes: Sequence[str] = ()
    gamma_lines: Sequence[str] = ()
    pet: Volume | None = None  # in SUV, in the image's frame of reference
    lungs: Sequence[LungCheck] = ()


def write_case_report(review: Review, path: Path, checks: Checks | None = None) -> Path:
    if not (review.records or forms_begun(review)):
        raise OncoDLError("This image has no structures to report on. Contour it, or import some, first.")
    source, checks = review.image.source, checks or Checks()
    born = source.patient.birth_date and f"Born {readable_date(source.patient.birth_date)}"
    signed = review.sign_off
    parts = [
        tag("p", " | ".join(filter(None, [born, source.patient.sex and f"Sex {source.patient.sex}", source.summary]))),
        tag("p", str(signed), class_="good")
        if signed
        else tag("p", "Not signed: these contours are a draft.", class_="warning"),
        *_structures(review),
        *_uptake(review, checks.pet),
        *_lung_function(review, checks.lungs),
        *_predictions(review),
        *_contour_checks(review, checks.comparison),
        *_dose(checks),
        *_models(review),
        *_sign_off(review),
    ]
    write_new_files({path: html_page(str(source.patient) if source.series else source.summary, parts)})
    review.case.save(
        review.case.record,
        "report",
        file=str(path),
        predictions=[str(one) for form in forms_begun(review) for one in form.answers(review).results],
    )
    return path


def _structures(review: Review) -> Iterator[Element]:
    yield tag("h2", "Structures")
    if drawn := [review.structure(name) for name in review.names_kept if not review.masks[name].is_empty]:
        yield picture(slices_png(review.image.volume, drawn), "Slices with the contours that were not rejected")
    rows: list[list[Content]] = []
    for name, record in review.records.items():
        changes = changes_to(review, name)
        rows.append(
            [
                tag("span", tag("span", "■ ", style=f"color: {rgb(record.spec.colour)}"), name),
                f"{changes.volume_ml:.2f}",
                review.state_shown(name),
                *((f"{changes.dice:.3f}", f"{changes.added_path_mm:.0f}") if record.is_edited else ("unchanged", "")),
                f"{record.grade} {GRADES.get(record.grade, '')}",
                record.comment,
            ]
        )
    yield table(["Structure", "mL", "State", "Dice with the first", "Added path mm", "Grade", "Comment"], rows)


def _uptake(review: Review, pet: Volume | None) -> Iterator[Element]:
    names = [name for name in review.names_kept if review.records[name].spec.is_tumour]
    if pet and names:
        yield tag("h2", "Uptake")
        projection = picture(
            Projection(pet).png([(review.masks[name], review.records[name].spec.colour) for name in names]),
            "PET projections",
        )
        projection.set("style", "max-height: 75mm")
        yield projection
        yield table(["Lesion", *UPTAKE_HEADINGS], ([name, *uptake_cells(review.masks[name], pet)] for name in names))


def _lung_function(review: Review, checks: Sequence[LungCheck]) -> Iterator[Element]:
    if not (result := kept_result(review)):
        return
    yield tag("h2", "Synthetic lung perfusion")
    yield from warnings([result.model.main_limit, *result.model.flags])
    try:
        function, _ = kept_function(review)
    except OncoDLError as error:
        yield from warnings([str(error)])
        return
    yield table(SHARE_HEADINGS, function.shares)
    for check in (LungCheck(function.mapped.facts, map_png(function, review.image)), *checks):
        if check.png:
            yield (shown := picture(check.png, "Maps over a coronal and an axial slice"))
            shown.set("style", "max-height: 100mm")
        yield from paragraphs(check.lines)


def _predictions(review: Review) -> Iterator[Element]:
    for form in forms_begun(review):
        answers = form.answers(review)
        yield tag("h2", f"Predictions: {form.name}")
        yield from paragraphs([form.summary(answers.texts), *answers.notes, "Intervals are 95 %."])
        for result in answers.results:
            yield from _result(result)
    for kept in image_case.kept_results(review).values():
        yield tag("h2", (result := image_case.shown_result(review, kept)).title)
        yield from _result(result)
        if saliency := image_case.saliency_of(review, kept):
            strongest = Mask.of(saliency.grid, saliency.voxels > 5)
            png = side_by_side_png(review.image.volume, {"Saliency": saliency}, strongest, "Soft tissue")
            yield (shown := picture(png, "Where a change in the image would move the score most"))
            shown.set("style", "max-height: 90mm")


def _result(result: Result) -> Iterator[Element]:
    yield tag("h3", result.headline)
    yield from () if result.drawing is None else [result.drawing]
    yield tag("ul", *(tag("li", line) for line in (*result.lines, result.model) if line))


def _contour_checks(review: Review, comparison: Comparison | None) -> Iterator[Element]:
    yield tag("h2", "Contour checks")
    yield from warnings([*review.notes, *review.flags]) or paragraphs(["No flags, and the lint found nothing."])
    if comparison:
        yield tag("h3", comparison.title)
        yield table(
            ["Structure", *COLUMNS], ([name, *map(pair.cell, COLUMNS)] for name, pair in comparison.pairs.items())
        )
        yield from paragraphs([*comparison.verdict_lines, *comparison.notes])


def _dose(checks: Checks) -> Iterator[Element]:
    if not (plan := checks.plan):
        return
    yield tag("h2", "Dose")
    yield tag("p", f"{plan.dose.source.summary}, in {plan.contours.title}.")
    yield plan.plot((700, 300))
    yield table(*plan.table(["Dmin", "Dmean", "Dmax", "D0.03cc", "D2%", "D95%", "D98%"]))
    yield from warnings([*plan.notes, *checks.dose_notes])
    for result in checks.scores:
        yield tag("h3", f"{result.trial.name}: ", _verdict(result.verdict))
        yield table(SCORE_HEADINGS, ([*score.cells[:-1], _verdict(score.verdict)] for score in result.scores))
        yield tag("small", result.trial.source)
    yield from paragraphs(checks.gamma_lines)


def _verdict(verdict: str) -> Element:
    return tag("span", verdict, class_=_VERDICT_CLASSES[verdict])


def _models(review: Review) -> Iterator[Element]:
    by_model: dict[str, dict[str, list[str]]] = {}
    for name, record in review.records.items():
        if model := record.model:
            title = f"{model.title}, SHA-256 {model.checksum}{f', on {model.drawn_on}' * bool(model.drawn_on)}"
            by_model.setdefault(title, {}).setdefault(model.main_limit, []).append(name)
    if by_model:
        yield tag("h2", "Models and their limits")
    for title, limits in by_model.items():
        yield tag("p", title)
        yield tag("ul", *(tag("li", tag("b", f"{', '.join(names)}. "), limit) for limit, names in limits.items()))


def _sign_off(review: Review) -> Iterator[Element]:
    yield tag("h2", "Sign-off")
    current = review.sign_off
    for signed in review.case.record.sign_offs:
        if signed.image == review.image.fingerprint:
            void = "" if signed is current else " Superseded: it does not cover the contours above."
            yield tag("p", f"{signed} Account: {signed.account}.{void}")
    yield tag("p", tag("small", f"Input UIDs: {', '.join(current.input_uids) or 'none'}") if current else "Not signed.")
