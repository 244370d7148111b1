"""The stored case. docs/case-format.md describes it; any change here needs a new version and a migration."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from OncoDLLib.core.patient import Patient
from OncoDLLib.core.record import Record
from OncoDLLib.workflow.protocol import ModelUse, StructureSpec

FORMAT_VERSION = 1

State = Literal["proposed", "edited", "accepted", "rejected"]
Digest = str  # the SHA-256 that names an array in the case
Vector = tuple[float, float, float]


class ImageRecord(Record):
    """An image that the case refers to. Its voxels stay where they are."""

    modality: str
    summary: str
    series_uid: str
    frame_uid: str
    paths: tuple[str, ...]
    shape: tuple[int, int, int]
    origins_mm: Digest
    steps_mm: Digest


class StoredMask(Record):
    start: tuple[int, int, int]
    voxels: Digest


class ImportedRoi(Record):
    """The polygons that a structure came with, which are exported for as long as it is not edited."""

    structure_set_uid: str
    roi_number: int
    points_mm: Digest
    ring_sizes: Digest


class StructureRecord(Record):
    image: str  # a key of CaseRecord.images
    spec: StructureSpec
    state: State
    mask: StoredMask
    first_mask: StoredMask  # as proposed or imported
    model: ModelUse | None = None
    imported: ImportedRoi | None = None
    grade: str = ""
    comment: str = ""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def is_edited(self) -> bool:
        return self.mask != self.first_mask


class RegistrationRecord(Record):
    moving_image: str
    fixed_image: str
    rotation: tuple[Vector, Vector, Vector]  # fixed = rotation @ moving + translation, in LPS mm
    translation_mm: Vector
    origin: str  # a REG object's UID, or the method's name
    approved: bool


class ResultRecord(Record):
    """A prediction or map. It is stale once any of its inputs differs from the case's."""

    task: str
    model: ModelUse
    input_masks: dict[str, StoredMask]
    input_values: dict[str, JsonValue]
    values: dict[str, JsonValue]
    arrays: dict[str, Digest]


class CaseRecord(Record):
    patient: Patient
    images: dict[str, ImageRecord] = Field(default_factory=dict)  # by fingerprint
    structures: tuple[StructureRecord, ...] = ()
    registrations: tuple[RegistrationRecord, ...] = ()
    clinical: dict[str, JsonValue] = Field(default_factory=dict)
    results: tuple[ResultRecord, ...] = ()


class Event(Record):
    """One line of the history."""

    time: datetime
    user: str
    action: str
    details: dict[str, JsonValue]
