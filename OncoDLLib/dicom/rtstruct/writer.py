"""Making a structure set: a new one, or a copy of an existing one with structures added."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.uid import RTStructureSetStorage
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import POSITION_TOLERANCE_MM
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom import identity
from OncoDLLib.dicom.headers import code, referenced_series_uids, tag_of, text
from OncoDLLib.dicom.rtstruct.contour_encoding import ContourEncoder, is_our_encoding
from OncoDLLib.dicom.rtstruct.reader import StructureSet
from OncoDLLib.dicom.series import Series

_STUDY_SOP_CLASS = "1.2.840.10008.3.1.2.3.1"  # retired, but what planning systems expect here
_LONGEST_LABEL, _LONGEST_NAME, _LONGEST_DESCRIPTION = 16, 64, 1024
_NOT_TRUE_OF_A_COPY = (
    "ReviewDate", "ReviewTime", "ReviewerName", "StationName", "DeviceSerialNumber", "InstanceCreatorUID",
    "DigitalSignaturesSequence", "MACParametersSequence", "StructureSetName", "SeriesDate", "SeriesTime",
    "ReferencedSeriesSequence", "StudiesContainingOtherReferencedInstancesSequence",
)  # fmt: skip


@dataclass(frozen=True)
class EncodedSet:
    contents: bytes
    added_numbers: list[int]  # the ROI number of each structure given
    notes: list[str]


def encode_structure_set(
    series: Series,
    structures: Sequence[Structure],
    label: str,
    base: StructureSet | None = None,
    *,
    keyholes: bool = False,
) -> EncodedSet:
    """The file's contents. A base is used up: its dataset becomes the copy."""
    _refuse_unwritable(series, structures, label)
    encoder = ContourEncoder(series, keyholes=keyholes)
    notes: list[str] = []
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values
        dataset = _as_copy(base, series, encoder, notes) if base else _empty_set()
        _write_headers(dataset, series, encoder, label)
        taken_names = {roi.name.casefold() for roi in base.rois} if base else set()
        first_number = 1 + max([0, *_numbers_in_use(dataset)])
        for number, structure in enumerate(structures, first_number):
            name = free_name(structure.name, taken_names)
            if name != structure.name:
                notes.append(f"The set already has {structure.name}, so the new one is named {name}.")
            _add_roi(dataset, number, name, structure, series, encoder)

        dataset.SpecificCharacterSet = identity.character_set_for(_texts(dataset), series.header)
        if text(dataset, "SpecificCharacterSet") != identity.LATIN_1:
            notes.append("Some text is outside Latin-1. Check the names after import.")
        contents = identity.file_contents(dataset)
    return EncodedSet(contents, [first_number + n for n in range(len(structures))], notes)


def _refuse_unwritable(series: Series, structures: Sequence[Structure], label: str) -> None:
    uids = [one.uid and f"{one.uid} {one.frame}" for one in series.slices]
    if not all([series.frame_uid, series.study_uid, series.uid, *uids]) or len(set(uids)) < len(uids):
        raise OncoDLError(
            "The images lack a frame of reference or unique UIDs, so no planning system could attach contours to "
            "them. Export the images again with their UIDs."
        )
    if series.is_dose:
        raise OncoDLError("Contours belong on the planning CT, not on a dose. Open the CT.")
    if not structures:
        raise OncoDLError("There is no structure to export.")
    for value, longest in [(label, _LONGEST_LABEL), *((structure.name, _LONGEST_NAME) for structure in structures)]:
        if not 0 < len(value.strip().encode()) <= longest or re.search(r"[\\\x00-\x1f]", value):
            raise OncoDLError(f"{value!r} cannot be a DICOM name: use 1 to {longest} characters and no backslash.")
    if len({structure.name.strip().casefold() for structure in structures}) < len(structures):
        raise OncoDLError("Two structures have the same name. Rename one.")
    for structure in structures:
        if structure.mask.is_empty and not structure.polygons:
            raise OncoDLError(f"{structure.name} is empty, so it cannot be exported.")
        if not structure.mask.grid.matches(series.grid):
            raise OncoDLError(f"{structure.name} was not drawn on {series.summary}.")


def _item(*encoded: RawDataElement, **values: object) -> Dataset:
    item = identity.item(**values)
    for element in encoded:
        _put_encoded(item, element)
    return item


def _put_encoded(item: Dataset, element: RawDataElement) -> None:
    item[element.tag] = element
    # Only then does pydicom write the element's bytes without parsing them first.
    item.set_original_encoding(True, True, item._character_set)


def _empty_set() -> Dataset:
    return _item(StructureSetROISequence=[], ROIContourSequence=[], RTROIObservationsSequence=[])


