"""Quick, quiet access to DICOM header values."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileDataset
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from OncoDLLib.core.patient import Patient

_DEFERRED_ABOVE_BYTES = 4096
_MOST_INFLATED_BYTES = 256 * 1024**2
_BINARY_KEYWORDS = {"NominalPercentageOfRespiratoryPhase", "EffectiveEchoTime", "TemporalPositionIndex"}
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")
_ROWS_TAG = 0x00280010
_BULKY_RT_TAGS = {0x30060039, 0x300A00B0, 0x300A03A2}  # contours, beams and ion beams


def read_header(path: Path, stop_at: Callable[[int, str | None, int], bool] | None = None) -> FileDataset | None:
    """The file's header, with large values left on disk, or None if it is not DICOM."""
    with path.open("rb") as file:
        opening = file.read(1024)
        if opening[128:132] != b"DICM" and not opening.startswith(_FIRST_GROUPS):
            return None
        refuse_endless_inflation(opening, file)
        file.seek(0)
        return read_partial(file, stop_at or _BeforeRtBulk(), defer_size=_DEFERRED_ABOVE_BYTES, force=True)


def refuse_endless_inflation(opening: bytes, file: BinaryIO) -> None:
    """pydicom inflates a deflated file whole, in memory. Raises OverflowError for one that is too large."""
    if DeflatedExplicitVRLittleEndian.encode() in opening:
        file.seek(144 + int.from_bytes(opening[140:144], "little"))  # past the file meta information
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while chunk := file.read(1 << 14):
            size += len(inflater.decompress(chunk))
            if size > _MOST_INFLATED_BYTES:
                raise OverflowError


class _BeforeRtBulk:
    """Stops at a structure set's contours or a plan's beams. A dose can have contours too, ahead of its pixels."""

    _is_image = False

    def __call__(self, tag: int, vr: str | None, length: int) -> bool:
        if (number := int(tag)) == _ROWS_TAG:
            self._is_image = True
        return number in _BULKY_RT_TAGS and not self._is_image


@cache
def tag_of(keyword: str) -> BaseTag:
    return Tag(keyword)


def code(dataset: Dataset, keyword: str) -> str:
    """An ASCII value (UID, code, date, number) as it was written, or "".

    This skips pydicom's conversion, which is most of the cost of reading a series and which
    puts malformed values, identifiers among them, into warnings.
    """
    written = _as_written(dataset, keyword)
    return text(dataset, keyword) if written is None else written.decode("latin-1").strip(" \0")


def _as_written(dataset: Dataset, keyword: str) -> bytes | None:
    """None if the value has to go through pydicom."""
    element = dataset.get_item(tag_of(keyword), keep_deferred=True)
    if element is None:
        return b""
    return element.value if isinstance(element, RawDataElement) and keyword not in _BINARY_KEYWORDS else None


def private_code(dataset: Dataset, tag: int) -> str:
    value = dataset[tag].value if tag in dataset else None
    return value.decode("latin-1").strip(" \0") if isinstance(value, bytes) else str(value or "")


def text(dataset: Dataset, keyword: str) -> str:
    """A value in the file's character set, or ""."""
    written = _as_written(dataset, keyword)
    if written is not None and written.isascii() and b"\x1b" not in written:  # an escape changes the character set
        return written.decode().strip(" \0")
    if (element := dataset[keyword]).is_empty:
        return ""
    return "\\".join(map(str, element.value)) if element.VM > 1 else str(element.value).strip()


def numbers(dataset: Dataset, keyword: str) -> np.ndarray:
    """A decimal string's values. Raises ValueError if one is not a number."""
    written = code(dataset, keyword)
    return np.array(written.split("\\") if written else [], float)


def referenced_series_uids(structure_set: Dataset) -> frozenset[str]:
    return frozenset(
        code(series, "SeriesInstanceUID")
        for frame in structure_set.get("ReferencedFrameOfReferenceSequence") or []
        for study in frame.get("RTReferencedStudySequence") or []
        for series in study.get("RTReferencedSeriesSequence") or []
    ) - {""}


def patient_of(dataset: Dataset) -> Patient:
    return Patient(
        text(dataset, "PatientName"),
        text(dataset, "PatientID"),
        code(dataset, "PatientBirthDate"),
        code(dataset, "PatientSex"),
    )


def age_years(header: Dataset) -> float | None:
    """Whole years at the study. Anonymised files often have a made-up birth date, so a stated age comes first."""
    if (age := code(header, "PatientAge")).endswith("Y") and age[:-1].isdigit():
        return int(age[:-1]) or None
    born, studied = code(header, "PatientBirthDate"), code(header, "StudyDate")
    if not (len(born) == len(studied) == 8 and (born + studied).isdigit()) or born in ("19000101", "00010101"):
        return None
    return years if 0 < (years := (int(studied) - int(born)) // 10_000) <= 120 else None
