"""The commands that work on many patients."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from OncoDLLib.cli import options
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.progress import Progress

if TYPE_CHECKING:
    from OncoDLLib.workflow.cohort_jobs import PatientJob

commands = typer.Typer()


@commands.command()
def index(
    path: options.CohortPath,
    database: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, in the data folder.")] = None,
    sort_into: Annotated[Path | None, typer.Option(metavar="DIR", help="Copy into patient/study/series.")] = None,
) -> None:
    """Index a folder's patients, studies, series and references in SQLite. A rescan reads only what changed."""
    from OncoDLLib.core.files import data_folder
    from OncoDLLib.dicom.index import Index
    from OncoDLLib.dicom.scan import DAMAGED
    from OncoDLLib.workflow.roi_names import RoiNames

    database = database or data_folder() / "index.sqlite"
    with closing(Index(database)) as found, progress_bar() as progress:
        changes = found.update(path, progress, apart_from=sort_into, processes=min(os.cpu_count() or 1, 8))
        rows, roi_names = found.files(path), found.roi_names(path)
        if sort_into:
            from OncoDLLib.workflow import cohort

            print(f"Copied {cohort.sort_into(rows, sort_into, progress)} files into {sort_into}")
    patients, studies, series = (
        len({row[key] for row in rows if not row["problem"]}) for key in ("patient_id", "study_uid", "series_uid")
    )
    print(f"{patients} patients, {studies} studies and {series} series, indexed in {database}")
    print(f"Files: {changes.read} read, {changes.unchanged} unchanged, {changes.removed} gone")
    for row in rows:
        if row["problem"] == DAMAGED:
            print(f"Problem: {row['path']} is {DAMAGED}.")
    names = RoiNames.of_this_site()
    if unmatched := [name for name in roi_names if not names.match(name)]:
        print(f"ROI names with no TG-263 match: {', '.join(unmatched)}")


@commands.command()
def convert(
    path: options.CohortPath,
    out: options.OutFolder,
    series: options.SeriesOption = None,
    tg263: Annotated[bool, typer.Option("--tg263", help="Name masks by TG-263 where the names table matches.")] = False,
    fill_gaps: Annotated[bool, typer.Option("--fill-gaps", help="Interpolate missing slices, and contours.")] = False,
    suv: options.SuvOption = None,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Write each series as NIfTI in HU, SUV or Gy, with a mask for each structure drawn on it."""
    from OncoDLLib.dicom.index import has_several_patients
    from OncoDLLib.workflow.convert import ConvertOptions, convert_contents
    from OncoDLLib.workflow.images import contents_meant_by, dicom_folder
    from OncoDLLib.workflow.roi_names import RoiNames

    how = ConvertOptions(series, fill_gaps, RoiNames.of_this_site() if tg263 else None, options.suv_values(suv))
    if (folder := dicom_folder(path)) and (scheduler or has_several_patients(folder)):
        if suv:
            raise OncoDLError("--suv gives one patient's values, so it cannot be used on a cohort.")
        run_with_progress(folder, out, how, workers, scheduler)
        return
    failures = []
    for result in convert_contents(contents_meant_by(folder or path), out, how):
        if isinstance(result, OncoDLError):
            failures.append(str(result))
        else:
            print(result)
    if failures:
        raise OncoDLError("\n".join(failures))


@commands.command()
def batch(
    path: options.CohortPath,
    out: options.OutFolder,
    protocol: options.ProtocolOption = "hippocampus",
    series: options.SeriesOption = None,
    modality: options.ModalityOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Contour every patient. Each gets an unreviewed RTSTRUCT, and waits ready in the app."""
    from OncoDLLib.workflow.cohort_jobs import ContourOptions
    from OncoDLLib.workflow.images import dicom_folder
    from OncoDLLib.workflow.settings import Settings

    model = checked_model(protocol, model)
    how = ContourOptions(protocol, series, modality, model, device, Settings.of_this_site().keyholes)
    run_with_progress(dicom_folder(path) or path, out, how, workers, scheduler)


def checked_model(protocol: str, model: str | None) -> str | None:
    """A wrong name is refused once, and not for each patient."""
    from OncoDLLib.models.bundle import Bundle
    from OncoDLLib.workflow.protocol import Protocol

    Protocol.named(protocol)
    return str(Bundle.open(model).folder.resolve()) if model else None


def run_with_progress(
    folder: Path,
    out: Path,
    how: PatientJob,
    workers: int | None,
    scheduler: str | None,
    summarise: Callable[[list[Path]], None] | None = None,
) -> None:
    from OncoDLLib.workflow.cohort import FAILURES_NAME, NOTES_NAME, run_cohort

    with progress_bar() as progress:
        result = run_cohort(folder, out, how, workers=workers, scheduler=scheduler, progress=progress)
    print(f"Patients: {result.done} done, {result.done_before} done before, {result.failed} failed")
    print(f"Notes and flags: {out / NOTES_NAME}")
    if summarise and result.files:
        summarise(result.files)
    if result.failed:
        raise OncoDLError(f"{result.failed} patient(s) failed. The causes are in {out / FAILURES_NAME}.")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda fraction, step: bar.update(task, completed=fraction, description=step)
