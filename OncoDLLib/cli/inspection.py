"""oncodl inspect."""

from collections.abc import Iterator
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import image_suffix, read_image_file
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.scan import Contents
from OncoDLLib.dicom.series import Series
from OncoDLLib.workflow.images import geometry_notes, scan_path


def describe(path: Path) -> Iterator[str]:
    if path.is_file() and image_suffix(path):
        yield path.name
        yield from _geometry(read_image_file(path).grid)
        return
    contents = scan_path(path)
    patients = [series.patient for series in contents.series] + [found.patient for found in contents.structure_sets]
    for name in dict.fromkeys(map(str, patients)):
        yield name
        for series in contents.series:
            if str(series.patient) == name:
                yield from _series(series)
        yield from _structure_sets(contents, name)
    if not patients:
        yield f"{path} holds no CT, MR or structure set."
    for reason, paths in contents.passed_over.items():
        yield f"Passed over {len(paths)} file(s), {reason}: {paths[0].name}{', ...' * (len(paths) > 1)}"


def _series(series: Series) -> Iterator[str]:
    yield f"  {series.summary}"
    yield f"    --series {series.key}"
    try:
        yield from _geometry(series.grid)
    except OncoDLError as error:
        yield f"    Problem: {error}"


def _geometry(grid: Grid) -> Iterator[str]:
    spacing = " x ".join(f"{mm:.3g}" for mm in grid.spacing_mm[::-1])
    yield f"    {' x '.join(map(str, grid.shape[::-1]))} voxels of {spacing} mm"
    yield from (f"    Note: {note}" for note in geometry_notes(grid))


def _structure_sets(contents: Contents, patient: str) -> Iterator[str]:
    for found in contents.structure_sets:
        if str(found.patient) == patient:
            drawn_on = [series.summary for series in contents.series if found in contents.structure_sets_for(series)]
            yield f"  RTSTRUCT {found.label!r}, {found.path.name}"
            yield f"    on {'; '.join(drawn_on)}" if drawn_on else "    Problem: its images are not here."
            try:
                yield f"    {', '.join(roi.name for roi in read_structure_set(found.path).rois)}"
            except OncoDLError as error:
                yield f"    Problem: {error}"
