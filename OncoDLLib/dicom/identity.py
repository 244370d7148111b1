"""What every DICOM object that OncoDL makes says about its patient, its study and itself."""

import copy
import io
from collections.abc import Iterable
from datetime import datetime

import numpy as np
from pydicom.charset import convert_encodings
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import UID, ImplicitVRLittleEndian, generate_uid
from pydicom.valuerep import format_number_as_ds

from OncoDLLib import __version__
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.headers import code

LATIN_1 = "ISO_IR 100"
UNREVIEWED_LABEL = "AI UNREVIEWED"

# Present even when empty.
COPIED_FROM_IMAGES = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime",
    "StudyID", "AccessionNumber", "ReferringPhysicianName", "FrameOfReferenceUID", "PositionReferenceIndicator",
)  # fmt: skip
_COPIED_IF_PRESENT = ("StudyDescription", "IssuerOfPatientID")
_IMPLEMENTATION_UID = UID("2.25.168041937285510364718296053712894407231")


def new_uid() -> UID:
    return generate_uid(prefix=None)


def item(**values: object) -> Dataset:
    dataset = Dataset()
    dataset.update(values)  # type: ignore[arg-type]
    return dataset


def decimals(values: np.ndarray) -> list[str]:
    return [format_number_as_ds(round(value, 9)) for value in np.ravel(values).astype(float).tolist()]


def copy_patient_and_study(dataset: Dataset, image: Dataset) -> None:
    for keyword in (*COPIED_FROM_IMAGES, *_COPIED_IF_PRESENT):
        if keyword in image:
            dataset[keyword] = copy.copy(image[keyword])
        elif keyword in COPIED_FROM_IMAGES:
            setattr(dataset, keyword, None)
        else:
            dataset.pop(keyword, None)


def mark_as_new_object(dataset: Dataset, sop_class_uid: UID, now: datetime) -> None:
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class_uid, new_uid()
    dataset.InstanceCreationDate, dataset.InstanceCreationTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    dataset.Manufacturer = dataset.ManufacturerModelName = "OncoDL"
    dataset.SoftwareVersions = __version__
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    dataset.file_meta.ImplementationClassUID = _IMPLEMENTATION_UID
    dataset.file_meta.ImplementationVersionName = f"ONCODL {__version__}"
    dataset.preamble = None


def character_set_for(texts: Iterable[str], image: Dataset) -> list[str]:
    """Latin-1, which every planning system reads; else the images' own set; else UTF-8."""
    characters = set("".join(texts))
    for terms in ([LATIN_1], code(image, "SpecificCharacterSet").split("\\")):
        encodings = convert_encodings(terms)
        if all(any(character.encode(encoding, "ignore") for encoding in encodings) for character in characters):
            return terms
    return ["ISO_IR 192"]


def file_contents(dataset: Dataset) -> bytes:
    file = io.BytesIO()
    try:
        dataset.save_as(file, implicit_vr=True, little_endian=True, enforce_file_format=True)
    except (TypeError, ValueError) as error:
        raise OncoDLError("A value copied from the source files is not valid DICOM. Export them again.") from error
    return file.getvalue()
