"""Finding the image series and structure sets among files."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pydicom.dataset import FileDataset

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom.headers import code, patient_of, read_header, text
from OncoDLLib.dicom.series import Series, Slice, stack_slices

IMAGE_MODALITIES = ("CT", "MR")
MAX_FILES = 50_000
DAMAGED = "damaged or unreadable"


@dataclass(frozen=True)
class StructureSetFile:
    path: Path
    patient: Patient
    label: str
    frame_uids: frozenset[str]


@dataclass
class Contents:
    series: list[Series] = field(default_factory=list)
    structure_sets: list[StructureSetFile] = field(default_factory=list)
    passed_over: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by reason

    def structure_sets_for(self, series: Series) -> list[StructureSetFile]:
        return [
            found
            for found in self.structure_sets
            if series.frame_uid in found.frame_uids and found.patient.id == series.patient.id
        ]


def files_under(folder: Path) -> list[Path]:
    files: list[Path] = []
    for parent, _, names in os.walk(folder):
        files += (Path(parent, name) for name in names)
        if len(files) > MAX_FILES:
            raise OncoDLError(f"{folder} holds over {MAX_FILES:,} files. Open one patient's folder.")
    return sorted(files)


def scan_files(paths: Iterable[Path], progress: Progress = no_progress) -> Contents:
    paths = [path for path in paths if path.is_file()]
    contents = Contents()
    groups: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    seen = set()
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values
        for done, path in enumerate(paths):
            progress(done / len(paths), "Reading headers")
            try:
                found = _classify(path)
            except Exception:  # pydicom raises many types on damaged files
                found = DAMAGED
            if isinstance(found, str):
                contents.passed_over[found].append(path)
            elif isinstance(found, StructureSetFile):
                contents.structure_sets.append(found)
            elif (identity := (key := _series_identity(found.header), found.uid, *found.position_mm)) in seen:
                contents.passed_over["a second copy of a slice"].append(path)
            else:
                seen.add(identity)
                groups[key].append(found)
    for slices in groups.values():
        stacks = stack_slices(slices)
        contents.series += stacks
        stacked = {one for stack in stacks for one in stack.slices}
        for one in slices:
            if one not in stacked:
                contents.passed_over["not part of a stack of slices"].append(one.path)
    contents.series.sort(key=lambda series: (series.patient.id, series.modality, series.number.zfill(12), series.key))
    return contents


def _series_identity(header: FileDataset) -> tuple[str, ...]:
    return tuple(
        code(header, word) for word in ("PatientID", "PatientName", "SeriesInstanceUID", "FrameOfReferenceUID")
    )


def _classify(path: Path) -> Slice | StructureSetFile | str:
    """What the file holds, or the reason to pass over it."""
    header = read_header(path)
    if header is None:
        return DAMAGED if path.suffix.lower() == ".dcm" and not path.name.startswith(".") else "not DICOM"
    modality = code(header, "Modality")
    if not modality:
        return "a DICOMDIR" if "DirectoryRecordSequence" in header else DAMAGED
    if modality == "RTSTRUCT":
        frames = frozenset(code(roi, "ReferencedFrameOfReferenceUID") for roi in header.StructureSetROISequence)
        return StructureSetFile(path, patient_of(header), text(header, "StructureSetLabel"), frames)
    if modality not in IMAGE_MODALITIES:
        return f"{modality if modality.isalnum() else 'DICOM'} rather than CT or MR"
    if "LOCALIZER" in code(header, "ImageType").upper():
        return "a scout"
    if "PerFrameFunctionalGroupsSequence" in header or int(code(header, "NumberOfFrames") or 1) > 1:
        return "multi-frame (export it as single slices)"
    if "PixelData" not in header:
        return DAMAGED
    if "ImagePositionPatient" not in header or header.SamplesPerPixel != 1:
        return "a picture rather than a slice"
    return Slice.of(header)
