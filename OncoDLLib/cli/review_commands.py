"""The review without a window. It works on the same saved cases as the app."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from OncoDLLib.cli import options
from OncoDLLib.core.errors import OncoDLError

if TYPE_CHECKING:
    from OncoDLLib.workflow.review import Review

commands = typer.Typer()

# Each action's words, and what it does.
_ACTIONS = {
    "contour": ("PROTOCOL", "run the model"),
    "perfusion": ("PHASES...", "map it from a 4DCT, or from an inhale and an exhale CT"),
    "percentile": ("NUMBER", "contour the lung whose synthetic perfusion is above it"),
    "import": ("RTSTRUCT", "take in a set's structures"),
    "accept": ("NAME...", "or, with the name all, each that can be"),
    "reject": ("NAME...", ""),
    "new": ("NAME", "an empty structure"),
    "rename": ("NAME NEW_NAME", ""),
    "delete": ("NAME", ""),
    "load": ("NAME MASK_FILE", "replace its voxels"),
    "revert": ("NAME", "to the first contour"),
    "fill": ("NAME", "between its slices"),
    "grow": ("NAME MM", ""),
    "shrink": ("NAME MM", ""),
    "add": ("NAME OTHER", ""),
    "subtract": ("NAME OTHER", ""),
    "intersect": ("NAME OTHER", ""),
    "grade": ("NAME 1-5", ""),
    "comment": ("NAME TEXT", ""),
    "mark": ("NAME KIND", "a lesion, as GTVp, GTVn or physiological"),
    "enter": ("NAME=VALUE...", "clinical values, such as site=tonsil n=N2b"),
    "predict": ("MODEL", "from the images, with a model that this site has trained"),
    "sign": ("REVIEWER", ""),
    "history": ("", "the audit trail, as lines of JSON"),
}
_ACTIONS_HELP = "\b\nActions:\n" + "\n".join(
    f"  {f'{name} {words}':28}{what}" for name, (words, what) in _ACTIONS.items()
)


@commands.command()
def worklist(
    remove: Annotated[str | None, typer.Option(metavar="PATIENT_ID", help="Take a patient off the list.")] = None,
) -> None:
    """List the patients who have been opened, batched or received, and how far each review is."""
    from OncoDLLib.core.markup import text_table
    from OncoDLLib.workflow.worklist import Worklist

    entries = Worklist().entries()
    if remove is not None and remove not in {entry.patient.id for entry in entries}:
        raise OncoDLError(f"No patient with the ID {remove!r} is on the worklist.")
    for entry in (entry for entry in entries if entry.patient.id == remove):
        entry.remove()
    rows = [
        [str(one.patient), one.stage, one.summary, str(Path(one.listing.paths[0]).parent)]
        for one in entries
        if one.patient.id != remove
    ]
    print(text_table(["Patient", "State", "Image", "Folder"], rows) if rows else "The worklist is empty.")


@commands.command(epilog=_ACTIONS_HELP)
def review(
    path: options.ImagePath,
    words: Annotated[list[str] | None, typer.Argument(metavar="[ACTION ...]", help="Without one, only list.")] = None,
    series: options.SeriesOption = None,
    modality: options.ModalityOption = None,
    seed: options.SeedOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Show, change or sign a patient's saved review."""
    from OncoDLLib.core.markup import text_table
    from OncoDLLib.workflow.images import find_sources
    from OncoDLLib.workflow.outcomes import image_case
    from OncoDLLib.workflow.outcomes.forms import forms_begun
    from OncoDLLib.workflow.planning import open_for_contouring
    from OncoDLLib.workflow.review import Review
    from OncoDLLib.workflow.settings import site_bundle

    action, *given = words or [""]
    if action and action not in _ACTIONS:
        raise OncoDLError(f"There is no action {action!r}. Choose from: {', '.join(_ACTIONS)}.")
    wanted = _ACTIONS[action][0] if action else ""
    if len(given) != len(wanted.split()) and not (given and wanted.endswith("...")):
        raise OncoDLError(f"Write it as: {action} {wanted}")
    protocol = given[0] if action == "contour" else "lungs" if action == "perfusion" else "hippocampus"
    bundle = site_bundle("", given[0]) if action == "predict" else None
    protocol = "gtv" if bundle and "PT" in bundle.card.inputs else protocol
    image, fusion = open_for_contouring(sources := find_sources(path), protocol, series=series, modality=modality)
    with Review(image) as opened:
        if action == "history":
            print(*(event.model_dump_json() for event in opened.case.history()), sep="\n")
            return
        if action == "contour":
            from OncoDLLib.cli.contouring import run_model
            from OncoDLLib.workflow.lesions import take_proposal

            if (
                at_stake := [name for name in opened.records if name == "GTVp"]
                if seed
                else opened.work_replaced_by(protocol)
            ):
                raise OncoDLError(
                    f"That would replace the work on {', '.join(at_stake)}. Do it in the app, which asks."
                )
            take_proposal(opened, run_model(image, fusion, protocol, seed, model=model, device=device))
        elif action == "perfusion":
            from OncoDLLib.cli.perfusion import map_case

            map_case(opened, list(map(Path, given)), model, device)
        elif bundle:
            from OncoDLLib.workflow.outcomes.image_scoring import score_images

            if fusion and (entered := opened.suv_values(fusion.overlay.source)):
                fusion = replace(fusion, overlay=fusion.overlay.source.load(entered))
            image_case.Question.of(opened, fusion, bundle).answered(score_images, device=device).keep(opened)
        elif action:
            _act(opened, action, *given)
        if action in ("contour", "import", "perfusion"):
            opened.enlist(sources)
        rows = (
            [name, f"{opened.masks[name].volume_ml:.2f}", opened.state_shown(name), record.grade, record.comment]
            for name, record in opened.records.items()
        )
        print(image.source, text_table(["Structure", "mL", "State", "Grade", "Comment"], rows), sep="\n")
        print(
            *(f"Warning: {flag}" for flag in (*opened.notes, *opened.flags)), opened.sign_off or "Not signed.", sep="\n"
        )
        for form in forms_begun(opened):
            answers = form.answers(opened)
            print(form.summary(answers.texts), *answers.notes, *answers.results, sep="\n")
        for kept in image_case.kept_results(opened).values():
            print(image_case.shown_result(opened, kept))