def _as_copy(base: StructureSet, series: Series, encoder: ContourEncoder, notes: list[str]) -> Dataset:
    base.refuse_unless_drawn_on(series)
    if (referenced := referenced_series_uids(base.dataset)) and series.uid not in referenced:
        raise OncoDLError(f"The structure set {base.label!r} was drawn on another series than {series.summary}.")
    old = base.dataset
    for keyword in identity.COPIED_FROM_IMAGES:
        if keyword in old and text(old, keyword) != text(series.header, keyword):
            notes.append(f"Repaired: {keyword} of {base.label!r} differed from the images', and is now theirs.")
    try:
        for item in _items(old):
            item.pop("SpecificCharacterSet", None)  # all text is decoded by now, and is written in one character set
    except Exception as error:  # pydicom raises many types on damaged files
        raise OncoDLError(f"The structure set {base.label!r} is damaged, so it cannot be copied.") from error
    for roi in base.rois:
        slices, offsets_mm = roi.polygons.nearest_slices(series.grid)
        for contour, k, offset_mm in zip(roi.closed_contours, slices, offsets_mm, strict=True):
            if offset_mm <= POSITION_TOLERANCE_MM:
                _put_encoded(contour, encoder.slice_reference(k))
    dataset = Dataset({element.tag: element for element in old if element.keyword not in _NOT_TRUE_OF_A_COPY})
    dataset.PredecessorStructureSetSequence = [
        _item(ReferencedSOPClassUID=RTStructureSetStorage, ReferencedSOPInstanceUID=code(old, "SOPInstanceUID"))
    ]
    for observation in dataset.RTROIObservationsSequence:
        observation.setdefault("ROIInterpreter", "")
    return dataset


def _items(dataset: Dataset) -> Iterator[Dataset]:
    """The dataset and those nested in it, with every value decoded but coordinates and what we encoded ourselves."""
    for tag in list(dataset.keys()):
        if tag != tag_of("ContourData") and not is_our_encoding(dataset.get_item(tag)) and dataset[tag].VR == "SQ":
            for item in dataset[tag].value:
                yield from _items(item)
    yield dataset


def _texts(dataset: Dataset) -> Iterator[str]:
    for item in _items(dataset):
        for element in item.elements():
            if not isinstance(element, RawDataElement) and element.VR in CUSTOMIZABLE_CHARSET_VR:
                yield str(element.value)


def _write_headers(dataset: Dataset, series: Series, encoder: ContourEncoder, label: str) -> None:
    now = datetime.now()
    identity.copy_patient_and_study(dataset, series.header)
    identity.mark_as_new_object(dataset, RTStructureSetStorage, now)
    dataset.Modality, dataset.ApprovalStatus = "RTSTRUCT", "UNAPPROVED"
    dataset.SeriesInstanceUID, dataset.SeriesNumber, dataset.InstanceNumber = identity.new_uid(), 900, 1
    dataset.SeriesDescription = dataset.StructureSetLabel = label
    dataset.StructureSetDate, dataset.StructureSetTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    dataset.OperatorsName = ""
    referenced_series = _item(encoder.series_references(), SeriesInstanceUID=series.uid)
    study = _item(
        ReferencedSOPClassUID=_STUDY_SOP_CLASS,
        ReferencedSOPInstanceUID=series.study_uid,
        RTReferencedSeriesSequence=[referenced_series],
    )
    dataset.ReferencedFrameOfReferenceSequence = [
        _item(FrameOfReferenceUID=series.frame_uid, RTReferencedStudySequence=[study])
    ]


def _numbers_in_use(dataset: Dataset) -> Iterator[int]:
    """ROI and observation numbers, and references to ROIs that are gone: a new ROI must match none of them."""
    for item in (*dataset.StructureSetROISequence, *dataset.ROIContourSequence, *dataset.RTROIObservationsSequence):
        for keyword in ("ROINumber", "ReferencedROINumber", "ObservationNumber"):
            if code(item, keyword).isdigit():
                yield int(code(item, keyword))


def free_name(name: str, taken: set[str]) -> str:
    free, copies = name, 1
    while free.casefold() in taken:
        copies += 1
        free = f"{name[: _LONGEST_NAME - 4]}^{copies}"  # TG-263 keeps custom text after a caret
    taken.add(free.casefold())
    return free


def _add_roi(
    dataset: Dataset, number: int, name: str, structure: Structure, series: Series, encoder: ContourEncoder
) -> None:
    dataset.StructureSetROISequence.append(
        _item(
            ROINumber=number,
            ReferencedFrameOfReferenceUID=series.frame_uid,
            ROIName=name,
            ROIDescription=structure.description[:_LONGEST_DESCRIPTION],
            ROIVolume=f"{structure.mask.volume_ml:.3f}",
            ROIGenerationAlgorithm=structure.algorithm,
        )
    )
    contours = encoder.contour_sequence(structure)
    dataset.ROIContourSequence.append(
        _item(contours, ROIDisplayColor=list(structure.colour), ReferencedROINumber=number)
    )
    dataset.RTROIObservationsSequence.append(
        _item(
            ObservationNumber=number,
            ReferencedROINumber=number,
            RTROIInterpretedType=structure.roi_type,
            ROIInterpreter="",
        )
    )
