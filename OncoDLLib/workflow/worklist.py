"""The patients who await review. It is read from their cases, so it cannot disagree with them."""

from __future__ import annotations

from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import image_suffix
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom.scan import scan_files
from OncoDLLib.workflow.case import Case, cases_folder, read_record
from OncoDLLib.workflow.case_format import CaseRecord, Listing
from OncoDLLib.workflow.images import Source, find_sources, sources_in

Stage = Literal["not contoured", "to review", "in review", "decided", "signed"]


@dataclass(frozen=True)
class Entry:
    case: Path
    patient: Patient
    summary: str
    stage: Stage
    listing: Listing

    @property
    def files(self) -> list[Path]:
        """Those that it was listed with, and any that have come beside them since: a late slice, or a dose."""
        known = [Path(path) for path in self.listing.paths]
        folders = {path.parent for path in known if path.parent.is_dir()}
        others = {path for folder in folders for path in folder.iterdir()} - set(known)
        since = self.listing.files_seen.timestamp()
        return [*known, *sorted(path for path in others if path.is_file() and path.stat().st_ctime >= since - 60)]

    def find(self, progress: Progress = no_progress) -> tuple[list[Source], Source]:
        """The patient's images, and the one under review."""
        first = Path(self.listing.paths[0])
        if first.is_file() and (image_suffix(first) or first.suffix.lower() == ".zip"):
            sources = find_sources(first, progress)
        else:
            sources = sources_in(scan_files(self.files, progress))
        sources = [source for source in sources if source.patient.id == self.patient.id]
        if not (chosen := [source for source in sources if source.key == self.listing.source_key]):
            raise OncoDLError(
                f"The images of {self.patient} are no longer in {first.parent}. Open them, and the work comes back."
            )
        return sources, chosen[0]

    def remove(self) -> None:
        """From the worklist only. The case stays, and opening the patient lists it again."""
        with closing(Case(self.case, self.patient)) as case:
            case.unlist()


class Worklist:
    def __init__(self) -> None:
        self._read: dict[Path, tuple[tuple[int, int], Entry | None]] = {}

    def entries(self) -> list[Entry]:
        """Oldest first. Only cases that have changed are read again."""
        read = {}
        for path in cases_folder().glob("*.sqlite"):
            with suppress(OSError, OncoDLError):  # a damaged case says so when its patient is opened
                status = path.stat()
                version, before = (status.st_mtime_ns, status.st_size), self._read.get(path)
                read[path] = before if before and before[0] == version else (version, _entry(path, read_record(path)))
        self._read = read
        return sorted((entry for _, entry in read.values() if entry), key=lambda entry: entry.listing.added)


def stage_of(case: CaseRecord, image: str) -> Stage:
    states = Counter(record.state for record in case.structures if record.image == image)
    if case.sign_off_of(image):
        return "signed"
    if not states or set(states) == {"proposed"}:
        return "to review" if states else "not contoured"
    return "in review" if states["proposed"] or states["edited"] else "decided"


def _entry(path: Path, case: CaseRecord | None) -> Entry | None:
    if not (case and (listing := case.listing)):
        return None
    return Entry(path, case.patient, case.images[listing.image].summary, stage_of(case, listing.image), listing)
