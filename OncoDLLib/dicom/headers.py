"""Quick, quiet access to DICOM header values."""

from functools import cache
from pathlib import Path

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileDataset
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag

from OncoDLLib.core.patient import Patient

_DEFERRED_ABOVE_BYTES = 4096
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")
_BULKY_RT_TAGS = {0x30060039, 0x300A00B0, 0x300A03A2}  # contours, beams and ion beams


def read_header(path: Path) -> FileDataset | None:
    """The file's header, with large values left on disk, or None if it is not DICOM."""
    with path.open("rb") as file:
        opening = file.read(132)
        if opening[128:] != b"DICM" and not opening.startswith(_FIRST_GROUPS):
            return None
        file.seek(0)
        return read_partial(file, _is_bulky_rt_content, defer_size=_DEFERRED_ABOVE_BYTES, force=True)


def _is_bulky_rt_content(tag: int, vr: str | None, length: int) -> bool:
    return int(tag) in _BULKY_RT_TAGS


@cache
def tag_of(keyword: str) -> BaseTag:
    return Tag(keyword)


def code(dataset: Dataset, keyword: str) -> str:
    """An ASCII value (UID, code, date, number) as it was written, or "".

    This skips pydicom's conversion, which is most of the cost of reading a series and which
    puts malformed values, identifiers among them, into warnings.
    """
    element = dataset.get_item(tag_of(keyword), keep_deferred=True)
    if element is None:
        return ""
    if isinstance(element, RawDataElement) and element.value is not None:
        return element.value.decode("latin-1").strip(" \0")
    return text(dataset, keyword)


def text(dataset: Dataset, keyword: str) -> str:
    """A value in the file's character set, or ""."""
    if keyword not in dataset or dataset[keyword].is_empty:
        return ""
    element = dataset[keyword]
    return "\\".join(map(str, element.value)) if element.VM > 1 else str(element.value).strip()


def numbers(dataset: Dataset, keyword: str) -> np.ndarray:
    """A decimal string's values. Raises ValueError if one is not a number."""
    written = code(dataset, keyword)
    return np.array(written.split("\\") if written else [], float)


def patient_of(dataset: Dataset) -> Patient:
    return Patient(
        text(dataset, "PatientName"),
        text(dataset, "PatientID"),
        code(dataset, "PatientBirthDate"),
        code(dataset, "PatientSex"),
    )
