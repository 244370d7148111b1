"""Reviewing the structures on one image. Every change is on disk before its method returns."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import JsonValue

from OncoDLLib.contours.lint import Fault, lint
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.archives import archive_of
from OncoDLLib.dicom.rtstruct.contour_encoding import can_be_written_unchanged
from OncoDLLib.dicom.rtstruct.reader import ON_ANOTHER_SERIES
from OncoDLLib.dicom.scan import scan_files
from OncoDLLib.workflow.case import Case, case_path
from OncoDLLib.workflow.case_format import (
    GRADES,
    CaseRecord,
    Listing,
    SignOff,
    State,
    StoredMask,
    StructureRecord,
)
from OncoDLLib.workflow.export import ExportOptions, Receipt, export_structures
from OncoDLLib.workflow.images import Image, Source
from OncoDLLib.workflow.protocol import Proposal, Protocol, StructureSpec
from OncoDLLib.workflow.states import Records, conflict, reopen, set_state, why_not_acceptable, with_dependants
from OncoDLLib.workflow.synthetic import refuse_unlabelled

_LONGEST_PAUSE_S = 120
_LONGEST_NAME = 64


class Review:
    def __init__(self, image: Image) -> None:
        """Opens the image's case, with any work saved on this image. Holds the case's lock until closed."""
        self.image = image
        self._listing: Listing | None = None
        self._undo: list[tuple[str, StoredMask]] = []
        self._redo: list[tuple[str, StoredMask]] = []
        self._active_at, self._unsaved_s = time.monotonic(), 0.0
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
    def names_kept(self) -> list[str]:
        return self.names_in("proposed", "edited", "accepted")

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
        records = self.records
        warned = {flag: None for record in records.values() if record.model for flag in record.model.flags}
        conflicts = filter(None, (conflict(records, self.masks, name) for name in self.names_kept))
        elsewhere = {
            f"Imported from {one.spec.origin}.": None
            for one in records.values()
            if ON_ANOTHER_SERIES in one.spec.origin
        }
        return [*conflicts, *(fault.text for fault in self.faults), *warned, *elsewhere]

    @property
    def faults(self) -> list[Fault]:
        """A derived structure's faults are its sources'."""
        return lint({name: self.masks[name] for name in self.names_kept if not self.records[name].spec.recipe})

    @property
    def sign_off(self) -> SignOff | None:
        return self.case.record.sign_off_of(self.image.fingerprint)

    def state_shown(self, name: str) -> str:
        record = self._record(name)
        is_blank = self.masks[name].is_empty and not record.spec.recipe and record.state != "rejected"
        is_unmarked = record.spec.is_unmarked and record.state != "rejected"
        return "draw by hand" if is_blank else "to mark" if is_unmarked else record.state

    def work_replaced_by(self, protocol: str) -> list[str]:
        """The structures that somebody has edited, decided on or imported, and that the protocol would make again."""
        unmarked = (record.spec for record in self.records.values() if record.spec.is_unmarked)
        names = (spec.name for spec in Protocol.named(protocol).structures or unmarked)
        found = (self.records[name] for name in names if name in self.records)
        return [one.name for one in found if not one.is_untouched]

    def mask(self, name: str) -> Mask:
        return self.masks[self._record(name).name]

    def first_mask(self, name: str) -> Mask:
        return self.case.mask(self._record(name).first_mask, self.image.volume.grid)

    def doubt(self, name: str) -> Mask:
        stored, grid = self._record(name).doubt, self.image.volume.grid
        return self.case.mask(stored, grid) if stored else Mask.empty(grid)

    def structure(self, name: str) -> Structure:
        """As it would be exported."""
        record = self._record(name)
        structure = record.spec.structure(self.masks[record.name], record.model, edited=record.is_edited)
        if record.imported and not record.is_edited:
            polygons = Polygons(self.case.array(record.imported.points_mm), self.case.array(record.imported.ring_sizes))
            if can_be_written_unchanged(polygons, structure.mask.grid):
                return replace(structure, polygons=polygons)
            return replace(structure, description=f"{structure.description} Redrawn on the voxels' edges.")
        return structure

    def enlist(self, sources: Sequence[Source] = ()) -> None:
        """Put the patient on the worklist, to be opened with these other images. Looking at one moves nothing."""
        case, own = self.case.record, self.image.source
        paths = [path for source in (own, *sources) if source.patient.id == own.patient.id for path in source.all_paths]
        now = datetime.now(UTC)
        self._listing = Listing(
            image=self.image.fingerprint,
            source_key=own.key,
            paths=tuple(dict.fromkeys(str(archive_of(path) or path.absolute()) for path in paths)),
            added=case.listing.added if case.listing else now,
            files_seen=now,
        )
        other = case.listing if case.listing and case.listing.source_key != own.key else None
        is_taken = other and any(record.image == other.image for record in case.structures)
        self.save("open", self.records, self.masks, relist=not is_taken)

    def unlist(self) -> None:
        self._listing = None
        self.case.unlist()

    def note_activity(self) -> None:
        """The time since the last activity counts as spent on the review, unless it was a break."""
        now = time.monotonic()
        self._unsaved_s += min(now - self._active_at, _LONGEST_PAUSE_S)
        self._active_at = now

    def with_time_spent(self, case: CaseRecord) -> CaseRecord:
        self.note_activity()
        spent_s, self._unsaved_s = case.seconds_spent.get(self.image.fingerprint, 0) + self._unsaved_s, 0
        return case.model_copy(update={"seconds_spent": case.seconds_spent | {self.image.fingerprint: spent_s}})

    def propose(self, proposal: Proposal) -> None:
        """Take a model's structures, in place of any of the same names. The history keeps those."""
        records, masks = self.records, dict(self.masks)
        for spec in proposal.specs:
            mask, old = self._on_this_image(proposal.masks[spec.name]), records.pop(spec.name, None)
            if old and mask.is_empty and not (old.model or old.spec.recipe):  # drawn by hand, as the model asks
                records[spec.name] = old
                continue
            masks[spec.name] = mask
            records[spec.name] = self.new_record(spec, mask, proposal)
        proposed = [spec.name for spec in proposal.specs]
        for name in with_dependants(self.records, proposed)[len(proposed) :]:
            records[name] = records.pop(name)  # so that it follows its sources
            self._remake(name, records, masks)
        self.save("propose", records, masks, model=proposal.model.checksum)
        self._forget_undo()

    def edit(self, name: str, mask: Mask) -> None:
        """Replace a structure's voxels. It and all that derive from it must then be accepted again."""
        if recipe := self._record(name).spec.recipe:
            raise OncoDLError(f"{name} follows {recipe}. Edit those instead.")
        if not self._on_this_image(mask).same_voxels(self.masks[name]):
            self._undo.append(self._replace(name, mask, "edit"))
            self._redo.clear()

    def redraw(self, proposal: Proposal) -> None:
        """Take a model's new answer for one structure. What was added or erased by hand stays so."""
        (name,) = proposal.masks
        first, now, new = self.first_mask(name), self.masks[name], self._on_this_image(proposal.masks[name])
        fresh = self.new_record(self.records[name].spec, new, proposal)
        update = {key: getattr(fresh, key) for key in ("first_mask", "model", "doubt")}
        self._undo.append(self._replace(name, (new | (now - first)) - (first - now), "redraw", **update))
        self._redo.clear()

    def undo(self, *, redo: bool = False) -> str | None:
        """Take back the last edit, or make it again. Returns its structure, if there was one."""
        done, undone = (self._redo, self._undo) if redo else (self._undo, self._redo)
        if not done:
            return None
        name, stored = done[-1]
        undone.append(self._replace(name, self.case.mask(stored, self.image.volume.grid), "redo" if redo else "undo"))
        return done.pop()[0]

    def can_undo(self, *, redo: bool = False) -> bool:
        return bool(self._redo if redo else self._undo)

    def accept(self, *names: str) -> None:
        records = self.records
        for name in sorted(names, key=lambda name: list(records).index(self._record(name).name)):
            if reason := why_not_acceptable(records, self.masks, name):
                raise OncoDLError(reason)
            was_rejected = records[name].state == "rejected"
            set_state(records, name, "accepted")
            for dependant in with_dependants(records, [name])[1:] if was_rejected else []:
                reopen(records, dependant)
        self.save("accept", records, self.masks)

    def accept_all(self) -> list[str]:
        """Each that awaits a decision and can be accepted. Returns why the others cannot."""
        records, reasons = self.records, []
        for name in self.names_in("proposed", "edited"):
            if reason := why_not_acceptable(records, self.masks, name):
                reasons.append(reason)
            else:
                set_state(records, name, "accepted")
        self.save("accept", records, self.masks)
        return reasons

    def reject(self, *names: str) -> None:
        """What derives from a rejected structure is rejected with it."""
        records = self.records
        for name in with_dependants(records, [self._record(name).name for name in names]):
            set_state(records, name, "rejected")
        self.save("reject", records, self.masks)

    def annotate(self, name: str, *, grade: str | None = None, comment: str | None = None) -> None:
        if grade and grade not in GRADES:
            raise OncoDLError(f"A grade is one of: {', '.join(f'{key} ({text})' for key, text in GRADES.items())}.")
        changes = {key: value for key, value in {"grade": grade, "comment": comment}.items() if value is not None}
        if (record := self._record(name).model_copy(update=changes)) != self.records[name]:
            self.save("annotate", self.records | {name: record}, self.masks)

    def add(self, name: str) -> str:
        """A new, empty structure. Returns its name, without surrounding space."""
        spec, empty = StructureSpec.named(self._free(name), len(self.records)), Mask.empty(self.image.volume.grid)
        self.save("add", self.records | {spec.name: self.new_record(spec, empty)}, self.masks | {spec.name: empty})
        return spec.name

    def rename(self, name: str, new_name: str) -> str:
        """It must be accepted again: a name says what a contour is, and on which side."""
        new_name = self._free(new_name, but=self._record(name).name)
        refuse_unlabelled(new_name, made_from=name)
        records = {
            new_name if old == name else old: record.model_copy(update={"spec": record.spec.renaming(name, new_name)})
            for old, record in self.records.items()
        }
        if imported := records[new_name].imported:  # it no longer stands in its set under this name
            unlinked = imported.model_copy(update={"structure_set_uid": ""})
            records[new_name] = records[new_name].model_copy(update={"imported": unlinked})
        for changed in with_dependants(records, [new_name]):
            reopen(records, changed)
        self.save("rename", records, {new_name if old == name else old: mask for old, mask in self.masks.items()})
        self._forget_undo()
        return new_name

    def delete(self, name: str) -> None:
        """The history keeps its voxels."""
        if dependants := with_dependants(self.records, [self._record(name).name])[1:]:
            raise OncoDLError(f"{name} is needed by {', '.join(dependants)}. Delete that first, or reject {name}.")
        records, masks = self.records, dict(self.masks)
        del records[name], masks[name]
        self.save("delete", records, masks)
        self._forget_undo()

    def entered(self, form: str) -> dict[str, str]:
        """What the user has typed into a form."""
        stored = self.case.record.clinical.get(form)
        return {name: str(value) for name, value in stored.items()} if isinstance(stored, dict) else {}

    def enter(self, form: str, texts: dict[str, str]) -> None:
        entry: dict[str, JsonValue] = {form: dict(texts)}
        record = self.case.record
        self.case.save(record.model_copy(update={"clinical": record.clinical | entry}), "enter", values=entry)

    def suv_values(self, source: Source) -> dict[str, str]:
        """What the user has entered for a PET in place of its files' values."""
        return self.entered(f"suv {source.key}")

    def save_suv_values(self, source: Source, values: dict[str, str]) -> None:
        self.enter(f"suv {source.key}", values)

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
        receipt = export_structures(
            self.image, [self.structure(one.name) for one in new], folder, options, reviewed=True
        )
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

    def _record(self, name: str) -> StructureRecord:
        if name not in self.records:
            raise OncoDLError(f"There is no structure {name!r} on this image.")
        return self.records[name]

    def _on_this_image(self, mask: Mask) -> Mask:
        if not mask.grid.matches(self.image.volume.grid):
            raise OncoDLError("The contour was drawn on another image than the one that is open.")
        return mask

    def _free(self, name: str, but: str = "") -> str:
        name = name.strip()
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable() and "\\" not in name):
            raise OncoDLError(f"A structure's name has 1 to {_LONGEST_NAME} characters, and no backslash.")
        if name.casefold() in {taken.casefold() for taken in self.records if taken != but}:
            raise OncoDLError(f"There is already a structure named {name}.")
        return name

    def new_record(
        self, spec: StructureSpec, mask: Mask, proposal: Proposal | None = None, **fields: Any
    ) -> StructureRecord:
        if proposal:
            doubt = proposal.doubts.get(spec.name)
            fields["model"] = proposal.models.get(spec.name)
            fields["doubt"] = self.case.add_mask(doubt) if doubt and not doubt.is_empty else None
        stored = self.case.add_mask(mask)
        return StructureRecord(
            image=self.image.fingerprint, spec=spec, state="proposed", mask=stored, first_mask=stored, **fields
        )

    def _replace(self, name: str, mask: Mask, action: str, **fields: object) -> tuple[str, StoredMask]:
        """Returns what takes it back."""
        records, masks = self.records, self.masks | {name: mask}
        before, records[name] = records[name].mask, records[name].model_copy(update=fields)
        for changed in with_dependants(records, [name]):
            self._remake(changed, records, masks)
        self.save(action, records, masks)
        return name, before

    def _remake(self, name: str, records: Records, masks: dict[str, Mask]) -> None:
        if recipe := records[name].spec.recipe:
            masks[name] = recipe.apply(masks)
        records[name] = records[name].model_copy(update={"mask": self.case.add_mask(masks[name])})
        reopen(records, name)

    def _forget_undo(self) -> None:
        self._undo.clear()
        self._redo.clear()

    def save(
        self, action: str, records: Records, masks: dict[str, Mask], *, relist: bool = True, **details: JsonValue
    ) -> None:
        case, fingerprint, before = self.with_time_spent(self.case.record), self.image.fingerprint, self.records
        for name in records:  # whichever change brought a tumour to the zone
            if records[name].state == "accepted" and conflict(records, masks, name):
                reopen(records, name)
        update = {
            "images": {**case.images, fingerprint: self.case.add_image(self.image)},
            "structures": self.all_structures(records),
            "listing": self._listing if self._listing and relist else case.listing,
        }
        changed: dict[str, JsonValue] = {
            name: _summary(one) for name, one in records.items() if one != before.get(name)
        }
        changed |= dict.fromkeys(before.keys() - records.keys())
        self.masks = masks | self.masks  # the window may look meanwhile, and every record must have its mask
        self.case.save(case.model_copy(update=update), action, image=fingerprint, structures=changed, **details)
        self.masks = masks

    def all_structures(self, records: Records) -> tuple[StructureRecord, ...]:
        """The case's, with these as this image's."""
        elsewhere = (one for one in self.case.record.structures if one.image != self.image.fingerprint)
        return (*elsewhere, *records.values())


def _summary(record: StructureRecord) -> JsonValue:
    return record.model_dump(mode="json", include={"state", "mask", "grade", "comment"}, exclude_defaults=True)