@commands.command()
def report(
    path: options.ImagePath,
    out: Annotated[Path, typer.Option("--out", metavar="FILE.html", help="The page to write.")],
    dose: Annotated[Path | None, typer.Option(metavar="RTDOSE", help="By default, the only one in PATH.")] = None,
    compare_with: Annotated[Path | None, typer.Option(metavar="RTSTRUCT", help="A reference set.")] = None,
    prescription: options.PrescriptionOption = None,
    limits: options.LimitsOption = "hippocampal-avoidance",
    series: options.SeriesOption = None,
    modality: options.ModalityOption = None,
) -> None:
    """Write a patient's saved review as one printable page, with contour QA and the dose."""
    from OncoDLLib.dose.scorecard import Scorecard
    from OncoDLLib.workflow import lung_function
    from OncoDLLib.workflow.case_alignments import alignment_of
    from OncoDLLib.workflow.fusion import Fusion
    from OncoDLLib.workflow.images import find_sources
    from OncoDLLib.workflow.planning import open_for_contouring
    from OncoDLLib.workflow.qa.comparison import compare
    from OncoDLLib.workflow.qa.contour_sets import ContourSet
    from OncoDLLib.workflow.qa.plan_check import PlanCheck, open_dose, parse_prescription
    from OncoDLLib.workflow.reports.case_report import Checks, write_case_report
    from OncoDLLib.workflow.review import Review

    image, _ = open_for_contouring(sources := find_sources(path), series=series, modality=modality)
    frame_uid, stated = (
        image.source.series and image.source.series.frame_uid,
        prescription and parse_prescription(prescription),
    )
    doses = [one for one in sources if one.series and one.series.is_dose and one.series.frame_uid == frame_uid]
    planned = open_dose(dose) if dose else doses[0].load() if len(doses) == 1 else None
    with Review(image) as opened:
        ours = ContourSet.of_review(opened)
        plan = PlanCheck.of(ours, planned) if planned and ours.shapes else None
        scores, why_not = plan.scores_or_reason(Scorecard.named(limits), stated or None) if plan else ([], [])
        comparison = compare(ContourSet.open(compare_with), ours) if compare_with else None
        pets = [one for one in sources if one.series and one.modality == "PT" and one.series.frame_uid == frame_uid]
        scan = pets[0].load(opened.suv_values(pets[0])) if len(pets) == 1 else None
        pet = scan.volume if scan and scan.suv else None
        lung_checks = []
        if lung_function.kept_result(opened) and lung_function.has_lungs(opened):
            function, _ = lung_function.kept_function(opened)
            lung_checks = [lung_function.dose_check(function, image, planned)] if planned else []
            for spect in (one for one in sources if one.modality == "NM"):
                if (alignment := alignment_of(opened, measured := spect.load())) and alignment.approved:
                    lung_checks.append(lung_function.spect_check(function, image, Fusion(measured, alignment)))
        page = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
        checks = Checks(comparison, plan, scores, why_not, pet=pet, lungs=lung_checks)
        print(
            f"Wrote {write_case_report(opened, page, checks)}",
            *why_not,
            sep="\n",
        )
    if len(doses) > 1 and not dose:
        print(f"There are {len(doses)} doses, so none is in the report. Choose one with --dose.")


