"""The commands that check contours and plans."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from OncoDLLib.cli import options
from OncoDLLib.core.errors import OncoDLError

if TYPE_CHECKING:
    from OncoDLLib.dicom.series import Series

commands = typer.Typer()

_SET_HELP = "An RTSTRUCT, a mask file, or a folder of either."
_DOSE_HELP = "An RTDOSE, or an image file in Gy."
_Structures = Annotated[Path, typer.Argument(metavar="RTSTRUCT", help=_SET_HELP)]
_Dose = Annotated[Path, typer.Argument(metavar="RTDOSE", help=_DOSE_HELP)]
_Images = Annotated[Path | None, typer.Option(metavar="PATH", help="The DICOM images, if they are not beside the set.")]


@commands.command()
def compare(
    reference: Annotated[Path, typer.Argument(metavar="A", help=f"The reference. {_SET_HELP}")],
    test: Annotated[Path | None, typer.Argument(metavar="[B]", help="Without it, the model's contours.")] = None,
    images: _Images = None,
    series: options.SeriesOption = None,
    tolerance: Annotated[float, typer.Option(min=0, metavar="MM", help="Of the surface Dice.")] = 2.0,
    protocol: options.ProtocolOption = "whole-brain",
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Measure the agreement of two structure sets, or of one with the model."""
    from OncoDLLib.core.markup import text_table
    from OncoDLLib.workflow.images import open_image
    from OncoDLLib.workflow.qa import comparison
    from OncoDLLib.workflow.qa.contour_sets import ContourSet

    first = ContourSet.open(reference, _series(images, series))
    if test:
        second = ContourSet.open(test)
    elif first.images or images:
        from OncoDLLib.workflow.contouring import contour

        image = open_image(images or reference, series=series)
        second = ContourSet.of_proposal(image, contour(image.volume, protocol, model=model, device=device))
    else:
        raise OncoDLError("The model needs the images. Add --images PATH, or give a second set to compare with.")
    result = comparison.compare(first, second, tolerance)
    rows = (
        [name, *map(pair.cell, comparison.COLUMNS), ", ".join(f"{mm:.1f}" for mm in pair.agreement.worst_point_mm)]
        for name, pair in result.pairs.items()
    )
    listing = text_table(["Structure", *comparison.COLUMNS, "Worst point, LPS mm"], rows)
    _print(as_json, result.as_json(), result.title, listing, *result.verdict_lines, *result.notes)


@commands.command()
def lint(structures: _Structures, images: _Images = None, series: options.SeriesOption = None) -> None:
    """Look for skipped slices, stray islands, one-voxel contours, swapped sides and a wrong avoidance margin."""
    from OncoDLLib.workflow.qa.comparison import lint_set
    from OncoDLLib.workflow.qa.contour_sets import ContourSet

    contours = ContourSet.open(structures, _series(images, series))
    faults = lint_set(contours)
    for fault in faults:
        print(fault.text + (" At LPS {:.1f}, {:.1f}, {:.1f} mm.".format(*fault.point_mm) if fault.point_mm else ""))
    if contours.patient and not contours.images:
        print("Its images are not here, so slices are counted along the contours, and a voxel is about a millimetre.")
    print(f"{len(faults) or 'No'} finding(s) in {len(contours.shapes)} structures.")


