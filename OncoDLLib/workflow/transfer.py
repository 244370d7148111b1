"""Bringing the structures of a set drawn on MR or PET onto the planning image."""

from collections.abc import Sequence
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.rigid import IDENTITY
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.fusion import alignment_from_file, known_alignment
from OncoDLLib.workflow.images import Image, Source


def transfer_structures(
    path: Path, sources: Sequence[Source], image: Image, registration: Path | None = None
) -> tuple[list[Structure], list[str]]:
    """The structures on the image's grid, and notes. The set's own series must be among the sources."""
    structure_set, rigid, origin = read_structure_set(path), IDENTITY, ""
    frames = {roi.frame_uid for roi in structure_set.rois}
    drawn_on = next((one for one in (image.source, *sources) if one.series and one.series.frame_uid in frames), None)
    if not (drawn_on and drawn_on.series):
        raise OncoDLError(f"The series that {path.name} was drawn on is not here. Put it in the same folder.")
    structure_set.refuse_unless_drawn_on(drawn_on.series)
    if drawn_on is not image.source:
        pair = drawn_on, image.source
        alignment = alignment_from_file(registration, *pair) if registration else known_alignment(*pair)
        if not (alignment and alignment.approved):
            raise OncoDLError(
                f"{path.name} is on {drawn_on.summary}, and no reviewed REG aligns it with {image.source.summary}. "
                "Run oncodl register, look at its picture, then add --registration FILE."
            )
        rigid, origin = alignment.rigid, f" on {drawn_on.summary}, aligned by {alignment}"
    doubt, structures = structure_set.doubt_on(drawn_on.series), []
    notes = [f"Check each contour of {path.name}{doubt}."] * bool(doubt)
    for roi in structure_set.rois:
        if (mask := roi.mask(image.volume.grid, rigid)).is_empty:
            notes.append(f"Left out: {roi.name} (no closed contours within the image).")
            continue
        if mask.touches_the_edge:
            notes.append(f"{roi.name} reaches the edge of the image, and may be cut off.")
        description = (
            f"Imported from the structure set {structure_set.label!r}{doubt}{origin}. {roi.description}".strip()
        )
        structures.append(Structure(roi.name, mask, roi.colour, roi.roi_type or "ORGAN", description=description))
    return structures, notes
