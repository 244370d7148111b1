"""What a planning system may refuse or misread, by the IHE-RO contouring rules."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from OncoDLLib.core.grid import POSITION_TOLERANCE_MM, Grid
from OncoDLLib.dicom.headers import code
from OncoDLLib.dicom.rtstruct.contour_encoding import MOST_COORDINATE_BYTES, NO_AREA_MM2
from OncoDLLib.dicom.rtstruct.reader import Roi, coordinate_text
from OncoDLLib.dicom.series import Series

_LONGEST_DECIMAL = 16
_LONGEST_PORTABLE_NAME = 16
_MOST_CONTOURS_ON_A_SLICE = 100
_AXIAL_WITHIN_RADIANS = 0.001


def roi_faults(roi: Roi, grid: Grid) -> Iterator[str]:
    """Breaches of the rules. An ROI of ours has none."""
    if code(roi.definition, "ROIGenerationAlgorithm") not in ("AUTOMATIC", "SEMIAUTOMATIC", "MANUAL"):
        yield "no generation algorithm"
    if not roi.roi_type:
        yield "no interpreted type"
    if any(code(contour, "ContourGeometricType") not in ("CLOSED_PLANAR", "POINT") for contour in roi.contours):
        yield "a contour that is neither CLOSED_PLANAR nor POINT"
    polygons = roi.polygons
    if not len(polygons):
        return
    written = [coordinate_text(contour) for contour in roi.closed_contours]
    separators = np.flatnonzero(np.frombuffer(b"\\" + b"\\".join(written) + b"\\", np.uint8) == ord("\\"))
    if np.diff(separators).max() > _LONGEST_DECIMAL + 1:
        yield f"a coordinate of over {_LONGEST_DECIMAL} characters"
    if max(map(len, written)) > MOST_COORDINATE_BYTES:
        yield "a contour too long for explicit VR"
    counts = [code(contour, "NumberOfContourPoints").lstrip("+0") for contour in roi.closed_contours]
    if counts != [str(size) for size in polygons.sizes]:
        yield "a wrong point count"
    if polygons.areas_mm2().min() <= NO_AREA_MM2:
        yield "a contour with no area"
    if polygons.nearest_slices(grid)[1].max() > POSITION_TOLERANCE_MM:
        yield f"a contour over {POSITION_TOLERANCE_MM} mm off its slice"


def unresolved_references(rois: list[Roi], drawn_on: list[Series]) -> int:
    uids = {one.uid for series in drawn_on for one in series.slices}
    return sum(
        uids.isdisjoint(code(item, "ReferencedSOPInstanceUID") for item in contour.get("ContourImageSequence") or [])
        for roi in rois
        for contour in roi.closed_contours
    )


def faults_by_kind(rois: list[Roi], grid: Grid) -> list[str]:
    """One line for each kind of fault, naming the ROIs that have it."""
    names, numbers = Counter(roi.name.casefold() for roi in rois), Counter(roi.number for roi in rois)
    by_fault: dict[str, list[str]] = {}
    for roi in rois:
        repeats = ["a repeated name or number"] if names[roi.name.casefold()] > 1 or numbers[roi.number] > 1 else []
        for fault in (*roi_faults(roi, grid), *repeats):
            by_fault.setdefault(fault, []).append(roi.name)
    return [f"{fault}: {', '.join(affected)}." for fault, affected in by_fault.items()]


def cautions(rois: list[Roi], grid: Grid) -> Iterator[str]:
    """What is valid DICOM, but more than every planning system must accept."""
    if abs(grid.normal[2]) < np.cos(_AXIAL_WITHIN_RADIANS) or not np.isclose(*grid.pixel_mm):
        yield "The images are not axial with square pixels. Some planning systems refuse such images."
    for roi in rois:
        if len(roi.name) > _LONGEST_PORTABLE_NAME:
            yield f"{roi.name} is over {_LONGEST_PORTABLE_NAME} characters; some planning systems shorten it."
        if np.bincount(roi.polygons.nearest_slices(grid)[0]).max(initial=0) > _MOST_CONTOURS_ON_A_SLICE:
            yield f"{roi.name} has over {_MOST_CONTOURS_ON_A_SLICE} contours on a slice. Remove its small islands."