@commands.command()
def qa(
    path: options.CohortPath,
    out: options.OutFolder,
    reference: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Each patient's reference RTSTRUCT.")] = None,
    protocol: options.ProtocolOption = "hippocampus",
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Compare every structure set of a cohort with the model and with a reference: a table, plots and an ROC."""
    from OncoDLLib.cli.cohort_commands import checked_model, run_with_progress
    from OncoDLLib.workflow.images import dicom_folder
    from OncoDLLib.workflow.qa.cohort_qa import PAGE_NAME, TABLE_NAME, QaJob, summarise

    def write_summary(files: list[Path]) -> None:
        print(*summarise(files, out), f"Wrote {out / TABLE_NAME} and {out / PAGE_NAME}", sep="\n")

    job = QaJob.of(protocol, checked_model(protocol, model), device, reference)
    run_with_progress(dicom_folder(path) or path, out, job, workers, scheduler, write_summary)


@commands.command()
def dvh(
    structures: _Structures,
    dose: _Dose,
    metric: Annotated[list[str] | None, typer.Option(help="Also report this, such as D0.1cc or V20Gy.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Write the curves as a plot.")] = None,
    curves: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the curves as a table.")] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Give each structure's volume and dose statistics."""
    from xml.etree.ElementTree import tostring

    from OncoDLLib.core.files import write_new_files
    from OncoDLLib.core.markup import text_table
    from OncoDLLib.core.tables import encode_csv
    from OncoDLLib.workflow.qa.contour_sets import ContourSet
    from OncoDLLib.workflow.qa.plan_check import PlanCheck, open_dose

    check = PlanCheck.of(ContourSet.open(structures), open_dose(dose))
    summary = check.summary(metric or [])
    files = {plot: tostring(check.plot((800, 450)), "utf-8")} if plot else {}
    write_new_files(files | ({curves: encode_csv(check.curves())} if curves else {}))
    listing = text_table(*check.table(["Dmin", "Dmean", "Dmax", "D95%", "D5%", "D0.03cc", *(metric or [])]))
    _print(as_json, summary, listing, *check.notes)


@commands.command()
def scorecard(
    structures: _Structures,
    dose: _Dose,
    prescription: options.PrescriptionOption = None,
    limits: options.LimitsOption = "hippocampal-avoidance",
    use: Annotated[list[str] | None, typer.Option(metavar="PTV_3000=NAME", help="Which structure is meant.")] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Check a plan against the limits of RTOG 0933 and NRG-CC001."""
    from OncoDLLib.core.markup import text_table
    from OncoDLLib.dose.scorecard import Scorecard
    from OncoDLLib.workflow.qa.contour_sets import ContourSet
    from OncoDLLib.workflow.qa.plan_check import SCORE_HEADINGS, PlanCheck, open_dose, parse_prescription

    card, stated = Scorecard.named(limits), parse_prescription(prescription) if prescription else None
    check = PlanCheck.of(ContourSet.open(structures), open_dose(dose), [])
    results = check.scores(card, stated, dict(one.partition("=")[::2] for one in use or []))
    as_data = {
        result.trial.name: {
            "verdict": result.verdict,
            "limits": [
                one.limit.model_dump() | {"value": one.value, "unit": one.unit, "verdict": one.verdict}
                for one in result.scores
            ],
        }
        for result in results
    }
    blocks = [
        f"{result.trial.name}: {result.verdict}\n"
        f"{text_table(SCORE_HEADINGS, (score.cells for score in result.scores))}\n{result.trial.source}\n"
        for result in results
    ]
    _print(as_json, as_data, *blocks, *check.dose.notes)


@commands.command()
def gamma(
    reference: Annotated[Path, typer.Argument(metavar="A", help=f"The reference. {_DOSE_HELP}")],
    evaluated: Annotated[Path, typer.Argument(metavar="B")],
    percent: Annotated[float, typer.Option(help="The dose criterion.")] = 3,
    mm: Annotated[float, typer.Option(help="The distance criterion.")] = 3,
    cutoff: Annotated[float, typer.Option(help="Leave out doses under this percentage of A's maximum.")] = 10,
    below: Annotated[float | None, typer.Option(metavar="GY", help="Leave out doses from this up.")] = None,
    local: Annotated[bool, typer.Option("--local", help="The percentage is of each point's dose.")] = False,
    structures: Annotated[Path | None, typer.Option(metavar="RTSTRUCT", help=_SET_HELP)] = None,
    within: Annotated[str | None, typer.Option(metavar="NAME", help="Only inside this structure.")] = None,
    map_file: Annotated[Path | None, typer.Option("--map", metavar="FILE.nii.gz", help="Write the gamma map.")] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Compare two doses: gamma, and their correlation."""
    from OncoDLLib.core.files import write_new_files
    from OncoDLLib.core.image_files import encode_nifti
    from OncoDLLib.core.regular_view import RegularView
    from OncoDLLib.dose.gamma import Criteria
    from OncoDLLib.workflow.qa.contour_sets import ContourSet
    from OncoDLLib.workflow.qa.plan_check import compare_plans, gamma_lines, open_dose

    if bool(structures) != bool(within):
        raise OncoDLError("Give --structures and --within together.")
    if map_file and not map_file.name.lower().endswith(".nii.gz"):
        raise OncoDLError("The map is a NIfTI file. End its name with .nii.gz.")
    criteria, contours = (
        Criteria(percent, mm, cutoff, local, below or math.inf),
        ContourSet.open(structures) if structures else None,
    )
    result = compare_plans(open_dose(reference), open_dose(evaluated), criteria, contours, within)
    if map_file:
        write_new_files({map_file: encode_nifti(RegularView(result.gamma.grid).image(result.gamma))})
    keys = ("pass_percent", "mean_gamma", "points", "uncovered_points", "spearman", "pearson")
    as_data = {key: None if math.isnan(value := getattr(result, key)) else value for key in keys}
    _print(as_json, as_data | {"criteria": str(criteria)}, *gamma_lines(result))


def _series(images: Path | None, series: str | None) -> Series | None:
    from OncoDLLib.workflow.images import choose_source

    return choose_source(images, series=series).series if images else None


def _print(as_json: bool, data: object, *lines: str) -> None:
    print(json.dumps(data, indent=1) if as_json else "\n".join(lines))
