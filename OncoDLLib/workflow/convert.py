"""DICOM series and their structure sets to NIfTI."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from OncoDLLib.contours.gaps import GapFilledView, missing_after
from OncoDLLib.contours.rasterising import own_grid
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import safe_name, write_new_files
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import encode_nifti
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.reader import Roi, read_structure_set
from OncoDLLib.dicom.scan import DAMAGED, Contents, StructureSetFile
from OncoDLLib.dicom.suv import MissingValueError
from OncoDLLib.workflow.export import Receipt, nifti_masks
from OncoDLLib.workflow.images import Source, pick_source, sources_in
from OncoDLLib.workflow.roi_names import RoiNames

_PIXEL_WITHOUT_IMAGES_MM = 0.5


@dataclass(frozen=True)
class ConvertOptions:
    series: str | None = None
    fill_gaps: bool = False
    names: RoiNames | None = None  # renames what it matches
    suv_values: dict[str, str] = field(default_factory=dict)

    def results(self, contents: Contents, out: Path) -> Iterator[Receipt | OncoDLError]:
        return convert_contents(contents, out, self)


def convert_contents(contents: Contents, out: Path, options: ConvertOptions) -> Iterator[Receipt | OncoDLError]:
    """Writes out/<series>/image.nii.gz and out/<series>/masks/<ROI>.nii.gz. One series failing stops no other."""
    sources = sources_in(contents)
    placed = {found for source in sources for found in source.structure_sets}
    if options.series and sources:
        sources, placed = [pick_source(sources, series=options.series)], set(contents.structure_sets)
    jobs = [partial(_convert_source, source) for source in sources]
    jobs += [partial(_convert_without_images, found) for found in contents.structure_sets if found not in placed]
    for convert in jobs:
        try:
            yield convert(out, options)
        except OncoDLError as error:
            yield error
    for path in contents.passed_over.get(DAMAGED, []):
        yield OncoDLError(f"{path} is {DAMAGED}.")
    if not jobs:
        reasons = contents.passed_over_counts
        yield OncoDLError(f"There is no 3D image or structure set to convert (files passed over: {reasons or 0}).")


def _convert_source(source: Source, out: Path, options: ConvertOptions) -> Receipt:
    image = source.load(options.suv_values)
    if isinstance(image.suv_problem, MissingValueError):
        raise OncoDLError(f"{source.summary}: {image.suv_problem} Add --suv {image.suv_problem.name}=VALUE.")
    grid = image.volume.grid
    fills = options.fill_gaps and missing_after(grid).any()
    view = GapFilledView(grid) if fills else RegularView(grid)
    notes = [
        *image.notes,
        *(image.suv.lines if image.suv else []),
        *["The missing slices were interpolated."] * bool(fills),
    ]
    name = "image"
    if image.suv_problem or image.unit == "relative dose":  # so that no script takes it for SUV or Gy
        name = "image_uncalibrated"
        notes.append(f"{image.suv_problem or 'The dose is relative, not in Gy.'} It is written as {name}.nii.gz.")
    folder = _folder(out, source.patient.id, source.modality, source.key)
    sets = [read_structure_set(found.path) for found in source.structure_sets]
    rois = [roi for one in sets for roi in one.rois]
    if source.series:
        notes += [
            f"Check each contour of {one.label!r}{doubt}." for one in sets if (doubt := one.doubt_on(source.series))
        ]
        notes += [
            f"Left out: {roi.name} (another frame of reference)."
            for roi in rois
            if roi.frame_uid != source.series.frame_uid
        ]
        rois = [roi for roi in rois if roi.frame_uid == source.series.frame_uid]
    scan = {folder / f"{name}.nii.gz": encode_nifti(view.image(image.volume))}
    return _write(str(source), folder, scan, rois, view, notes, options)


def _convert_without_images(found: StructureSetFile, out: Path, options: ConvertOptions) -> Receipt:
    rois = read_structure_set(found.path).rois
    drawn = [roi.polygons for roi in rois if len(roi.polygons)]
    if not drawn:
        raise OncoDLError(f"{found.path.name} has no images here, and no closed contours.")
    every = Polygons.joined(drawn)
    try:
        view = RegularView(own_grid(every, _PIXEL_WITHOUT_IMAGES_MM))
    except OncoDLError as error:
        raise OncoDLError(f"{found.path.name} has no images here, and {str(error).rstrip('.')}.") from error
    notes = ["Its images are not here, so the masks are on a grid made from the contours."]
    folder = _folder(out, found.patient.id, "RTSTRUCT", found.uid)
    return _write(f"{found.patient}: RTSTRUCT {found.label}", folder, {}, rois, view, notes, options)


def _write(
    title: str,
    folder: Path,
    files: dict[Path, bytes],
    rois: Sequence[Roi],
    view: RegularView,
    notes: list[str],
    options: ConvertOptions,
) -> Receipt:
    structures = list(_structures(rois, view.native, notes, options.names))
    if points := {roi.name: roi.points_mm.tolist() for roi in rois if len(roi.points_mm)}:
        files[folder / "points_lps_mm.json"] = json.dumps(points, indent=1).encode()
    write_new_files(files | nifti_masks(structures, folder / "masks", view))
    return Receipt(title, [folder], {one.name: one.mask.volume_ml for one in structures}, notes)


def _structures(rois: Sequence[Roi], grid: Grid, notes: list[str], names: RoiNames | None) -> Iterator[Structure]:
    for roi in rois:
        if len(roi.polygons):
            yield Structure((names and names.match(roi.name)) or roi.name, roi.mask(grid))
        elif not len(roi.points_mm):
            notes.append(f"Left out: {roi.name} (no closed contours).")


def _folder(out: Path, patient_id: str, modality: str, key: str) -> Path:
    return out / safe_name(f"{patient_id[:32]}_{modality}_{key}")
