"""Scans with both hippocampi contoured, from a folder or from the cases that were accepted here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import image_suffix
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.identity import UNREVIEWED_LABEL
from OncoDLLib.workflow.case import read_record
from OncoDLLib.workflow.images import Source, find_sources, open_image
from OncoDLLib.workflow.qa.contour_sets import ContourSet
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.worklist import Entry, Worklist

SIDES = ("Hippocampus_L", "Hippocampus_R")

Contoured = tuple[Volume, Mask, Mask]
"""The image, and its left and right hippocampus."""


@dataclass(frozen=True)
class Scan:
    """One observer's contours on one image. load raises OncoDLError for what cannot be used."""

    patient: str
    title: str
    load: Callable[[], Contoured]


def scans_in(folder: Path, modality: str | None) -> list[Scan]:
    """DICOM with structure sets; or a folder for each patient, with image.nii.gz and a folder for each observer."""
    if images := [path for path in sorted(folder.glob("*/image.*")) if image_suffix(path)]:
        return [
            Scan(image.parent.name, f"{image.parent.name}/{masks.name}", partial(_from_files, image, masks, modality))
            for image in images
            for masks in sorted(path for path in image.parent.iterdir() if path.is_dir()) or [image.parent / "masks"]
        ]
    return [
        Scan(source.patient.id, f"{source}, {found.path.name}", partial(_from_rtstruct, source, found.path))
        for source in find_sources(folder)
        for found in source.structure_sets
        if source.modality in ([modality.upper()] if modality else ["CT", "MR"]) and found.label != UNREVIEWED_LABEL
    ]


def accepted_scans() -> Iterator[Scan]:
    for entry in Worklist().entries():
        record = read_record(entry.case)
        own = (one for one in (record.structures if record else ()) if one.image == entry.listing.image)
        if {one.name for one in own if one.state == "accepted"} >= set(SIDES):
            yield Scan(
                entry.patient.id or entry.case.stem, f"{entry.patient}: {entry.summary}", partial(_from_case, entry)
            )


def _from_files(image: Path, masks: Path, modality: str | None) -> Contoured:
    return _with_sides(open_image(image, modality=modality).volume, ContourSet.open(masks))


def _from_rtstruct(source: Source, path: Path) -> Contoured:
    return _with_sides(source.load().volume, ContourSet.of_rtstruct(path, source.series))


def _from_case(entry: Entry) -> Contoured:
    with Review(entry.find()[1].load()) as review:
        if not set(review.names_in("accepted")) >= set(SIDES):
            raise OncoDLError("Its images have changed since its contours were accepted.")
        return _with_sides(review.image.volume, ContourSet.of_review(review))


def _with_sides(image: Volume, contours: ContourSet) -> Contoured:
    if not all(names := [contours.find(side) or "" for side in SIDES]):
        raise OncoDLError(f"It does not have one {' and one '.join(SIDES)}.")
    left, right = (contours.mask(name, image.grid) for name in names)
    return image, left, right
