"""Bringing the structures of another system's set onto an image, or into its review."""

from collections.abc import Sequence
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.rigid import IDENTITY
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.reader import Roi, StructureSet, read_structure_set
from OncoDLLib.dicom.rtstruct.writer import free_name
from OncoDLLib.workflow.case import Case
from OncoDLLib.workflow.case_format import ImportedRoi
from OncoDLLib.workflow.fusion import Fusion, alignment_from_file, known_alignment
from OncoDLLib.workflow.images import Image, Source
from OncoDLLib.workflow.protocol import StructureSpec
from OncoDLLib.workflow.review import Review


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


def take_in(
    review: Review, structure_set: StructureSet, rois: Sequence[Roi], fusion: Fusion | None = None
) -> list[str]:
    """Add ROIs that were drawn on the review's image, or on the fusion's overlay. Returns their names there."""
    if (drawn_on := (fusion.overlay if fusion else review.image).source.series) is None:
        raise OncoDLError("A structure set belongs to a DICOM series, and this image is not one.")
    structure_set.refuse_unless_drawn_on(drawn_on)
    rigid = fusion.approved_rigid() if fusion else IDENTITY
    origin = f"the structure set {structure_set.label!r}{structure_set.doubt_on(drawn_on)}"
    origin += f" on {fusion}" * bool(fusion)
    records, masks, names = review.records, dict(review.masks), []
    for roi in (one for one in rois if len(one.polygons)):
        names.append(name := free_name(roi.name or f"ROI {roi.number}", {taken.casefold() for taken in records}))
        masks[name] = roi.mask(review.image.volume.grid, rigid)
        spec = StructureSpec(
            name=name, colour=roi.colour, roi_type=roi.roi_type or "ORGAN", origin=origin, note=roi.description
        )
        original = None if fusion else _original_of(roi, structure_set, review.case)
        records[name] = review.new_record(spec, masks[name], imported=original)
    if not names:
        raise OncoDLError("That has no closed contours, only points or nothing.")
    review.save("import", records, masks)
    return names


def _original_of(roi: Roi, structure_set: StructureSet, case: Case) -> ImportedRoi:
    return ImportedRoi(
        structure_set_uid=structure_set.uid,
        roi_number=roi.number,
        points_mm=case.add_array(roi.polygons.points_mm),
        ring_sizes=case.add_array(roi.polygons.sizes),
    )
