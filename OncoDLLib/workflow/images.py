"""From a path to an image: what it offers, which one is meant, and loading it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from OncoDLLib.contours.gaps import missing_after
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import image_suffix, read_image_file
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.archives import unpack
from OncoDLLib.dicom.headers import code
from OncoDLLib.dicom.phases import average_of, four_d_scans
from OncoDLLib.dicom.plan import PlanFile, plan_uids_of
from OncoDLLib.dicom.registration import RegistrationFile
from OncoDLLib.dicom.scan import DAMAGED, Contents, StructureSetFile, files_under, scan_files
from OncoDLLib.dicom.series import Series
from OncoDLLib.dicom.suv import MissingValueError, NotSuvError, SuvScaling, suv_scaling

FILE_MODALITIES = ("CT", "MR", "PT")


@dataclass(frozen=True, eq=False)
class Source:
    """An image that could be opened: a DICOM series, the average of a 4DCT, or a file read as one modality."""

    key: str
    patient: Patient
    summary: str
    modality: str
    paths: Sequence[Path]
    series: Series | None = None
    structure_sets: Sequence[StructureSetFile] = ()
    registrations: Sequence[RegistrationFile] = ()
    phases: Sequence[Series] = ()
    notes: Sequence[str] = ()
    plans: Sequence[PlanFile] = ()  # those that a dose refers to

    def load(self, suv_values: dict[str, str] | None = None) -> Image:
        """A PET comes as SUV where it can, with suv_values in place of what its files lack."""
        if self.phases:
            return Image(self, average_of(list(self.phases)))
        if self.series is None:
            return Image(self, read_image_file(self.paths[0], self.modality))
        volume = self.series.load()
        if self.modality != "PT":
            return Image(self, volume)
        try:
            scaling = suv_scaling(self.series, suv_values)
        except (MissingValueError, NotSuvError) as problem:
            return Image(self, volume, suv_problem=problem)
        return Image(
            self, replace(volume, voxels=volume.voxels * scaling.factors.astype(np.float32)[:, None, None]), scaling
        )

    @property
    def all_paths(self) -> list[Path]:
        """Its own files, and those of the objects that go with it."""
        others: list[StructureSetFile | RegistrationFile | PlanFile] = [
            *self.structure_sets,
            *self.registrations,
            *self.plans,
        ]
        return [*self.paths, *(found.path for found in others)]

    def __str__(self) -> str:
        return self.summary if self.patient == Patient() else f"{self.patient}: {self.summary}"


@dataclass(frozen=True, eq=False)
class Image:
    source: Source
    volume: Volume
    suv: SuvScaling | None = None
    suv_problem: MissingValueError | NotSuvError | None = None

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any slice, position or voxel, so saved contours only ever show on their own image."""
        grid, series = self.volume.grid, self.source.series
        uids = [one.uid for one in series.slices] if series else []
        digest = hashlib.sha256("\\".join([self.volume.modality, *uids]).encode())
        for micrometres in (grid.origins_mm * 1000, grid.steps_mm * 1000):
            digest.update(np.rint(micrometres).astype("<i8").tobytes())
        # A PET's voxels change with the weight that is entered, and it is still the same image.
        for plane in [] if series and series.modality == "PT" else self.volume.voxels:
            digest.update(plane.astype("<f4").tobytes())
        return digest.hexdigest()

    def fingerprinted(self) -> Image:
        """Itself, with the fingerprint computed now: for a thread, so that the window need not."""
        assert self.fingerprint
        return self

    @property
    def unit(self) -> str:
        series = self.source.series
        if self.suv:
            return "SUV"
        if series and series.is_dose:
            return "Gy" if code(series.header, "DoseUnits").upper() == "GY" else "relative dose"
        return "HU" if self.volume.modality == "CT" else code(series.header, "Units") if series else ""

    @property
    def notes(self) -> list[str]:
        series = self.source.series
        is_effective = series and code(series.header, "DoseType") == "EFFECTIVE"
        return [
            *self.source.notes,
            *geometry_notes(self.volume.grid),
            *(["This dose is biologically effective, not physical."] if is_effective else []),
        ]


def geometry_notes(grid: Grid) -> list[str]:
    notes, gaps_mm, missing = [], np.diff(grid.levels_mm), missing_after(grid)
    if missing.any():
        after = ", ".join(map(str, np.flatnonzero(missing)[:8] + 1))
        notes.append(
            f"{missing.sum()} slice(s) are missing, after slice {after}; the widest gap is {gaps_mm.max():.3g} mm."
        )
    elif gaps_mm.max() > 1.05 * gaps_mm.min():
        notes.append(f"Slices are uneven: they are {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm apart.")
    step = grid.mean_steps_mm[0]
    if (degrees := np.degrees(np.arccos(min(step @ grid.normal / np.linalg.norm(step), 1)))) > 0.1:
        notes.append(f"The gantry is tilted by {degrees:.1f} degrees.")
    return notes


def dicom_folder(path: Path) -> Path | None:
    """The folder that a folder, a zip or a DICOMDIR stands for; None for any other file."""
    if not path.exists():
        raise OncoDLError(f"{path} does not exist.")
    if path.is_dir():
        return path
    if path.suffix.lower() == ".zip":
        return unpack(path)
    return path.parent if path.name.upper().startswith("DICOMDIR") else None


