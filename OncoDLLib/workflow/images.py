"""From a path to an image: what it offers, which one is meant, and loading it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import image_suffix, read_image_file
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.scan import DAMAGED, IMAGE_MODALITIES, Contents, StructureSetFile, files_under, scan_files
from OncoDLLib.dicom.series import Series


@dataclass(frozen=True, eq=False)
class Source:
    """An image that could be opened: a DICOM series, or a file read as one modality."""

    key: str
    patient: Patient
    summary: str
    modality: str
    paths: Sequence[Path]
    series: Series | None = None
    structure_sets: Sequence[StructureSetFile] = ()
    damaged_neighbours: Sequence[Path] = field(default=(), repr=False)

    def load(self) -> Image:
        return Image(self, self.series.load() if self.series else read_image_file(self.paths[0], self.modality))

    def __str__(self) -> str:
        return f"{self.patient}: {self.summary}" if self.series else self.summary


@dataclass(frozen=True, eq=False)
class Image:
    source: Source
    volume: Volume

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any slice, position or voxel, so saved contours only ever show on their own image."""
        grid, series = self.volume.grid, self.source.series
        uids = [one.uid for one in series.slices] if series else []
        digest = hashlib.sha256("\\".join([self.volume.modality, *uids]).encode())
        for micrometres in (grid.origins_mm * 1000, grid.steps_mm * 1000):
            digest.update(np.rint(micrometres).astype("<i8").tobytes())
        for plane in self.volume.voxels:
            digest.update(plane.astype("<f4").tobytes())
        return digest.hexdigest()

    @property
    def notes(self) -> list[str]:
        damaged = self.source.damaged_neighbours
        notes = (
            [f"{len(damaged)} damaged file(s) beside this series were left out, such as {damaged[0].name}."]
            if damaged
            else []
        )
        return notes + geometry_notes(self.volume.grid)


def geometry_notes(grid: Grid) -> list[str]:
    notes, gaps_mm = [], np.diff(grid.levels_mm)
    if gaps_mm.max() > 1.05 * gaps_mm.min():
        notes.append(f"Slices are uneven or missing: they are {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm apart.")
    if grid.is_tilted:
        step = grid.mean_steps_mm[0]
        degrees = np.degrees(np.arccos(min(step @ grid.normal / np.linalg.norm(step), 1)))
        notes.append(f"The gantry is tilted by {degrees:.1f} degrees.")
    return notes


def scan_path(path: Path, progress: Progress = no_progress) -> Contents:
    """The DICOM objects in a folder, or in the folder of a file."""
    if not path.exists():
        raise OncoDLError(f"{path} does not exist.")
    return scan_files(files_under(path) if path.is_dir() else sorted(path.parent.iterdir()), progress)


def find_sources(path: Path, progress: Progress = no_progress) -> list[Source]:
    """Every image that the path could mean. An image file does not say its modality, so is offered as each."""
    if path.is_file() and image_suffix(path):
        return [Source(kind, Patient(), f"{path.name} as {kind}", kind, [path.resolve()]) for kind in IMAGE_MODALITIES]
    contents = scan_path(path.resolve(), progress)
    sources = [one for one in sources_in(contents) if path.is_dir() or path.resolve() in one.paths]
    if not sources:
        reasons = "; ".join(f"{len(paths)} {reason}" for reason, paths in contents.passed_over.items())
        passed_over = f" (files passed over: {reasons})" if reasons and path.is_dir() else ""
        raise OncoDLError(
            f"{path} holds no CT or MR series{passed_over}. Open a DICOM folder, or a NIfTI, NRRD or MHA file."
        )
    return sources


def sources_in(contents: Contents) -> list[Source]:
    sources = []
    for series in contents.series:
        folders = {path.parent for path in series.paths}
        damaged = [path for path in contents.passed_over.get(DAMAGED, []) if path.parent in folders]
        sets = contents.structure_sets_for(series)
        sources.append(
            Source(series.key, series.patient, series.summary, series.modality, series.paths, series, sets, damaged)
        )
    return sources


def choose_source(path: Path | str, *, series: str | None = None, modality: str | None = None) -> Source:
    """The one image meant. series is a UID, a series number or a description. Nothing is ever guessed."""
    offered = find_sources(Path(path))
    wanted = [
        source
        for source in offered
        if (modality is None or source.modality == modality.upper())
        and (series is None or series.casefold() in _names(source))
    ]
    if len(wanted) == 1:
        return wanted[0]
    if offered[0].series is None:
        raise OncoDLError(
            f"{Path(path).name} does not say what kind of scan it is. Add --modality CT or --modality MR."
        )
    listing = "".join(f"\n  --series {source.key}\n      {source}" for source in wanted or offered)
    raise OncoDLError(f"{'Several series fit' if wanted else 'No series fits'}. Choose one:{listing}")


def open_image(path: Path | str, *, series: str | None = None, modality: str | None = None) -> Image:
    return choose_source(path, series=series, modality=modality).load()


def _names(source: Source) -> list[str]:
    series = source.series
    return [name.casefold() for name in (series.key, series.uid, series.number, series.description)] if series else []
