"""Where each frame of a DICOM image lies, whichever way its kind of object says so."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset, FileDataset

from OncoDLLib.dicom.headers import code, numbers

MAX_SIDE_PX, MAX_FRAMES = 8192, 20_000
_GROUPS_THAT_MATTER = (
    "PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "PixelValueTransformationSequence",
    "FrameContentSequence", "MREchoSequence", "MRImageFrameTypeSequence", "RespiratorySynchronizationSequence",
)  # fmt: skip


class NoGeometryError(ValueError):
    """The object is an image, but does not say where in the patient it lies."""


@dataclass(frozen=True, eq=False)
class Slice:
    header: FileDataset
    values: Dataset  # this frame's attributes: for a single-frame file, the header itself
    frame: int | None  # from 0, in a multi-frame file
    uid: str
    position_mm: np.ndarray
    steps_mm: np.ndarray
    shape: tuple[int, int]

    @property
    def path(self) -> Path:
        return Path(str(self.header.filename))

    @property
    def rescale(self) -> tuple[float, float]:
        slope = code(self.header, "DoseGridScaling") or code(self.values, "RescaleSlope")
        return float(slope or 1), float(code(self.values, "RescaleIntercept") or 0)


def slices_of(header: FileDataset) -> list[Slice]:
    """Raises ValueError if the geometry is malformed."""
    count = int(code(header, "NumberOfFrames") or 1)
    if count > MAX_FRAMES or max(header.Rows, header.Columns) > MAX_SIDE_PX:
        raise OverflowError
    if "PerFrameFunctionalGroupsSequence" in header:
        shared = header.get("SharedFunctionalGroupsSequence") or []
        frames = zip(range(count), header.PerFrameFunctionalGroupsSequence, strict=True)
        return [_slice(header, _flattened(*shared, groups), frame) for frame, groups in frames]
    if code(header, "Modality") == "NM":
        return _tomographic_slices(header, count)
    if "GridFrameOffsetVector" in header:
        # Relative to the first frame, or absolute z on an axial grid (PS3.3 C.8.8.3.2): the differences are alike.
        offsets_mm = numbers(header, "GridFrameOffsetVector").reshape(count)
        return _along_normal(_slice(header, header, 0), offsets_mm - offsets_mm[0])
    if count > 1:
        raise NoGeometryError
    return [_slice(header, header, None)]


def _slice(header: FileDataset, values: Dataset, frame: int | None) -> Slice:
    position_mm = numbers(values, "ImagePositionPatient")
    if not position_mm.size:
        raise NoGeometryError
    # DICOM gives the direction along a row first, but the spacing between rows first (PS3.3 C.7.6.2).
    directions = numbers(values, "ImageOrientationPatient").reshape(2, 3)[::-1]
    spacing_mm = numbers(values, "PixelSpacing").reshape(2, 1)
    is_square = np.abs(directions @ directions.T - np.eye(2)).max() < 0.01
    if not (is_square and spacing_mm.min() > 0 and np.isfinite([*position_mm, spacing_mm.max()]).all()):
        raise ValueError("no valid orientation, spacing or position")
    uid, shape = code(header, "SOPInstanceUID"), (int(header.Rows), int(header.Columns))
    return Slice(header, values, frame, uid, position_mm.reshape(3), directions * spacing_mm, shape)


def _flattened(*groups: Dataset) -> Dataset:
    values = Dataset()
    for group in groups:
        for keyword in _GROUPS_THAT_MATTER:
            for item in group.get(keyword) or []:
                values.update(item)
    return values


def _tomographic_slices(header: FileDataset, count: int) -> list[Slice]:
    if "RECON TOMO" not in code(header, "ImageType"):
        raise NoGeometryError
    values = Dataset()
    values.update(header.DetectorInformationSequence[0])
    for keyword in ("PixelSpacing", "RescaleSlope", "RescaleIntercept"):
        if keyword in header:
            values[keyword] = header[keyword]
    # The spacing is signed: negative stacks the slices against the normal (PS3.3 C.8.4.15).
    return _along_normal(_slice(header, values, 0), np.arange(count) * float(code(header, "SpacingBetweenSlices")))


def _along_normal(first: Slice, offsets_mm: np.ndarray) -> list[Slice]:
    normal = np.cross(*first.steps_mm[::-1])
    positions_mm = first.position_mm + offsets_mm[:, None] * normal / np.linalg.norm(normal)
    return [
        Slice(first.header, first.values, frame, first.uid, position_mm, first.steps_mm, first.shape)
        for frame, position_mm in enumerate(positions_mm)
    ]