def contents_meant_by(path: Path, progress: Progress = no_progress) -> Contents:
    """The DICOM objects in a folder, zip or DICOMDIR. A file stands for its series, or those it is drawn on."""
    if folder := dicom_folder(path):
        return scan_files(files_under(folder), progress)
    path = path.resolve()
    contents = scan_files(sorted(path.parent.iterdir()), progress)
    sets = {series: contents.structure_sets_for(series) for series in contents.series}
    series = [one for one in contents.series if path in (*one.paths, *(found.path for found in sets[one]))]
    pointed_at = [found for found in contents.structure_sets if found.path == path]
    return Contents(
        series,
        pointed_at or list(dict.fromkeys(found for one in series for found in sets[one])),
        [found for found in contents.registrations if series or found.path == path],
        {
            reason: paths
            for reason, paths in contents.passed_over.items()
            if path in paths or (series and reason == DAMAGED)
        },
        contents.plans,
    )


def find_sources(path: Path, progress: Progress = no_progress) -> list[Source]:
    """Every image that the path could mean. An image file does not say its modality, so is offered as each."""
    path = path.resolve()
    if path.is_file() and image_suffix(path):
        return [Source(kind, Patient(), f"{path.name} as {kind}", kind, [path]) for kind in FILE_MODALITIES]
    contents = contents_meant_by(path, progress)
    if not (sources := sources_in(contents)):
        listed = contents.passed_over_counts
        raise OncoDLError(
            f"{path} holds no 3D image{f' (files passed over: {listed})' * bool(listed)}. "
            "Open a DICOM folder or zip, or a NIfTI, NRRD or MHA file."
        )
    return sources


def sources_in(contents: Contents) -> list[Source]:
    order = list(contents.series)
    averages = []
    for phases in four_d_scans(contents.series):
        for place, phase in zip(sorted(map(order.index, phases)), phases, strict=True):
            order[place] = phase
        first, paths = phases[0], [path for phase in phases for path in phase.paths]
        summary = f"CT average of {len(phases)} phases, {len(first.slices)} slices"
        note = "This average is made here, so no RTSTRUCT can refer to it."
        averages.append(
            Source(f"{first.key}#average", first.patient, summary, "CT", paths, phases=phases, notes=[note])
        )
    return [*(_series_source(series, contents) for series in order), *averages]


def _series_source(series: Series, contents: Contents) -> Source:
    folders, notes = {path.parent for path in series.paths}, []
    if damaged := [path for path in contents.passed_over.get(DAMAGED, []) if path.parent in folders]:
        notes.append(f"{len(damaged)} damaged file(s) beside this series were left out, such as {damaged[0].name}.")
    if series.part and not series.is_dose and series.phase_percent is None:
        notes.append("This is one part of a series whose slices differ in size, direction, time or contrast.")
    return Source(
        series.key,
        series.patient,
        series.summary,
        series.modality,
        series.paths,
        series,
        contents.structure_sets_for(series),
        [found for found in contents.registrations if series.frame_uid in found.matrices],
        notes=notes,
        plans=[found for found in contents.plans if series.is_dose and found.uid in plan_uids_of(series.header)],
    )


def obvious_source(offered: Sequence[Source]) -> Source | None:
    """The only image, or a patient's only CT or MR: a dose or a PET beside it is not what is contoured."""
    anatomical = [one for one in offered if one.modality in ("CT", "MR")] or offered
    return anatomical[0] if len(anatomical) == 1 and len({one.patient.id for one in offered}) == 1 else None


def pick_source(
    offered: Sequence[Source], *, series: str | None = None, modality: str | None = None, option: str = "--series"
) -> Source:
    """The one image meant. series is a UID, number, description or modality. Nothing is ever guessed."""
    wanted = [
        source
        for source in offered
        if (modality is None or source.modality == modality.upper())
        and (series is None or series.casefold() in _names(source))
    ]
    if len(wanted) == 1:
        return wanted[0]
    if series is None and modality is None and (obvious := obvious_source(wanted)):
        return obvious
    if offered[0].key in FILE_MODALITIES:
        raise OncoDLError(
            f"{offered[0].paths[0].name} does not say what kind of scan it is. Add --modality CT, MR or PT."
        )
    listing = "".join(f"\n  {option} {source.key}\n      {source}" for source in wanted or offered)
    raise OncoDLError(f"{'Several series fit' if wanted else 'No series fits'}. Choose one:{listing}")


def choose_source(path: Path | str, *, series: str | None = None, modality: str | None = None) -> Source:
    return pick_source(find_sources(Path(path)), series=series, modality=modality)


def open_image(
    path: Path | str,
    *,
    series: str | None = None,
    modality: str | None = None,
    suv_values: dict[str, str] | None = None,
) -> Image:
    return choose_source(path, series=series, modality=modality).load(suv_values)


def _names(source: Source) -> list[str]:
    series = source.series
    others = (
        (series.uid, series.number, series.description, series.modality)
        if series
        else ("average",) * bool(source.phases)
    )
    return [name.casefold() for name in (source.key, *others)]
