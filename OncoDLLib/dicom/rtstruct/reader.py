"""Reading a structure set's ROIs, as polygons and as masks."""

from __future__ import annotations

import io
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset

from OncoDLLib.contours.rasterising import rasterise
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.rigid import IDENTITY, Rigid
from OncoDLLib.core.structure import DEFAULT_COLOUR, Colour
from OncoDLLib.dicom.headers import (
    code,
    numbers,
    patient_of,
    referenced_series_uids,
    refuse_endless_inflation,
    tag_of,
    text,
)
from OncoDLLib.dicom.series import Series

ON_ANOTHER_SERIES = ", drawn on another series of this frame of reference"
MAX_FILE_BYTES = 1024**3
_FARTHEST_MM = 1e6
_CLOSED_TYPES = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_REQUIRED_SEQUENCES = ("StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence")


@dataclass(frozen=True, eq=False)
class Roi:
    number: int
    name: str
    roi_type: str
    colour: Colour
    definition: Dataset  # its item of the Structure Set ROI Sequence
    contours: list[Dataset]

    @cached_property
    def closed_contours(self) -> list[Dataset]:
        closed = (contour for contour in self.contours if code(contour, "ContourGeometricType") in _CLOSED_TYPES)
        return [contour for contour in closed if coordinate_text(contour)]

    @cached_property
    def polygons(self) -> Polygons:
        """One ring for each closed contour."""
        return Polygons(*self._coordinates([coordinate_text(contour) for contour in self.closed_contours]))

    def _coordinates(self, written: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """All the points, and how many each contour has."""
        counts = np.array([one.count(b"\\") + 1 for one in written], int)
        try:
            values = np.loadtxt([b"\\".join(written).decode()], delimiter="\\", comments=None) if written else counts
        except ValueError as error:
            raise OncoDLError(f"A coordinate of {self.name!r} is not a number.") from error
        if (counts % 3).any() or values.size != counts.sum() or not (np.abs(values) < _FARTHEST_MM).all():
            raise OncoDLError(f"The coordinates of {self.name!r} are incomplete or out of range.")
        return values.reshape(-1, 3), counts // 3

    @property
    def description(self) -> str:
        return text(self.definition, "ROIDescription")

    @property
    def frame_uid(self) -> str:
        return code(self.definition, "ReferencedFrameOfReferenceUID")

    @property
    def points_mm(self) -> np.ndarray:
        """Its POINT contours, such as an isocentre."""
        points = [contour for contour in self.contours if code(contour, "ContourGeometricType") == "POINT"]
        return self._coordinates([coordinate_text(point) for point in points if coordinate_text(point)])[0]

    def mask(self, grid: Grid, to_grid: Rigid = IDENTITY) -> Mask:
        """The caller answers for the grid being in this ROI's frame of reference, or to_grid leading there."""
        moved = Polygons(to_grid.points(self.polygons.points_mm), self.polygons.sizes)
        try:
            return rasterise(moved, grid)
        except OncoDLError as error:
            raise OncoDLError(f"{self.name!r} cannot be made a mask: {str(error).rstrip('.')}.") from error


@dataclass(frozen=True, eq=False)
class StructureSet:
    dataset: Dataset
    rois: list[Roi]

    @property
    def label(self) -> str:
        return text(self.dataset, "StructureSetLabel")

    @property
    def uid(self) -> str:
        return code(self.dataset, "SOPInstanceUID")

    def refuse_unless_drawn_on(self, series: Series) -> None:
        patient = patient_of(self.dataset)
        if patient.id != series.patient.id:
            raise OncoDLError(f"The structure set belongs to {patient}, but the images to {series.patient}.")
        if any(roi.frame_uid != series.frame_uid for roi in self.rois):
            raise OncoDLError(
                f"The structure set {self.label!r} is in another frame of reference than {series.summary}. "
                "Open the series that it was drawn on."
            )

    def doubt_on(self, series: Series) -> str:
        """Words to follow its name, if it names another series. Two breathing phases share a frame of reference."""
        named = referenced_series_uids(self.dataset)
        return ON_ANOTHER_SERIES * bool(named and series.uid not in named)

    def mask(self, roi: Roi, series: Series) -> Mask:
        self.refuse_unless_drawn_on(series)
        return roi.mask(series.grid)


def read_structure_set(path: Path) -> StructureSet:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OncoDLError(f"{path.name} is over the limit of {MAX_FILE_BYTES // 1024**2} MB for a structure set.")
    return parse_structure_set(path.read_bytes(), path.name)


def parse_structure_set(contents: bytes, name: str) -> StructureSet:
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values
        try:
            refuse_endless_inflation(contents[:1024], io.BytesIO(contents))
            dataset = pydicom.dcmread(io.BytesIO(contents), force=True)
            if code(dataset, "Modality") != "RTSTRUCT":
                raise OncoDLError(f"{name} is not an RT Structure Set.")
            _require_whole(dataset)
            return StructureSet(dataset, _rois(dataset))
        except OncoDLError:
            raise
        except Exception as error:  # pydicom raises many types on damaged files
            raise OncoDLError(f"{name} is cut short or damaged. Export the structure set again.") from error


def coordinate_text(contour: Dataset) -> bytes:
    """Contour Data as written. Converting it through pydicom would take most of the reading time."""
    element = contour.get_item(tag_of("ContourData"))
    written = element.value if isinstance(element, RawDataElement) else text(contour, "ContourData").encode()
    return (written or b"").strip(b" \0")


def _require_whole(dataset: Dataset) -> None:
    """pydicom returns what it could read of a truncated file, which would lose contours silently."""
    for keyword in _REQUIRED_SEQUENCES:
        element = dataset.get_item(keyword)
        if element is None or (isinstance(element, RawDataElement) and len(element.value or b"") < element.length):
            raise EOFError(f"{keyword} is missing or short")


def _rois(dataset: Dataset) -> list[Roi]:
    types = {_number(item): code(item, "RTROIInterpretedType") for item in dataset.RTROIObservationsSequence}
    contours: dict[int, list[Dataset]] = {}
    colours = {}
    for item in dataset.ROIContourSequence:
        contours.setdefault(_number(item), []).extend(item.get("ContourSequence") or [])
        if len(channels := numbers(item, "ROIDisplayColor")) == 3:
            red, green, blue = np.clip(channels, 0, 255).astype(int).tolist()
            colours[_number(item)] = (red, green, blue)
    rois = []
    for item in dataset.StructureSetROISequence:
        number = _number(item, "ROINumber")
        colour = colours.get(number, DEFAULT_COLOUR)
        rois.append(Roi(number, text(item, "ROIName"), types.get(number, ""), colour, item, contours.get(number, [])))
    return rois


def _number(item: Dataset, keyword: str = "ReferencedROINumber") -> int:
    return int(code(item, keyword))
