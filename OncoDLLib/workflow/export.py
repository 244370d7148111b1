"""Releasing structures: nothing is written until it has been read back and checked."""

import os
import secrets
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from OncoDLLib.contours.sides import swapped_sides
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import safe_name, write_new_files
from OncoDLLib.core.image_files import encode_nifti
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.structure import Structure
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.headers import patient_of
from OncoDLLib.dicom.identity import UNREVIEWED_LABEL
from OncoDLLib.dicom.registration import encode_registration
from OncoDLLib.dicom.rtstruct import faults
from OncoDLLib.dicom.rtstruct.reader import Roi, parse_structure_set, read_structure_set
from OncoDLLib.dicom.rtstruct.writer import encode_structure_set
from OncoDLLib.dicom.series import Series
from OncoDLLib.workflow.fusion import Fusion
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.mask_formats import encode_dicom_seg, encode_seg_nrrd
from OncoDLLib.workflow.synthetic import refuse_unless_allowed

REVIEWED_LABEL = "OncoDL reviewed"
FORMATS = {"rtstruct": "RTSTRUCT", "nifti": "NIfTI masks", "seg.nrrd": "Slicer segmentation", "seg": "DICOM SEG"}


@dataclass(frozen=True)
class Receipt:
    source: str
    files: list[Path]
    volumes_ml: dict[str, float]
    notes: list[str]

    def __add__(self, other: "Receipt") -> "Receipt":
        return Receipt(self.source, self.files + other.files, self.volumes_ml, self.notes + other.notes)

    def __str__(self) -> str:
        volumes = [f"  {name}: {volume_ml:.2f} mL" for name, volume_ml in self.volumes_ml.items()]
        return "\n".join([self.source, *volumes, *(f"Wrote {path}" for path in self.files), *self.notes])


@dataclass(frozen=True)
class ExportOptions:
    file_format: str = "rtstruct"  # one of FORMATS
    add_to: Path | None = None  # an RTSTRUCT, to be copied with the structures added
    keyholes: bool = False

    def __post_init__(self) -> None:
        if self.file_format not in FORMATS:
            raise OncoDLError(f"There is no format {self.file_format!r}. Choose from: {', '.join(FORMATS)}.")

    def format_for(self, image: Image) -> str:
        return "nifti" if self.file_format == "rtstruct" and image.source.series is None else self.file_format


def export_structures(
    image: Image, structures: Sequence[Structure], folder: Path, options: ExportOptions | None = None, *, reviewed: bool
) -> Receipt:
    """By default an RTSTRUCT; for an image that has no DICOM slices to refer to, NIfTI masks."""
    options = options or ExportOptions()
    for problem in swapped_sides({structure.name: structure.mask for structure in structures}):
        raise OncoDLError(f"{problem} Nothing was exported.")
    if options.format_for(image) in ("rtstruct", "seg"):
        refuse_unless_allowed(structure.name for structure in structures)
    series, label = image.source.series, REVIEWED_LABEL if reviewed else UNREVIEWED_LABEL
    if options.add_to and (series is None or options.file_format != "rtstruct"):
        raise OncoDLError("Structures can be added to a structure set only as RTSTRUCT, on its DICOM series.")
    if options.file_format == "seg.nrrd":
        return _release(image, structures, {folder / "structures.seg.nrrd": encode_seg_nrrd(structures)})
    if options.file_format == "seg":
        if series is None:
            raise OncoDLError("DICOM SEG refers to DICOM slices, and this image has none. Choose another format.")
        return _release(
            image, structures, {folder / file_name("SEG", series): encode_dicom_seg(series, structures, label)}
        )
    if series is None or options.format_for(image) == "nifti":
        return export_masks(image, structures, folder)
    return _export_rtstruct(image, series, structures, folder, options, label)


