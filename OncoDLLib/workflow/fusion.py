"""A second image laid over the one being contoured, and the right to use it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.rigid import IDENTITY, Rigid
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.identity import UNREVIEWED_LABEL
from OncoDLLib.dicom.scan import scan_files
from OncoDLLib.workflow.images import Image, Source

COMPUTED = "OncoDL's rigid registration"


@dataclass(frozen=True)
class Alignment:
    rigid: Rigid  # from the overlay to the image
    origin: str
    approved: bool

    @property
    def is_ours(self) -> bool:
        return self.origin == COMPUTED

    def __str__(self) -> str:
        shift = ", ".join(f"{mm:.1f}" for mm in self.rigid.translation_mm.round(1) + 0.0)
        moves = "" if np.allclose(self.rigid.matrix, np.eye(4)) else f" ({self.rigid.degrees:.1f} degrees; {shift} mm)"
        return f"{self.origin}{moves}"


SHARED_FRAME = Alignment(IDENTITY, "their shared frame of reference", approved=True)
SHARED_COORDINATES = Alignment(IDENTITY, "their files' coordinates", approved=True)


@dataclass(frozen=True)
class Fusion:
    overlay: Image
    alignment: Alignment

    @property
    def volume(self) -> Volume:
        """The overlay in the image's frame, for looking at."""
        return self.alignment.rigid.volume(self.overlay.volume)

    def readout(self, point_mm: np.ndarray) -> str:
        """The overlay's nearest voxel, with its unit."""
        volume = self.overlay.volume
        index = np.rint(volume.grid.to_index(self.alignment.rigid.inverse().points(point_mm))).astype(int)
        is_inside = (index >= 0).all() and (index < volume.grid.shape).all()
        return f"overlay {volume.voxels[tuple(index)]:.4g} {self.overlay.unit}" if is_inside else ""

    def approved_rigid(self) -> Rigid:
        if not self.alignment.approved:
            raise OncoDLError("The registration is not approved. Look at it in every view, then approve it.")
        return self.alignment.rigid

    def __str__(self) -> str:
        return f"{self.overlay.source.summary}, aligned by {self.alignment}"


def refuse_other_patient(overlay: Source, image: Source) -> None:
    theirs, ours = overlay.patient, image.patient
    if theirs.id != ours.id or (theirs.birth_date and ours.birth_date and theirs.birth_date != ours.birth_date):
        raise OncoDLError(f"{overlay.summary} belongs to {theirs}, not to {ours}, or gives another birth date.")
    if not ours.id and theirs.name != ours.name:
        raise OncoDLError(f"{overlay.summary} belongs to {theirs}, not to {ours}.")


def known_alignment(overlay: Source, image: Source) -> Alignment | None:
    """From a shared frame of reference or a REG object. One of several that disagree still needs approval."""
    refuse_other_patient(overlay, image)
    moving, fixed = overlay.series, image.series
    if not (moving and fixed and moving.frame_uid):
        return None
    linking = [found for found in (*image.registrations, *overlay.registrations) if found.links(moving, fixed)]
    usable = [found for found in linking if not found.divided & {moving.frame_uid, fixed.frame_uid}]
    if moving.frame_uid == fixed.frame_uid:
        disputed = Alignment(IDENTITY, f"{SHARED_FRAME.origin}, within which a REG object moves a series", False)
        return SHARED_FRAME if usable == linking else disputed
    if not (linking := usable):
        return None
    chosen = min(linking, key=lambda found: found.label == UNREVIEWED_LABEL)
    rigid = chosen.between(moving, fixed)
    reviewed = [found.between(moving, fixed) for found in linking if found.label != UNREVIEWED_LABEL]
    is_settled = bool(reviewed) and all(np.allclose(other.matrix, rigid.matrix, atol=1e-3) for other in reviewed)
    doubt = "" if is_settled else ", one of several that disagree" if reviewed else ", which nobody has reviewed"
    return Alignment(rigid, f"the REG object {chosen.path.name}{doubt}", is_settled)


def alignment_from_file(path: Path, overlay: Source, image: Source) -> Alignment:
    """Naming the file is the user's approval."""
    refuse_other_patient(overlay, image)
    found = scan_files([path]).registrations
    if not (found and overlay.series and image.series):
        raise OncoDLError(f"{path} is not a rigid REG object for two DICOM series.")
    return Alignment(found[0].between(overlay.series, image.series), f"the REG object {path.name}", approved=True)
