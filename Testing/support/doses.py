"""Simulated doses and plans, as DICOM."""

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, RTDoseStorage, RTPlanStorage, generate_uid


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def _save(path, series, sop_class, **values):
    dataset = item(SOPClassUID=sop_class, SOPInstanceUID=generate_uid(), SeriesInstanceUID=generate_uid(), **values)
    header = pydicom.dcmread(series.paths[0], stop_before_pixels=True)
    for keyword in ("PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID", "FrameOfReferenceUID"):
        dataset.setdefault(keyword, header[keyword].value)
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return dataset.SOPInstanceUID


def write_plan(path, series, dose_gy=30, fractions=10):
    target = item(DoseReferenceType="TARGET", DoseReferenceStructureType="SITE", TargetPrescriptionDose=dose_gy)
    groups = [item(NumberOfFractionsPlanned=fractions)]
    return _save(
        path, series, RTPlanStorage, Modality="RTPLAN", DoseReferenceSequence=[target], FractionGroupSequence=groups
    )


def write_dose(path, series, dose, plan_uid="1.2.3", **changes):
    """The dose's grid is axial and even."""
    grid = dose.grid
    values = {
        "Modality": "RTDOSE", "DoseUnits": "GY", "DoseType": "PHYSICAL", "DoseSummationType": "PLAN",
        "DoseGridScaling": 1e-4, "ReferencedRTPlanSequence": [item(ReferencedSOPInstanceUID=plan_uid)],
        "ImagePositionPatient": grid.origins_mm[0].round(4).tolist(), "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": grid.pixel_mm.round(6).tolist(), "NumberOfFrames": grid.shape[0],
        "GridFrameOffsetVector": (grid.levels_mm - grid.levels_mm[0]).round(4).tolist(),
        "Rows": grid.rows, "Columns": grid.columns, "SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 32, "BitsStored": 32, "HighBit": 31, "PixelRepresentation": 0,
        "PixelData": np.rint(dose.voxels / 1e-4).astype("<u4").tobytes(),
    }  # fmt: skip
    _save(path, series, RTDoseStorage, **values | changes)
    return path
