"""An ROI's Contour Sequence, encoded directly as implicit VR little endian (PS3.5 7.1.3 and 7.5).

A dataset and a decimal string for every point would make pydicom the slowest part of an export.
"""

import struct

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.tag import ItemTag

from OncoDLLib.contours.tracing import trace
from OncoDLLib.core.grid import POSITION_TOLERANCE_MM, Grid
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.headers import code, tag_of
from OncoDLLib.dicom.series import Series
from OncoDLLib.dicom.slices import Slice

# A receiver may store the set with explicit VR, whose values end at this length.
MOST_COORDINATE_BYTES = 65534
NO_AREA_MM2 = 1e-9
_DECIMALS, _MOST_DECIMALS = 4, 10
_MOST_POINTS = MOST_COORDINATE_BYTES // (3 * len("-1234.1234\\"))


class ContourEncoder:
    def __init__(self, series: Series, *, keyholes: bool) -> None:
        self._grid, self._keyholes = series.grid, keyholes
        self._slice_items = [_image_item(one, one.frame) for one in series.slices]
        self._series_items = list({one.uid: _image_item(one) for one in (*series.slices, *series.duplicates)}.values())
        self._openings = [
            _element("ContourImageSequence", item) + _element("ContourGeometricType", b"CLOSED_PLANAR")
            for item in self._slice_items
        ]

    def slice_reference(self, k: int) -> RawDataElement:
        return _raw_sequence("ContourImageSequence", [self._slice_items[k]])

    def series_references(self) -> RawDataElement:
        return _raw_sequence("ContourImageSequence", self._series_items)

    def contour_sequence(self, structure: Structure) -> RawDataElement:
        polygons = structure.polygons or trace(structure.mask, most_points=_MOST_POINTS, keyholes=self._keyholes)
        slices, _ = polygons.nearest_slices(self._grid)
        written = _decimal_strings(polygons, exact=bool(structure.polygons))
        items = [
            _encoded(
                ItemTag,
                self._openings[k] + _element("NumberOfContourPoints", b"%d" % size) + _element("ContourData", data),
            )
            for k, size, data in zip(slices.tolist(), polygons.sizes.tolist(), written, strict=True)
        ]
        return _raw_sequence("ContourSequence", items)


def can_be_written_unchanged(polygons: Polygons, grid: Grid) -> bool:
    """Whether another system's polygons keep to the rules that ours do."""
    return (
        polygons.nearest_slices(grid)[1].max() <= POSITION_TOLERANCE_MM
        and polygons.areas_mm2().min() > NO_AREA_MM2
        and max(map(len, _decimal_strings(polygons, exact=True))) <= MOST_COORDINATE_BYTES
    )


def is_our_encoding(element: object) -> bool:
    """pydicom gives the elements that it reads from an implicit VR file no VR."""
    return isinstance(element, RawDataElement) and element.is_implicit_VR and element.VR == "SQ"


def _image_item(one: Slice, frame: int | None = None) -> bytes:
    return _encoded(
        ItemTag,
        _element("ReferencedSOPClassUID", code(one.header, "SOPClassUID").encode(), b"\0")
        + _element("ReferencedSOPInstanceUID", one.uid.encode(), b"\0")
        + (b"" if frame is None else _element("ReferencedFrameNumber", b"%d" % (frame + 1))),
    )


def _decimal_strings(polygons: Polygons, *, exact: bool) -> list[bytes]:
    # Points on a lattice repeat few values, so each is formatted once.
    decimals = _MOST_DECIMALS if exact else _DECIMALS
    distinct, which = np.unique(polygons.points_mm.round(decimals).ravel() + 0.0, return_inverse=True)
    spellings = [(b"%.*f" % (decimals, value)).rstrip(b"0").rstrip(b".") for value in distinct.tolist()]
    words = np.array(spellings, object)[which].tolist()
    return [
        b"\\".join(words[3 * at : 3 * (at + size)]) for at, size in zip(polygons.starts, polygons.sizes, strict=True)
    ]


def _encoded(tag: int, value: bytes) -> bytes:
    return struct.pack("<HHI", tag >> 16, tag & 0xFFFF, len(value)) + value


def _element(keyword: str, value: bytes, padding: bytes = b" ") -> bytes:
    return _encoded(tag_of(keyword), value + padding * (len(value) % 2))


def _raw_sequence(keyword: str, items: list[bytes]) -> RawDataElement:
    value = b"".join(items)
    return RawDataElement(tag_of(keyword), "SQ", len(value), value, 0, is_implicit_VR=True, is_little_endian=True)
