"""Contouring the series that appear in a folder, once each is whole."""

from __future__ import annotations

import hashlib
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from OncoDLLib.contours.gaps import missing_after
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import replace_file
from OncoDLLib.dicom.index import Index
from OncoDLLib.dicom.peers import Rule
from OncoDLLib.dicom.scan import DAMAGED, scan_files
from OncoDLLib.workflow.cohort_jobs import ContourOptions, Outcome
from OncoDLLib.workflow.protocol import Protocol
from OncoDLLib.workflow.sending import STALE_SUFFIX
from OncoDLLib.workflow.settings import Settings
from OncoDLLib.workflow.worker import Worker, WorkerStoppedError

STATUS_NAME = "status.json"


class Watcher:
    """Each series has a folder under results, with a status: waiting, ready, stale, refused or ignored."""

    def __init__(
        self, folder: Path, results: Path, settings: Settings, unfinished: Callable[[], set[Path]] = set
    ) -> None:
        for rule in settings.listen.rules:
            Protocol.named(rule.protocol)
        self._folder, self._results, self._settings, self._unfinished = folder, results, settings, unfinished
        self._index, self._worker = Index(results / "index.sqlite"), Worker()
        self._last_change: dict[str, tuple[str, float]] = {}  # by series: its signature, and since when
        self._pending: dict[str, list[sqlite3.Row]] = {}
        self._has_looked = False

    def close(self) -> None:
        self._worker.stop()
        self._index.close()

    def poll(self) -> Iterator[tuple[Path, str]]:
        """Look once, and contour at most one series. Yields each folder whose status changed, and the new status."""
        arriving = self._unfinished()
        changes = self._index.update(self._folder, apart_from=self._results)
        if changes.read or changes.removed or not self._has_looked:
            self._has_looked = True
            yield from self._note_changes()
        arriving |= self._unfinished()
        for name, rows in self._pending.items():
            is_quiet = time.monotonic() - self._last_change[name][1] >= self._settings.listen.quiet_seconds
            if is_quiet and not any(Path(row["path"]).parent in arriving for row in rows):
                yield self._settle(name, self._pending.pop(name))
                return

    def _note_changes(self) -> Iterator[tuple[Path, str]]:
        rows, by_series, damaged = self._index.files(self._folder), defaultdict(list), defaultdict(list)
        for row in rows:
            if row["problem"] == DAMAGED:  # perhaps a slice that is still being copied
                damaged[Path(row["path"]).parent].append(row)
            elif row["modality"] in ("CT", "MR"):
                # The folder's name is logged, so it must identify nobody.
                by_series[_digest([row["patient_id"], row["series_uid"]])[:16]].append(row)
        self._pending = {name: rows for name, rows in self._pending.items() if name in by_series}
        for name, rows in by_series.items():
            rows += [row for parent in {Path(row["path"]).parent for row in rows} for row in damaged[parent]]
            signature = _digest(sorted((row["path"], row["size"], row["mtime_ns"]) for row in rows))
            if self._last_change.get(name, ("", 0))[0] == signature:
                continue
            self._last_change[name] = signature, time.monotonic()
            status = self._status(name)
            if status.get("signature") != signature:
                self._pending[name] = rows
                outdated = list((self._results / name).rglob("*.dcm"))
                for path in outdated:
                    path.rename(path.with_name(path.name + STALE_SUFFIX))
                if outdated:
                    yield self._report(name, rows, "stale", ["The series changed after it was contoured."])
                elif not status:
                    yield self._report(name, rows, "waiting", ["It is still arriving."])

    def _settle(self, name: str, rows: Sequence[sqlite3.Row]) -> tuple[Path, str]:
        signature, files = self._last_change[name][0], [Path(row["path"]) for row in rows]
        rule = next((rule for rule in self._settings.listen.rules if _applies(rule, rows[0])), None)
        if rule is None:
            return self._report(name, rows, "ignored", ["No rule applies."], signature)
        if incomplete := _why_incomplete(files, rows):
            return self._report(name, rows, "waiting", [incomplete], signature)
        options = ContourOptions(protocol=rule.protocol, keyholes=self._settings.keyholes)
        try:
            outcome: Outcome = self._worker.call("run_patient", files, self._results / name, options)
        except WorkerStoppedError as error:
            return self._report(name, rows, "refused", [str(error)])  # no signature: tried again at the next start
        state = "refused" if outcome.failures else "ready"
        return self._report(name, rows, state, outcome.failures + outcome.notes, signature)

    def _status(self, name: str) -> dict[str, object]:
        path = self._results / name / STATUS_NAME
        return json.loads(path.read_text("utf-8")) if path.exists() else {}

    def _report(
        self, name: str, rows: Sequence[sqlite3.Row], state: str, notes: list[str], signature: str = ""
    ) -> tuple[Path, str]:
        about = {key: rows[0][key] for key in ("patient_id", "patient_name", "series_uid", "series_description")}
        status = {
            "status": state,
            "notes": notes,
            **about,
            "images": str(Path(rows[0]["path"]).parent),
            "signature": signature,
        }
        replace_file(self._results / name / STATUS_NAME, json.dumps(status, indent=1).encode())
        return self._results / name, state


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _applies(rule: Rule, row: sqlite3.Row) -> bool:
    described = rule.description_contains.casefold() in row["series_description"].casefold()
    return described and rule.modality.upper() == row["modality"]


def _why_incomplete(files: list[Path], rows: Sequence[sqlite3.Row]) -> str:
    contents = scan_files(files)
    if contents.passed_over.get(DAMAGED):
        return "A file is damaged or still being written."
    numbers = sorted({int(row["instance_number"]) for row in rows if row["instance_number"].isdigit()})
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    try:
        has_gap = any(missing_after(series.grid).any() for series in contents.series)
    except OncoDLError:
        return ""  # more slices will not mend it: contouring reports the cause
    if has_gap or len(steps) > 1:
        return "Slices are missing."
    return "" if contents.series else "It is not yet a stack of slices."
