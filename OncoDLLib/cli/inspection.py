"""oncodl inspect."""

from collections.abc import Iterator
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import image_suffix, read_image_file
from OncoDLLib.dicom.registration import RegistrationFile
from OncoDLLib.dicom.rtstruct import faults
from OncoDLLib.dicom.rtstruct.reader import Roi, read_structure_set
from OncoDLLib.dicom.scan import Contents, StructureSetFile
from OncoDLLib.workflow.fusion import Alignment
from OncoDLLib.workflow.images import Source, contents_meant_by, geometry_notes, sources_in
from OncoDLLib.workflow.roi_names import RoiNames


def describe(path: Path, suv_values: dict[str, str]) -> Iterator[str]:
    if path.is_file() and image_suffix(path):
        grid = read_image_file(path).grid
        yield from (path.name, _size(grid), *(f"    Note: {note}" for note in geometry_notes(grid)))
        return
    contents, names = contents_meant_by(path), RoiNames.of_this_site()
    blocks = [
        *((source.patient, _source(source, suv_values)) for source in sources_in(contents)),
        *((found.patient, _structure_set(found, contents, names)) for found in contents.structure_sets),
        *((found.patient, _registration(found, contents)) for found in contents.registrations),
    ]
    for name in dict.fromkeys(str(patient) for patient, _ in blocks):
        yield name
        for lines in (lines for patient, lines in blocks if str(patient) == name):
            try:
                yield from lines
            except OncoDLError as error:
                yield f"    Problem: {error}"
    if not blocks:
        yield f"{path} holds no 3D image, structure set or registration."
    for reason, paths in contents.passed_over.items():
        yield f"Passed over {len(paths)} file(s), {reason}: {paths[0].name}{', ...' * (len(paths) > 1)}"


def _size(grid: Grid) -> str:
    spacing = " x ".join(f"{mm:.3g}" for mm in grid.spacing_mm[::-1])
    return f"    {' x '.join(map(str, grid.shape[::-1]))} voxels of {spacing} mm"


def _source(source: Source, suv_values: dict[str, str]) -> Iterator[str]:
    yield f"  {source.summary}"
    yield f"    --series {source.key}"
    image = source.load(suv_values)  # only reading the pixels shows whether they are whole
    yield f"{_size(image.volume.grid)}; maximum {image.volume.voxels.max():.5g} {image.unit}".rstrip()
    yield from (f"    {line}" for line in (image.suv.lines if image.suv else []))
    yield from (f"    Note: {note}" for note in image.notes)
    if image.suv_problem:
        raise image.suv_problem


def _structure_set(found: StructureSetFile, contents: Contents, names: RoiNames) -> Iterator[str]:
    yield f"  RTSTRUCT {found.label!r}, {found.path.name}"
    drawn_on = [series for series in contents.series if found in contents.structure_sets_for(series)]
    yield (
        f"    on {'; '.join(series.summary for series in drawn_on)}"
        if drawn_on
        else "    Problem: its images are not here."
    )
    structure_set = read_structure_set(found.path)
    yield f"    {', '.join(_roi(roi, names) for roi in structure_set.rois)}"
    if drawn_on:
        if unresolved := faults.unresolved_references(structure_set.rois, drawn_on):
            yield f"    Note: {unresolved} contours refer to no slice here, and are placed by their coordinates."
        yield from (f"    Note: {line}" for line in faults.faults_by_kind(structure_set.rois, drawn_on[0].grid))


def _roi(roi: Roi, names: RoiNames) -> str:
    standard = names.match(roi.name)
    kind = "" if len(roi.polygons) else " (point)" if len(roi.points_mm) else " (empty)"
    return f"{roi.name}{f' = {standard}' if standard and standard != roi.name else ''}{kind}"


def _registration(found: RegistrationFile, contents: Contents) -> Iterator[str]:
    yield f"  REG {found.label!r}, {found.path.name}"
    fixed_uid, *moving_uids = found.matrices
    named = {series.frame_uid: series.summary for series in reversed(contents.series)}
    for uid in moving_uids:
        rigid = found.between_frames(uid, fixed_uid)
        moving, fixed = (named.get(one, "images that are not here") for one in (uid, fixed_uid))
        yield f"    {Alignment(rigid, f'{moving} to {fixed}', approved=True)}"
