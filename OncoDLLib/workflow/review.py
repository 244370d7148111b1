"""Reviewing the structures on one image. Every change is on disk before its method returns."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import JsonValue

from OncoDLLib.contours.sides import strays_across, swapped_sides
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.workflow.case import Case, case_path
from OncoDLLib.workflow.case_format import ImageRecord, State, StructureRecord
from OncoDLLib.workflow.export import Receipt, export_structures
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.protocol import Proposal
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
        return [*swapped_sides(self.masks), *strays_across(self.masks), *warned]

    def propose(self, proposal: Proposal) -> None:
        """Take a model's structures, in place of any of the same names. The history keeps those."""
        records, masks = self.records, dict(self.masks)
        for spec in proposal.specs:
            masks[spec.name] = self._on_this_image(proposal.masks[spec.name])
            stored = self.case.add_mask(masks[spec.name])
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

    def export(self, folder: Path, *, add_to: Path | None = None, keyholes: bool = False) -> Receipt:
        """Write the accepted structures, and only those."""
        accepted = [record for record in self.records.values() if record.state == "accepted"]
        if not accepted:
            raise OncoDLError("No structure has been accepted on this image. Accept at least one, then export.")
        structures = [one.spec.structure(self.masks[one.name], one.model, edited=one.is_edited) for one in accepted]
        receipt = export_structures(self.image, structures, folder, reviewed=True, add_to=add_to, keyholes=keyholes)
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
            "images": {**case.images, fingerprint: self._image_record()},
            "structures": (*(one for one in case.structures if one.image != fingerprint), *records.values()),
        }
        changed: JsonValue = {name: _summary(one) for name, one in records.items() if one != before.get(name)}
        self.case.save(case.model_copy(update=update), action, image=fingerprint, structures=changed, **details)
        self.masks = masks

    def _image_record(self) -> ImageRecord:
        source, grid = self.image.source, self.image.volume.grid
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
