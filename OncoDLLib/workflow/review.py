"""Reviewing the structures on one image. Every change is on disk before its method returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import JsonValue

from OncoDLLib.contours.sides import strays_across, swapped_sides
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.rigid import IDENTITY, Rigid
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.contour_encoding import can_be_written_unchanged
from OncoDLLib.dicom.rtstruct.reader import Roi, StructureSet
from OncoDLLib.dicom.rtstruct.writer import free_name
from OncoDLLib.dicom.scan import scan_files
from OncoDLLib.workflow.case import Case, case_path
from OncoDLLib.workflow.case_format import ImageRecord, ImportedRoi, RegistrationRecord, State, StructureRecord
from OncoDLLib.workflow.export import ExportOptions, Receipt, export_structures
from OncoDLLib.workflow.fusion import Alignment, Fusion, known_alignment
from OncoDLLib.workflow.images import Image, Source
from OncoDLLib.workflow.protocol import Proposal, StructureSpec
from OncoDLLib.workflow.snapshot import Snapshot

Records = dict[str, StructureRecord]


class Review:
    def __init__(self, image: Image) -> None:
        """Opens the image's case, with any work saved on this image. Holds the case's lock until closed."""
        self.image = image
        self.case = Case(case_path(image), image.source.patient)
        try:
            self.masks = {name: self.case.mask(one.mask, image.volume.grid) for name, one in self.records.items()}
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.case.close()

    @property
    def records(self) -> Records:
        """This image's structures by name, each derived one after its sources."""
        return {one.name: one for one in self.case.record.structures if one.image == self.image.fingerprint}

    def names_in(self, *states: State) -> list[str]:
        return [name for name, record in self.records.items() if record.state in states]

    @property
    def notes(self) -> list[str]:
        """What is odd about the image, or about the work saved for its series."""
        series = self.image.source.series
        earlier = [
            f"Contours were saved when this series had other images ({record.summary}). They are kept, "
            "and come back when those same images are opened."
            for fingerprint, record in self.case.record.images.items()
            if series and record.series_uid == series.key and fingerprint != self.image.fingerprint
        ]
        return self.image.notes + earlier

    @property
    def flags(self) -> list[str]:
        """What the model warned of, and what looks wrong in the contours as they are now."""
        warned = {flag: None for record in self.records.values() if record.model for flag in record.model.flags}
        by_model = {name: self.masks[name] for name, record in self.records.items() if record.model}
        return [*swapped_sides(by_model), *strays_across(by_model), *warned]

    def propose(self, proposal: Proposal) -> None:
        """Take a model's structures, in place of any of the same names. The history keeps those."""
        records, masks = self.records, dict(self.masks)
        for spec in proposal.specs:
            masks[spec.name] = self._on_this_image(proposal.masks[spec.name])
            stored = self.case.add_mask(masks[spec.name])
            records.pop(spec.name, None)  # so that it follows its sources, as in the protocol
            records[spec.name] = StructureRecord(
                image=self.image.fingerprint,
                spec=spec,
                state="proposed",
                mask=stored,
                first_mask=stored,
                model=proposal.model,
            )
        self._save("propose", records, masks, model=proposal.model.checksum)

    def edit(self, name: str, mask: Mask) -> None:
        """Replace a structure's voxels. It and all that derive from it must then be accepted again."""
        if recipe := self._record(name).spec.recipe:
            raise OncoDLError(f"{name} follows {recipe}. Edit those instead.")
        if self._on_this_image(mask).same_voxels(self.masks[name]):
            return
        records, masks = self.records, {**self.masks, name: mask}
        for changed in self._with_dependants([name]):
            if recipe := records[changed].spec.recipe:
                masks[changed] = recipe.apply(masks)
            records[changed] = records[changed].model_copy(update={"mask": self.case.add_mask(masks[changed])})
            _reopen(records, changed)
        self._save("edit", records, masks)

    def accept(self, *names: str) -> None:
        records = self.records
        for name in sorted(names, key=lambda name: list(records).index(self._record(name).name)):
            recipe = records[name].spec.recipe
            if self.masks[name].is_empty:
                raise OncoDLError(f"{name} is empty, so it cannot be accepted. Draw it, or reject it.")
            if waiting := [
                source for source in (recipe.union_of if recipe else ()) if records[source].state != "accepted"
            ]:
                raise OncoDLError(f"{name} is made from {' and '.join(waiting)}. Accept that first.")
            was_rejected = records[name].state == "rejected"
            _set_state(records, name, "accepted")
            for dependant in self._with_dependants([name])[1:] if was_rejected else []:
                _reopen(records, dependant)
        self._save("accept", records, self.masks)

    def reject(self, *names: str) -> None:
        """What derives from a rejected structure is rejected with it."""
        records = self.records
        for name in self._with_dependants(self._record(name).name for name in names):
            _set_state(records, name, "rejected")
        self._save("reject", records, self.masks)

    def take_in(self, structure_set: StructureSet, rois: Sequence[Roi], fusion: Fusion | None = None) -> list[str]:
        """Add ROIs that were drawn on this image, or on the fusion's overlay. Returns their names here."""
        drawn_on, grid = (fusion.overlay if fusion else self.image).source.series, self.image.volume.grid
        if drawn_on is None:
            raise OncoDLError("A structure set belongs to a DICOM series, and this image is not one.")
        structure_set.refuse_unless_drawn_on(drawn_on)
        rigid = fusion.approved_rigid() if fusion else IDENTITY
        origin = f"the structure set {structure_set.label!r}{f' on {fusion}' if fusion else ''}"
        records, masks, names = self.records, dict(self.masks), []
        for roi in rois:
            if len(roi.polygons):
                names.append(
                    name := free_name(roi.name or f"ROI {roi.number}", {taken.casefold() for taken in records})
                )
                masks[name] = roi.mask(grid, rigid)
                stored = self.case.add_mask(masks[name])
                records[name] = StructureRecord(
                    image=self.image.fingerprint,
                    spec=StructureSpec(
                        name=name,
                        colour=roi.colour,
                        roi_type=roi.roi_type or "ORGAN",
                        origin=origin,
                        note=roi.description,
                    ),
                    state="proposed",
                    mask=stored,
                    first_mask=stored,
                    imported=None if fusion else self._original_of(roi, structure_set),
                )
        if not names:
            raise OncoDLError("That has no closed contours, only points or nothing.")
        self._save("import", records, masks)
        return names

    def alignment_of(self, overlay: Image) -> Alignment | None:
        """The one approved in this case, else what the files say, else one that still awaits approval."""
        known = known_alignment(overlay.source, self.image.source)
        for record in self.case.record.registrations:
            is_this_pair = (record.moving_image, record.fixed_image) == (overlay.fingerprint, self.image.fingerprint)
            if is_this_pair and (record.approved or not known):
                rigid = Rigid.of(np.array(record.rotation), np.array(record.translation_mm))
                return Alignment(rigid, record.origin, record.approved)
        return known

    def save_alignment(self, fusion: Fusion) -> None:
        """What was made through an earlier registration of the same images must then be accepted again."""
        case, rigid, pair = (
            self.case.record,
            fusion.alignment.rigid,
            (fusion.overlay.fingerprint, self.image.fingerprint),
        )
        record = RegistrationRecord(
            moving_image=pair[0],
            fixed_image=pair[1],
            rotation=rigid.rotation.tolist(),
            translation_mm=rigid.translation_mm.tolist(),
            origin=fusion.alignment.origin,
            approved=fusion.alignment.approved,
        )
        records = self.records
        for name in self._with_dependants(self._made_through_another_alignment(fusion)):
            _reopen(records, name)
        update = {
            "structures": self._all_structures(records),
            "images": case.images | {one.fingerprint: self._image_record(one) for one in (fusion.overlay, self.image)},
            "registrations": (
                *(one for one in case.registrations if (one.moving_image, one.fixed_image) != pair),
                record,
            ),
        }
        self.case.save(case.model_copy(update=update), "register", registration=record.model_dump(mode="json"))

    def stale_flags(self, fusion: Fusion | None) -> list[str]:
        names = self._made_through_another_alignment(fusion) if fusion else []
        return [f"Made through a different registration than the one shown: {', '.join(names)}."] if names else []

    def suv_values(self, source: Source) -> dict[str, str]:
        """What the user has entered for a PET in place of its files' values."""
        stored = self.case.record.clinical.get(f"suv {source.key}")
        return {name: str(value) for name, value in stored.items()} if isinstance(stored, dict) else {}

    def save_suv_values(self, source: Source, values: dict[str, str]) -> None:
        entry: dict[str, JsonValue] = {f"suv {source.key}": dict(values)}
        record = self.case.record
        self.case.save(record.model_copy(update={"clinical": record.clinical | entry}), "enter", values=entry)

    def export(self, folder: Path, options: ExportOptions | None = None) -> Receipt:
        """Write the accepted structures, and only those."""
        accepted = [record for record in self.records.values() if record.state == "accepted"]
        if not accepted:
            raise OncoDLError("No structure has been accepted on this image. Accept at least one, then export.")
        base_uids = (
            [found.uid for found in scan_files([options.add_to]).structure_sets] if options and options.add_to else []
        )
        new = [
            one
            for one in accepted
            if one.is_edited or not (one.imported and one.imported.structure_set_uid in base_uids)
        ]
        receipt = export_structures(self.image, [self._structure(one) for one in new], folder, options, reviewed=True)
        receipt.notes.extend(
            f"Left out: {name} ({record.state})." for name, record in self.records.items() if record.state != "accepted"
        )
        self.case.save(
            self.case.record,
            "export",
            files=[str(path) for path in receipt.files],
            structures={one.name: _summary(one) for one in accepted},
        )
        return receipt

    def snapshot(self) -> Snapshot:
        source, records = self.image.source, tuple(self.records.values())
        digests = {mask.voxels for record in records for mask in (record.mask, record.first_mask)}
        digests |= {
            digest for one in records if one.imported for digest in (one.imported.points_mm, one.imported.ring_sizes)
        }
        return Snapshot(
            image=self.image.fingerprint,
            source_key=source.key,
            paths=tuple(map(str, [*source.paths, *(found.path for found in source.structure_sets)])),
            structures=records,
            arrays={digest: self.case.packed_array(digest) for digest in digests},
        )

    def restore(self, snapshot: Snapshot) -> None:
        """Take a snapshot of this image, unless the case has work on it: the case is never older."""
        if snapshot.image == self.image.fingerprint and snapshot.structures and not self.records:
            self.case.add_packed_arrays(snapshot.arrays)
            masks = {one.name: self.case.mask(one.mask, self.image.volume.grid) for one in snapshot.structures}
            self._save("restore", {one.name: one for one in snapshot.structures}, masks)

    def _record(self, name: str) -> StructureRecord:
        if name not in self.records:
            raise OncoDLError(f"There is no structure {name!r} on this image.")
        return self.records[name]

    def _on_this_image(self, mask: Mask) -> Mask:
        if not mask.grid.matches(self.image.volume.grid):
            raise OncoDLError("The contour was drawn on another image than the one that is open.")
        return mask

    def _with_dependants(self, names: Iterable[str]) -> list[str]:
        found = list(names)
        for name, record in self.records.items():
            if record.spec.recipe and name not in found and not set(found).isdisjoint(record.spec.recipe.union_of):
                found.append(name)
        return found

    def _save(self, action: str, records: Records, masks: dict[str, Mask], **details: JsonValue) -> None:
        case, fingerprint, before = self.case.record, self.image.fingerprint, self.records
        update = {
            "images": {**case.images, fingerprint: self._image_record(self.image)},
            "structures": self._all_structures(records),
        }
        changed: JsonValue = {name: _summary(one) for name, one in records.items() if one != before.get(name)}
        self.masks = masks | self.masks  # the window may look meanwhile, and every record must have its mask
        self.case.save(case.model_copy(update=update), action, image=fingerprint, structures=changed, **details)
        self.masks = masks

    def _all_structures(self, records: Records) -> tuple[StructureRecord, ...]:
        elsewhere = (one for one in self.case.record.structures if one.image != self.image.fingerprint)
        return (*elsewhere, *records.values())

    def _made_through_another_alignment(self, fusion: Fusion) -> list[str]:
        made_on = {name: one.model.drawn_on if one.model else one.spec.origin for name, one in self.records.items()}
        series = fusion.overlay.source.summary
        return [name for name, text in made_on.items() if series in text and not text.endswith(str(fusion))]

    def _original_of(self, roi: Roi, structure_set: StructureSet) -> ImportedRoi:
        return ImportedRoi(
            structure_set_uid=structure_set.uid,
            roi_number=roi.number,
            points_mm=self.case.add_array(roi.polygons.points_mm),
            ring_sizes=self.case.add_array(roi.polygons.sizes),
        )

    def _structure(self, record: StructureRecord) -> Structure:
        structure = record.spec.structure(self.masks[record.name], record.model, edited=record.is_edited)
        if record.imported and not record.is_edited:
            polygons = Polygons(self.case.array(record.imported.points_mm), self.case.array(record.imported.ring_sizes))
            if can_be_written_unchanged(polygons, structure.mask.grid):
                return replace(structure, polygons=polygons)
            return replace(structure, description=f"{structure.description} Redrawn on the voxels' edges.")
        return structure

    def _image_record(self, image: Image) -> ImageRecord:
        source, grid = image.source, image.volume.grid
        return ImageRecord(
            modality=source.modality,
            summary=source.summary,
            series_uid=source.series.key if source.series else "",
            frame_uid=source.series.frame_uid if source.series else "",
            paths=tuple(map(str, source.paths)),
            shape=grid.shape,
            origins_mm=self.case.add_array(grid.origins_mm),
            steps_mm=self.case.add_array(grid.steps_mm),
        )


def _set_state(records: Records, name: str, state: State) -> None:
    records[name] = records[name].model_copy(update={"state": state})


def _reopen(records: Records, name: str) -> None:
    """Back to awaiting a decision, unless it is made from something rejected."""
    recipe = records[name].spec.recipe
    if recipe and any(records[source].state == "rejected" for source in recipe.union_of):
        _set_state(records, name, "rejected")
    else:
        _set_state(records, name, "edited" if records[name].is_edited else "proposed")


def _summary(record: StructureRecord) -> JsonValue:
    return record.model_dump(mode="json", include={"state", "mask"})