def _export_rtstruct(
    image: Image, series: Series, structures: Sequence[Structure], folder: Path, options: ExportOptions, label: str
) -> Receipt:
    add_to = options.add_to
    base = read_structure_set(add_to) if add_to else None
    if base and base.label == UNREVIEWED_LABEL:  # adding to it reviews nothing that was in it
        label = UNREVIEWED_LABEL
    inherited = {roi.number: (roi.name, roi.polygons.points_mm) for roi in base.rois} if base else {}
    encoded = encode_structure_set(series, structures, label, base, keyholes=options.keyholes)

    written = parse_structure_set(encoded.contents, "The export")
    added = [roi for roi in written.rois if roi.number in encoded.added_numbers]
    kept = [roi for roi in written.rois if roi.number not in encoded.added_numbers]
    _require(patient_of(written.dataset) == series.patient, "the patient differs from the images'")
    _require_unchanged(kept, inherited)
    for roi, structure in zip(added, structures, strict=True):
        _require(roi.mask(series.grid).same_voxels(structure.mask), f"{roi.name} reads back changed")
        for fault in faults.roi_faults(roi, series.grid):
            _require(False, f"{roi.name} has {fault}")

    path = folder / file_name("RS", series)
    write_new_files({path: encoded.contents})
    notes = [
        f"Labelled {label!r} and UNAPPROVED. Read back and checked voxel for voxel.",
        *([f"The {len(kept)} structures of {add_to.name} were copied unchanged."] if add_to else []),
        *encoded.notes,
        *(f"Inherited fault, {line}" for line in faults.faults_by_kind(kept, series.grid)),
        *faults.cautions(added, series.grid),
    ]
    volumes_ml = {roi.name: structure.mask.volume_ml for roi, structure in zip(added, structures, strict=True)}
    return Receipt(str(image.source), [path], volumes_ml, notes)


def export_masks(
    image: Image, structures: Sequence[Structure], folder: Path, also: Mapping[Path, bytes] | None = None
) -> Receipt:
    """One NIfTI file a structure, written together with any other files given."""
    view = RegularView(image.volume.grid) if image.source.series or image.source.phases else None
    receipt = _release(image, structures, nifti_masks(structures, folder, view), also)
    if view and not view.is_native:
        receipt.notes.append(
            "The series is tilted or uneven, so the files are on a regular grid that repeats its slices."
        )
    return receipt


def export_registration(image: Image, fusion: Fusion, folder: Path) -> Receipt:
    moving, fixed, alignment = fusion.overlay.source.series, image.source.series, fusion.alignment
    if not (moving and fixed):
        raise OncoDLError("A REG object joins two DICOM series.")
    path = folder / file_name("REG", fixed)
    write_new_files({path: encode_registration(moving, fixed, alignment.rigid, reviewed=alignment.approved)})
    return Receipt(
        str(image.source), [path], {}, [str(fusion), *[f"Labelled {UNREVIEWED_LABEL!r}."] * (not alignment.approved)]
    )


def nifti_masks(structures: Sequence[Structure], folder: Path, view: RegularView | None) -> dict[Path, bytes]:
    def encode(structure: Structure) -> bytes:
        mask = view.mask(structure.mask) if view else structure.mask
        return encode_nifti(Volume(mask.full().view(np.uint8), mask.grid))

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:  # zlib releases the GIL
        return dict(
            zip(mask_paths(folder, [one.name for one in structures]), pool.map(encode, structures), strict=True)
        )


def _release(
    image: Image, structures: Sequence[Structure], files: Mapping[Path, bytes], also: Mapping[Path, bytes] | None = None
) -> Receipt:
    write_new_files({**files, **(also or {})})
    return Receipt(str(image.source), list(files), {one.name: one.mask.volume_ml for one in structures}, [])


def mask_paths(folder: Path, names: Sequence[str]) -> list[Path]:
    """Distinct files, even where names differ only in case or in characters that a file name cannot hold."""
    stems: dict[str, str] = {}
    for name in names:
        stem = safe_name(name)
        while stem.casefold() in stems:
            stem += "_"
        stems[stem.casefold()] = stem
    return [folder / f"{stem}.nii.gz" for stem in stems.values()]


def file_name(kind: str, series: Series) -> str:
    return f"{kind}_{safe_name(series.patient.id)}_{datetime.now():%Y%m%d-%H%M%S}_{secrets.token_hex(3)}.dcm"


def _require_unchanged(kept: list[Roi], inherited: Mapping[int, tuple[str, np.ndarray]]) -> None:
    copied = {roi.number: roi for roi in kept}
    for number, (name, points_mm) in inherited.items():
        roi = copied.get(number)
        unchanged = roi is not None and roi.name == name and np.array_equal(roi.polygons.points_mm, points_mm)
        _require(unchanged, f"{name} was not copied exactly")


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise OncoDLError(f"The export failed its own check, and nothing was written: {fault}.")
