"""Writing a simulated volume as a DICOM series."""

from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import CTImageStorage, MRImageStorage

from OncoDLLib.core.files import write_new_files
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom import identity

_BY_MODALITY: dict[str, dict[str, object]] = {
    "CT": {"RescaleIntercept": 0, "RescaleSlope": 1, "RescaleType": "HU", "KVP": None, "AcquisitionNumber": 1},
    "MR": {
        "ScanningSequence": "RM", "SequenceVariant": "NONE", "ScanOptions": None, "MRAcquisitionType": "3D",
        "RepetitionTime": None, "EchoTime": None, "EchoTrainLength": None,
    },
}  # fmt: skip


def write_simulated_series(volume: Volume, folder: Path, patient: Patient, position: str = "HFS") -> list[Path]:
    """One file a slice, in a new study, each marked as simulated."""
    grid, now = volume.grid, datetime.now()
    image = Dataset()
    image.SpecificCharacterSet = identity.character_set_for([patient.name, patient.id], image)
    image.PatientName, image.PatientID = patient.name, patient.id
    image.PatientBirthDate, image.PatientSex = patient.birth_date, patient.sex
    image.StudyInstanceUID, image.SeriesInstanceUID, image.FrameOfReferenceUID = (identity.new_uid() for _ in range(3))
    image.StudyDate, image.StudyTime, image.StudyID = f"{now:%Y%m%d}", f"{now:%H%M%S}", "SIMULATED"
    image.AccessionNumber = image.ReferringPhysicianName = image.PositionReferenceIndicator = ""
    image.StudyDescription = image.SeriesDescription = image.ImageComments = "SIMULATED, not a patient"
    image.Modality, image.SeriesNumber, image.PatientPosition = volume.modality, 1, position
    image.ImageType, image.BodyPartExamined = ["DERIVED", "SECONDARY", "AXIAL"], "HEAD"
    image.ImageOrientationPatient = identity.decimals((grid.steps_mm / grid.pixel_mm[:, None])[::-1])
    image.PixelSpacing = identity.decimals(grid.pixel_mm)
    for keyword, value in _BY_MODALITY[volume.modality].items():
        setattr(image, keyword, value)

    contents = {}
    for k, pixels in enumerate(volume.voxels):
        identity.mark_as_new_object(image, CTImageStorage if volume.modality == "CT" else MRImageStorage, now)
        image.InstanceNumber, image.ImagePositionPatient = k + 1, identity.decimals(grid.origins_mm[k])
        image.SliceThickness = identity.decimals(grid.slabs_mm[k])
        image.set_pixel_data(np.rint(pixels).astype(np.int16), "MONOCHROME2", 16, generate_instance_uid=False)
        contents[folder / f"{volume.modality}{k + 1:04d}.dcm"] = identity.file_contents(image)
    write_new_files(contents)
    return list(contents)
