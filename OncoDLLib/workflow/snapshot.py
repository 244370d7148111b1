"""One image's structures as text, so that a saved Slicer scene carries them to another machine."""

from __future__ import annotations

import base64
import zlib
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, ValidationError

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import image_suffix
from OncoDLLib.core.progress import Progress
from OncoDLLib.core.record import Record
from OncoDLLib.dicom.scan import scan_files
from OncoDLLib.workflow.case_format import Digest, StructureRecord
from OncoDLLib.workflow.images import Source, find_sources, sources_in
from OncoDLLib.workflow.review import Review


class Snapshot(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: Literal[1] = 1
    image: str
    source_key: str
    paths: tuple[str, ...]  # the image's files, then those of its structure sets
    structures: tuple[StructureRecord, ...]
    arrays: dict[Digest, bytes]  # as the case stores them

    @classmethod
    def of(cls, review: Review) -> Snapshot:
        source, records = review.image.source, tuple(review.records.values())
        digests = {mask.voxels for record in records for mask in (record.mask, record.first_mask, record.doubt) if mask}
        digests |= {
            digest for one in records if one.imported for digest in (one.imported.points_mm, one.imported.ring_sizes)
        }
        return cls(
            image=review.image.fingerprint,
            source_key=source.key,
            paths=tuple(map(str, [*source.paths, *(found.path for found in source.structure_sets)])),
            structures=records,
            arrays={digest: review.case.packed_array(digest) for digest in digests},
        )

    def restore(self, review: Review) -> None:
        """If it is of that image, unless the case has work on it: the case is never older."""
        if self.image == review.image.fingerprint and self.structures and not review.records:
            review.case.add_packed_arrays(self.arrays)
            masks = {one.name: review.case.mask(one.mask, review.image.volume.grid) for one in self.structures}
            review.save("restore", {one.name: one for one in self.structures}, masks)

    def to_text(self) -> str:
        return base64.b64encode(zlib.compress(self.model_dump_json().encode(), 1)).decode()

    @classmethod
    def from_text(cls, text: str) -> Snapshot:
        try:
            return cls.model_validate_json(zlib.decompress(base64.b64decode(text)))
        except (ValidationError, ValueError, zlib.error) as error:
            raise OncoDLError("The OncoDL work in this scene is damaged, or was saved by a newer OncoDL.") from error

    def find_source(self, progress: Progress) -> list[Source]:
        paths = [Path(path) for path in self.paths]
        is_file = image_suffix(paths[0]) and paths[0].is_file()
        offered = find_sources(paths[0]) if is_file else sources_in(scan_files(paths, progress))
        if found := [source for source in offered if source.key.partition("#")[0] == self.source_key.partition("#")[0]]:
            return found
        raise OncoDLError(f"This scene's images are not in {paths[0].parent}. Open them, and its work comes back.")
