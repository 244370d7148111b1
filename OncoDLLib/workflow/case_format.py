"""The stored case. docs/case-format.md describes it; a change to a released one needs a version and a migration."""

import hashlib
import json
from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from OncoDLLib.core.patient import Patient
from OncoDLLib.core.record import Record
from OncoDLLib.workflow.protocol import ModelUse, StructureSpec

FORMAT_VERSION = 1

GRADES = {"1": "unusable", "2": "major edits", "3": "minor edits", "4": "usable as it is", "5": "as I would draw it"}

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
    doubt: StoredMask | None = None  # where the model was unsure
    grade: str = ""  # one of GRADES
    comment: str = ""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def is_untouched(self) -> bool:
        """Nobody has imported, edited, graded or decided on it."""
        return self.state == "proposed" and not (self.spec.origin or self.grade or self.comment)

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


class Listing(Record):
    """The case's line on the worklist."""

    image: str
    source_key: str
    paths: tuple[str, ...]  # the image's files and then the patient's others; or one image file or zip
    added: datetime
    files_seen: datetime


class SignedStructure(Record):
    state: State
    grade: str
    comment: str
    volume_ml: float
    dice: float  # with the contour as it was proposed or imported
    added_path_mm: float


class SignOff(Record):
    image: str
    digest: str  # CaseRecord.structures_digest when it was signed
    reviewer: str
    account: str  # the system's user
    time: datetime
    seconds_spent: float
    models: dict[str, str]  # titles by checksum
    input_uids: tuple[str, ...]
    structures: dict[str, SignedStructure]

    def __str__(self) -> str:
        minutes, seconds = divmod(round(self.seconds_spent), 60)
        return (
            f"Signed by {self.reviewer} on {self.time.astimezone():%Y-%m-%d %H:%M %Z}, after {minutes} min {seconds} s."
        )


class CaseRecord(Record):
    patient: Patient
    images: dict[str, ImageRecord] = Field(default_factory=dict)  # by fingerprint
    structures: tuple[StructureRecord, ...] = ()
    registrations: tuple[RegistrationRecord, ...] = ()
    clinical: dict[str, JsonValue] = Field(default_factory=dict)
    results: tuple[ResultRecord, ...] = ()
    listing: Listing | None = None
    seconds_spent: dict[str, float] = Field(default_factory=dict)  # by image
    sign_offs: tuple[SignOff, ...] = ()

    def structures_digest(self, image: str) -> str:
        own = [
            [one.name, one.spec.roi_type, one.state, one.mask.start, one.mask.voxels, one.grade, one.comment]
            for one in self.structures
            if one.image == image
        ]
        return hashlib.sha256(json.dumps(own).encode()).hexdigest()

    def sign_off_of(self, image: str) -> SignOff | None:
        """The latest, if it covers the structures as they are now."""
        latest = next((one for one in reversed(self.sign_offs) if one.image == image), None)
        return latest if latest and latest.digest == self.structures_digest(image) else None


class Event(Record):
    """One line of the history."""

    time: datetime
    user: str
    action: str
    details: dict[str, JsonValue]
