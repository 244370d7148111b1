"""Spatial Registration objects (PS3.3 C.20.2)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import SpatialRegistrationStorage

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.rigid import IDENTITY, Rigid
from OncoDLLib.dicom import identity
from OncoDLLib.dicom.headers import code, numbers, patient_of
from OncoDLLib.dicom.identity import UNREVIEWED_LABEL, item
from OncoDLLib.dicom.series import Series


@dataclass(frozen=True, eq=False)
class RegistrationFile:
    path: Path
    patient: Patient
    uid: str
    label: str
    matrices: dict[str, np.ndarray]  # from each frame of reference to the object's own
    divided: frozenset[str] = frozenset()  # frames whose series it moves differently, for which it is not used

    @classmethod
    def of(cls, header: Dataset, path: Path) -> RegistrationFile:
        matrices, divided = {code(header, "FrameOfReferenceUID"): np.eye(4)}, set()
        for entry in header.RegistrationSequence:
            matrix = np.eye(4)
            for step in entry.MatrixRegistrationSequence[0].MatrixSequence:  # the first is applied first
                matrix = numbers(step, "FrameOfReferenceTransformationMatrix").reshape(4, 4) @ matrix
            if not np.allclose(
                matrices.setdefault(frame := code(entry, "FrameOfReferenceUID"), matrix), matrix, atol=1e-4
            ):
                divided.add(frame)
        matrices.pop("", None)
        uid, label = code(header, "SOPInstanceUID"), code(header, "ContentLabel")
        return cls(path, patient_of(header), uid, label, matrices, frozenset(divided))

    def links(self, moving: Series, fixed: Series) -> bool:
        return self.patient.id == fixed.patient.id and self.matrices.keys() >= {moving.frame_uid, fixed.frame_uid}

    def between(self, moving: Series, fixed: Series) -> Rigid:
        if not self.links(moving, fixed):
            raise OncoDLError(f"{self.path.name} does not register {moving.summary} to {fixed.summary}.")
        return self.between_frames(moving.frame_uid, fixed.frame_uid)

    def between_frames(self, moving_uid: str, fixed_uid: str) -> Rigid:
        if self.divided & {moving_uid, fixed_uid}:
            raise OncoDLError(
                f"{self.path.name} moves series of one frame of reference differently, so it is not used."
            )
        return Rigid(self.matrices[moving_uid]).then(Rigid(self.matrices[fixed_uid]).inverse())


def encode_registration(moving: Series, fixed: Series, rigid: Rigid, *, reviewed: bool) -> bytes:
    if not (moving.frame_uid and fixed.frame_uid) or moving.frame_uid == fixed.frame_uid:
        raise OncoDLError("A REG object joins two frames of reference, and these series do not have two.")
    now, dataset = datetime.now(), Dataset()
    identity.copy_patient_and_study(dataset, fixed.header)
    identity.mark_as_new_object(dataset, SpatialRegistrationStorage, now)
    dataset.Modality, dataset.SeriesInstanceUID, dataset.SeriesNumber = "REG", identity.new_uid(), 901
    dataset.ContentLabel = "ONCODL APPROVED" if reviewed else UNREVIEWED_LABEL
    dataset.ContentDescription = dataset.SeriesDescription = f"Rigid, {moving.modality} to {fixed.modality}"
    dataset.ContentDate, dataset.ContentTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    dataset.InstanceNumber, dataset.ContentCreatorName, dataset.Laterality = 1, "", ""
    dataset.RegistrationSequence = [
        _entry(fixed, IDENTITY, ("125021", "DCM", "Frame of Reference Identity")),
        _entry(moving, rigid, ("125024", "DCM", "Image Content-based Alignment")),
    ]
    in_this_study = moving.study_uid == fixed.study_uid
    dataset.ReferencedSeriesSequence = _series_references([fixed, moving] if in_this_study else [fixed])
    if not in_this_study:
        other = item(StudyInstanceUID=moving.study_uid, ReferencedSeriesSequence=_series_references([moving]))
        dataset.StudiesContainingOtherReferencedInstancesSequence = [other]
    dataset.SpecificCharacterSet = identity.character_set_for(map(str, dataset.values()), fixed.header)
    return identity.file_contents(dataset)


def _entry(series: Series, rigid: Rigid, kind: Sequence[str]) -> Dataset:
    matrix = item(
        FrameOfReferenceTransformationMatrixType="RIGID",
        FrameOfReferenceTransformationMatrix=identity.decimals(rigid.matrix),
    )
    how = item(CodeValue=kind[0], CodingSchemeDesignator=kind[1], CodeMeaning=kind[2])
    return item(
        FrameOfReferenceUID=series.frame_uid,
        ReferencedImageSequence=_image_references(series),
        MatrixRegistrationSequence=[item(MatrixSequence=[matrix], RegistrationTypeCodeSequence=[how])],
    )


def _series_references(all_series: list[Series]) -> list[Dataset]:
    return [item(SeriesInstanceUID=one.uid, ReferencedInstanceSequence=_image_references(one)) for one in all_series]


def _image_references(series: Series) -> list[Dataset]:
    classes = {one.uid: code(one.header, "SOPClassUID") for one in series.slices}
    return [item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=uid) for uid, kind in classes.items()]
