"""Finding the image series, structure sets, registrations and plans among files."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pydicom.dataset import FileDataset

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import PART_SUFFIX
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom.headers import code, patient_of, read_header, referenced_series_uids, text
from OncoDLLib.dicom.plan import PlanFile
from OncoDLLib.dicom.registration import RegistrationFile
from OncoDLLib.dicom.series import Series
from OncoDLLib.dicom.slices import MAX_FRAMES, MAX_SIDE_PX, NoGeometryError, Slice, slices_of
from OncoDLLib.dicom.stacking import stack_slices

IMAGE_MODALITIES = ("CT", "MR", "PT", "NM", "RTDOSE")
MAX_FILES = 50_000
DAMAGED = "damaged or unreadable"


@dataclass(frozen=True)
class StructureSetFile:
    path: Path
    patient: Patient
    uid: str
    label: str
    frame_uids: frozenset[str]
    series_uids: frozenset[str]
    roi_names: tuple[str, ...]


_Found = list[Slice] | StructureSetFile | RegistrationFile | PlanFile | str


@dataclass
class Contents:
    series: list[Series] = field(default_factory=list)
    structure_sets: list[StructureSetFile] = field(default_factory=list)
    registrations: list[RegistrationFile] = field(default_factory=list)
    passed_over: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by reason
    plans: list[PlanFile] = field(default_factory=list)

    @property
    def passed_over_counts(self) -> str:
        return "; ".join(f"{len(paths)} {reason}" for reason, paths in self.passed_over.items())

    def structure_sets_for(self, series: Series) -> list[StructureSetFile]:
        """Those that name the series; and, for an image, those of its frame that name no series that is here."""
        present = {other.uid for other in self.series}
        return [
            found
            for found in self.structure_sets
            if series.frame_uid in found.frame_uids
            and found.patient.id == series.patient.id
            and (series.uid in found.series_uids or (present.isdisjoint(found.series_uids) and not series.is_dose))
        ]


def files_under(folder: Path) -> list[Path]:
    files: list[Path] = []
    for parent, _, names in os.walk(folder):
        files += (Path(parent, name) for name in names)
        if len(files) > MAX_FILES:
            raise OncoDLError(f"{folder} holds over {MAX_FILES:,} files. Open one patient's folder.")
    return sorted(files)


def scan_files(paths: Iterable[Path], progress: Progress = no_progress) -> Contents:
    paths = [path for path in paths if path.is_file() and path.suffix != PART_SUFFIX]
    contents = Contents()
    groups: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values
        for done, path in enumerate(paths):
            progress(done / len(paths), "Reading headers")
            found = _classify(path)
            if isinstance(found, str):
                contents.passed_over[found].append(path)
            elif isinstance(found, StructureSetFile):
                contents.structure_sets.append(found)
            elif isinstance(found, RegistrationFile):
                contents.registrations.append(found)
            elif isinstance(found, PlanFile):
                contents.plans.append(found)
            else:
                groups[_series_identity(found[0].header)] += found
        for slices in groups.values():
            _add_series(contents, slices)
        contents.series.sort(key=_listing_order)
    return contents


def reason_if_not_dicom(path: Path) -> str:
    return DAMAGED if path.suffix.lower() == ".dcm" and not path.name.startswith(".") else "not DICOM"


def reason_if_no_modality(header: FileDataset) -> str:
    return "a DICOMDIR" if "DirectoryRecordSequence" in header else DAMAGED


def _listing_order(series: Series) -> tuple[object, ...]:
    kind, phase = IMAGE_MODALITIES.index(series.modality), series.phase_percent
    return series.patient.id, kind, -1 if phase is None else phase, series.number.zfill(12), series.key


def _add_series(contents: Contents, slices: list[Slice]) -> None:
    stacks = stack_slices(slices)
    for part, stack in enumerate(stacks, 1):
        contents.series.append(Series(stack.slices, part if len(stacks) > 1 else 0, stack.duplicates))
    used = {one.path for stack in stacks for one in stack.slices}
    copies = {one.path for stack in stacks for one in stack.duplicates}
    for path in dict.fromkeys(one.path for one in slices if one.path not in used):
        contents.passed_over["a second copy of a slice" if path in copies else "not part of a stack of slices"].append(
            path
        )


def _series_identity(header: FileDataset) -> tuple[str, ...]:
    return tuple(
        code(header, word) for word in ("PatientID", "PatientName", "SeriesInstanceUID", "FrameOfReferenceUID")
    )


def _classify(path: Path) -> _Found:
    """What the file holds, or the reason to pass over it."""
    try:
        header = read_header(path)
        if header is None:
            return reason_if_not_dicom(path)
        return _classify_header(header, path)
    except NoGeometryError:
        return "an image with no position in the patient"
    except OverflowError:
        return f"over the limit of {MAX_SIDE_PX} pixels a side, {MAX_FRAMES} frames or a header of 256 MB"
    except Exception:  # pydicom raises many types on damaged files
        return DAMAGED


def _classify_header(header: FileDataset, path: Path) -> _Found:
    modality = code(header, "Modality")
    if not modality:
        return reason_if_no_modality(header)
    if modality == "RTSTRUCT":
        rois = header.StructureSetROISequence
        return StructureSetFile(
            path,
            patient_of(header),
            code(header, "SOPInstanceUID"),
            text(header, "StructureSetLabel"),
            frozenset(code(roi, "ReferencedFrameOfReferenceUID") for roi in rois),
            referenced_series_uids(header),
            tuple(text(roi, "ROIName") for roi in rois),
        )
    if modality == "REG":
        return RegistrationFile.of(header, path) if "RegistrationSequence" in header else "a deformable registration"
    if modality == "RTPLAN":
        return PlanFile.of(header, path)
    if modality not in IMAGE_MODALITIES:
        return f"not used ({modality if modality.isalnum() else 'other DICOM'})"
    if "LOCALIZER" in code(header, "ImageType").upper():
        return "a scout"
    if "PixelData" not in header:
        return "a dose with no grid" if modality == "RTDOSE" and "DVHSequence" in header else DAMAGED
    if header.SamplesPerPixel != 1:
        raise NoGeometryError
    return slices_of(header)