def _act(review: Review, action: str, name: str, *rest: str) -> None:
    from OncoDLLib.dicom.rtstruct.reader import read_structure_set
    from OncoDLLib.workflow import editing, lung_function
    from OncoDLLib.workflow.lesions import mark
    from OncoDLLib.workflow.mask_folder import read_mask_file
    from OncoDLLib.workflow.outcomes.forms import FORMS, forms_begun
    from OncoDLLib.workflow.sign_off import sign
    from OncoDLLib.workflow.transfer import take_in

    match action:
        case "accept" if name.lower() == "all":
            for reason in review.accept_all():
                print(f"Not accepted: {reason}")
        case "accept" | "reject" | "rename" | "delete":
            getattr(review, action)(name, *rest)
        case "import":
            take_in(review, structure_set := read_structure_set(Path(name)), structure_set.rois)
        case "new":
            review.add(name)
        case "load":
            review.edit(name, read_mask_file(Path(rest[0]), review.image))
        case "revert":
            editing.revert(review, name)
        case "fill":
            editing.fill_between(review, name)
        case "grow" | "shrink":
            margin_mm = _number(rest[0].lower().removesuffix("mm"), "a number of millimetres")
            editing.apply_margin(review, name, margin_mm if action == "grow" else -margin_mm)
        case "grade" | "comment":
            review.annotate(name, **{action: rest[0]})
        case "mark":
            mark(review, name, rest[0])
        case "enter":
            texts = {key.strip().lower(): text for key, _, text in (one.partition("=") for one in (name, *rest))}
            forms = [*forms_begun(review), *FORMS.values()]  # age and sex alone go to the one that is begun
            max(forms, key=lambda form: len(texts.keys() & set(form.shown))).enter(review, texts)
        case "percentile":
            proposal = lung_function.well_perfused(*lung_function.kept_function(review), _number(name, "a percentile"))
            lung_function.take_well_perfused(review, proposal)
        case "sign":
            sign(review, name)
        case _:
            editing.combine(review, name, action, rest[0])


def _number(text: str, what: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError as error:
        raise OncoDLError(f"{text!r} is not {what}.") from error
