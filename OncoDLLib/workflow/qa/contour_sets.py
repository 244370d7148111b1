"""A set of contours to be checked: an RTSTRUCT, mask files, a model's proposal or a case's structures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from OncoDLLib.contours.rasterising import own_grid, rasterise, slices_of
from OncoDLLib.contours.tracing import trace
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import image_suffix, read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.resample import resample_mask
from OncoDLLib.core.structure import Colour, Structure
from OncoDLLib.core.volume import refuse_if_too_wide
from OncoDLLib.dicom.headers import patient_of
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.rtstruct.writer import free_name
from OncoDLLib.dicom.series import Series
from OncoDLLib.workflow.images import Image, contents_meant_by
from OncoDLLib.workflow.protocol import Proposal
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.roi_names import RoiNames

_MOST_LABELS = 300
_FINEST_PIXEL_MM, _MOST_PIXELS_ACROSS = 0.5, 512


@dataclass(frozen=True, eq=False)
class ContourSet:
    title: str
    shapes: Mapping[str, Polygons | Mask]  # none is empty
    colours: Mapping[str, Colour] = field(default_factory=dict)
    patient: Patient | None = None  # files of masks name neither a patient nor a frame
    frame_uids: frozenset[str] = frozenset()
    images: Grid | None = None
    left_out: tuple[str, ...] = ()  # ROIs with no closed contours

    @classmethod
    def open(cls, path: Path, images: Series | None = None) -> ContourSet:
        """An RTSTRUCT, a folder with one, a mask file, or a folder of mask files."""
        inside = sorted(path.iterdir()) if path.is_dir() else [path]
        if files := [one for one in inside if image_suffix(one) and not one.name.startswith(".")]:
            return cls._of_files(path.name, files)
        contents = contents_meant_by(path)
        if path.is_file() and path.suffix.lower() != ".zip":
            found = [one for one in contents.structure_sets if one.path == path.resolve()]
            if not found:
                read_structure_set(path)  # which says why it is none
        else:
            found = contents.structure_sets
        if len(found) != 1:
            listing = "".join(f"\n  {one.path}" for one in found[:20])
            raise OncoDLError(f"{path} holds {len(found) or 'no'} structure sets. Give one RTSTRUCT file.{listing}")
        drawn_on = [one for one in contents.series if found[0] in contents.structure_sets_for(one)]
        return cls.of_rtstruct(found[0].path, images or (drawn_on[0] if len(drawn_on) == 1 else None))

    @classmethod
    def of_rtstruct(cls, path: Path, images: Series | None) -> ContourSet:
        structure_set = read_structure_set(path)
        if images:
            structure_set.refuse_unless_drawn_on(images)
        shapes, colours = dict[str, Polygons](), {}
        for roi in (roi for roi in structure_set.rois if roi.polygons.areas_mm2().any()):
            name = free_name(roi.name or f"ROI {roi.number}", {taken.casefold() for taken in shapes})
            shapes[name], colours[name] = roi.polygons, roi.colour
        return cls(
            f"{structure_set.label} ({path.name})",
            shapes,
            colours,
            patient_of(structure_set.dataset),
            frozenset(roi.frame_uid for roi in structure_set.rois),
            images.grid if images else None,
            tuple(roi.name for roi in structure_set.rois if not roi.polygons.areas_mm2().any()),
        )

    @classmethod
    def on_image(cls, title: str, image: Image, structures: list[Structure]) -> ContourSet:
        series = image.source.series
        return cls(
            title,
            {one.name: one.polygons or one.mask for one in structures if not one.mask.is_empty},
            {one.name: one.colour for one in structures},
            series.patient if series else None,
            frozenset([series.frame_uid] if series else []),
            image.volume.grid,
        )

    @classmethod
    def of_proposal(cls, image: Image, proposal: Proposal) -> ContourSet:
        return cls.on_image(f"{proposal.model.title}'s contours", image, proposal.structures)

    @classmethod
    def of_review(cls, review: Review) -> ContourSet:
        """Its structures that are not rejected."""
        return cls.on_image("OncoDL's structures", review.image, list(map(review.structure, review.names_kept)))

    @classmethod
    def _of_files(cls, title: str, paths: list[Path]) -> ContourSet:
        shapes = {}
        for path in paths:
            volume, stem = read_image_file(path), path.name[: -len(image_suffix(path))]
            drawn = Mask.of(volume.grid, volume.voxels)
            values = volume.voxels[drawn.box]
            labels = np.unique(values[drawn.voxels])
            if len(labels) > _MOST_LABELS or (len(labels) > 1 and (labels % 1).any()):
                raise OncoDLError(f"{path.name} is an image, not a mask or a label map.")
            for label in labels:
                name = stem if len(labels) == 1 else f"{f'{stem} ' * (len(paths) > 1)}label {label:g}"
                shapes[name] = Mask.of(volume.grid, values == label, drawn.start)
        return cls(title, shapes)

    def refuse_unless_aligned(self, patient: Patient | None, frame_uids: frozenset[str], other: str) -> None:
        if self.patient and patient and self.patient.id != patient.id:
            raise OncoDLError(f"{self.title} belongs to {self.patient}, but {other} to {patient}.")
        if self.frame_uids and frame_uids and len(self.frame_uids | frame_uids) > 1:
            raise OncoDLError(
                f"{self.title} and {other} are in different frames of reference. Bring the contours onto the same "
                "images first, with oncodl export --structures."
            )

    @cached_property
    def standard_names(self) -> dict[str, list[str]]:
        """The structures that could be meant by each TG-263 name. One that has that very name stands alone."""
        names, found = RoiNames.of_this_site(), dict[str, list[str]]()
        for name in self.shapes:
            found.setdefault(names.match(name) or name, []).append(name)
        return {standard: [standard] if standard in meant else meant for standard, meant in found.items()}

    def find(self, standard_name: str) -> str | None:
        meant = self.standard_names.get(standard_name, [])
        return meant[0] if len(meant) == 1 else None

    def outlines(self, name: str) -> tuple[Polygons, Grid]:
        """The polygons, and the slices that they stand for."""
        shape = self.shapes[name]
        if isinstance(shape, Mask):
            return trace(shape), shape.grid
        try:
            return shape, slices_of(shape, self.images, self._own_grid)
        except OncoDLError as error:
            raise OncoDLError(f"{name!r} cannot be measured: {str(error).rstrip('.')}.") from error

    def mask(self, name: str, grid: Grid) -> Mask:
        shape = self.shapes[name]
        if isinstance(shape, Mask):
            return shape if shape.grid.matches(grid) else resample_mask(shape, grid)
        return rasterise(shape, grid)

    def grid_for(self, name: str, *others: Polygons | Mask) -> Grid:
        """The images' grid; without one, a grid in this structure's planes that holds the others too."""
        shapes = [self.shapes[name], *others]
        if known := self.images or next((one.grid for one in shapes if isinstance(one, Mask)), None):
            return known
        slices = self.outlines(name)[1]
        axes = np.vstack([slices.normal, slices.steps_mm / slices.pixel_mm[:, None]])
        points_mm = np.vstack([one.points_mm for one in shapes if isinstance(one, Polygons)])
        local_mm = (points_mm - slices.origins_mm[0]) @ axes.T
        pixel_mm = max(np.ptp(local_mm[:, 1:], axis=0).max() / _MOST_PIXELS_ACROSS, _FINEST_PIXEL_MM)
        spacing_mm = np.array([slices.spacing_mm[0], pixel_mm, pixel_mm])
        low, high = np.floor(local_mm.min(0) / spacing_mm) - 2, np.ceil(local_mm.max(0) / spacing_mm) + 3
        steps_mm = axes * spacing_mm[:, None]
        grid = Grid.regular(tuple((high - low).astype(int).tolist()), slices.origins_mm[0] + low @ steps_mm, steps_mm)
        refuse_if_too_wide(grid)
        return grid

    @cached_property
    def _own_grid(self) -> Grid | None:
        try:
            return own_grid(Polygons.joined([one for one in self.shapes.values() if isinstance(one, Polygons)]), 1.0)
        except OncoDLError:  # the structures are not all in parallel planes
            return None
