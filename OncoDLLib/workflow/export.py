"""Releasing structures: nothing is written until it has been read back and checked."""

from collections.abc import Mapping, Sequence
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
from OncoDLLib.dicom.rtstruct import faults
from OncoDLLib.dicom.rtstruct.reader import Roi, parse_structure_set, read_structure_set
from OncoDLLib.dicom.rtstruct.writer import encode_structure_set
from OncoDLLib.dicom.series import Series
from OncoDLLib.workflow.images import Image

REVIEWED_LABEL, UNREVIEWED_LABEL = "OncoDL reviewed", "AI UNREVIEWED"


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


def export_structures(
    image: Image,
    structures: Sequence[Structure],
    folder: Path,
    *,
    reviewed: bool,
    add_to: Path | None = None,
    keyholes: bool = False,
) -> Receipt:
    """An RTSTRUCT for a DICOM series; for an image file, which has no slices to refer to, NIfTI masks."""
    for problem in swapped_sides({structure.name: structure.mask for structure in structures}):
        raise OncoDLError(f"{problem} Nothing was exported.")
    series = image.source.series
    if series is None:
        if add_to:
            raise OncoDLError("Structures can be added to a structure set only on its DICOM series.")
        return export_masks(image, structures, folder)

    base = read_structure_set(add_to) if add_to else None
    inherited = {roi.number: (roi.name, roi.polygons.points_mm) for roi in base.rois} if base else {}
    label = REVIEWED_LABEL if reviewed else UNREVIEWED_LABEL
    encoded = encode_structure_set(series, structures, label, base, keyholes=keyholes)

    written = parse_structure_set(encoded.contents, "The export")
    added = [roi for roi in written.rois if roi.number in encoded.added_numbers]
    kept = [roi for roi in written.rois if roi.number not in encoded.added_numbers]
    _require(patient_of(written.dataset) == series.patient, "the patient differs from the images'")
    _require_unchanged(kept, inherited)
    for roi, structure in zip(added, structures, strict=True):
        _require(written.mask(roi, series).same_voxels(structure.mask), f"{roi.name} reads back changed")
        for fault in faults.roi_faults(roi, series.grid):
            _require(False, f"{roi.name} has {fault}")

    path = folder / _file_name(series, encoded.sop_instance_uid)
    write_new_files({path: encoded.contents})
    notes = [
        f"Labelled {label!r} and UNAPPROVED. Read back and checked voxel for voxel.",
        *([f"The {len(kept)} structures of {add_to.name} were copied unchanged."] if add_to else []),
        *encoded.notes,
        *faults.inherited_faults(kept, series.grid),
        *faults.cautions(added, series.grid),
    ]
    volumes_ml = {roi.name: structure.mask.volume_ml for roi, structure in zip(added, structures, strict=True)}
    return Receipt(str(image.source), [path], volumes_ml, notes)


def export_masks(
    image: Image, structures: Sequence[Structure], folder: Path, also: Mapping[Path, bytes] | None = None
) -> Receipt:
    """One NIfTI file a structure, written together with any other files given."""
    view = RegularView(image.volume.grid) if image.source.series else None
    contents = {}
    for path, structure in zip(mask_paths(folder, [one.name for one in structures]), structures, strict=True):
        mask = view.mask(structure.mask) if view else structure.mask
        contents[path] = encode_nifti(Volume(mask.full().view(np.uint8), mask.grid))
    write_new_files({**contents, **(also or {})})
    regularised = "The series is tilted or uneven, so the files are on a regular grid that repeats its slices."
    notes = [regularised] if view and not view.is_native else []
    return Receipt(str(image.source), list(contents), {one.name: one.mask.volume_ml for one in structures}, notes)


def mask_paths(folder: Path, names: Sequence[str]) -> list[Path]:
    """Distinct files, even where names differ only in case or in characters that a file name cannot hold."""
    stems: dict[str, str] = {}
    for name in names:
        stem = safe_name(name)
        while stem.casefold() in stems:
            stem += "_"
        stems[stem.casefold()] = stem
    return [folder / f"{stem}.nii.gz" for stem in stems.values()]


def _file_name(series: Series, sop_instance_uid: str) -> str:
    return f"RS_{safe_name(series.patient.id)}_{datetime.now():%Y%m%d-%H%M%S}_{sop_instance_uid[-6:]}.dcm"


def _require_unchanged(kept: list[Roi], inherited: Mapping[int, tuple[str, np.ndarray]]) -> None:
    copied = {roi.number: roi for roi in kept}
    for number, (name, points_mm) in inherited.items():
        roi = copied.get(number)
        unchanged = roi is not None and roi.name == name and np.array_equal(roi.polygons.points_mm, points_mm)
        _require(unchanged, f"{name} was not copied exactly")


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise OncoDLError(f"The export failed its own check, and nothing was written: {fault}.")
