"""What an RT Plan prescribes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pydicom.dataset import Dataset

from OncoDLLib.dicom.headers import code, numbers


@dataclass(frozen=True)
class PlanFile:
    path: Path
    uid: str
    dose_gy: float | None  # the highest that any target volume is prescribed; points count only if there is none
    fractions: int | None

    @classmethod
    def of(cls, header: Dataset, path: Path) -> PlanFile:
        targets = [
            (code(item, "DoseReferenceStructureType") in ("SITE", "VOLUME"), float(dose_gy))
            for item in header.get("DoseReferenceSequence") or []
            for dose_gy in numbers(item, "TargetPrescriptionDose")
            if code(item, "DoseReferenceType") == "TARGET" and dose_gy > 0
        ]
        groups = header.get("FractionGroupSequence") or []
        fractions = sum(int(count) for group in groups for count in numbers(group, "NumberOfFractionsPlanned"))
        return cls(path, code(header, "SOPInstanceUID"), max(targets)[1] if targets else None, fractions or None)


def plan_uids_of(dose: Dataset) -> list[str]:
    return [code(item, "ReferencedSOPInstanceUID") for item in dose.get("ReferencedRTPlanSequence") or []]
