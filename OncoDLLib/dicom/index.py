"""A SQLite index of the DICOM files under folders. It can always be made again from them."""

from __future__ import annotations

import os
import sqlite3
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom.dataset import Dataset

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import PART_SUFFIX
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom.headers import code, read_header, referenced_series_uids, text
from OncoDLLib.dicom.scan import DAMAGED, reason_if_no_modality, reason_if_not_dicom

_CODES = {
    "modality": "Modality", "birth_date": "PatientBirthDate", "study_uid": "StudyInstanceUID",
    "study_date": "StudyDate", "series_uid": "SeriesInstanceUID", "series_number": "SeriesNumber",
    "frame_uid": "FrameOfReferenceUID", "sop_uid": "SOPInstanceUID", "instance_number": "InstanceNumber",
}  # fmt: skip
_TEXTS = {"patient_id": "PatientID", "patient_name": "PatientName", "series_description": "SeriesDescription"}
_COLUMNS = ["path", "size", "mtime_ns", "problem", *_CODES, *_TEXTS]
_VERSION = 0x4F4E4301  # "ONC" and 1, so that no other database is mistaken for an index
_SCHEMA = f"""
BEGIN;
CREATE TABLE files (path PRIMARY KEY, {", ".join(_COLUMNS[1:])});
CREATE INDEX files_by_series ON files (series_uid);
CREATE TABLE links (path REFERENCES files ON DELETE CASCADE, kind, uid);
CREATE TABLE rois (path REFERENCES files ON DELETE CASCADE, name);
CREATE INDEX links_by_path ON links (path);
CREATE INDEX rois_by_path ON rois (path);
CREATE VIEW series AS
  SELECT patient_id, patient_name, birth_date, study_uid, study_date, series_uid, series_number, series_description,
    modality, frame_uid, count(*) AS files
  FROM files WHERE problem = '' GROUP BY patient_id, patient_name, study_uid, series_uid;
CREATE VIEW studies AS
  SELECT patient_id, patient_name, birth_date, study_uid, study_date, count(*) AS series
  FROM series GROUP BY patient_id, patient_name, study_uid;
CREATE VIEW patients AS
  SELECT patient_id, patient_name, birth_date, count(*) AS studies FROM studies GROUP BY patient_id, patient_name;
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_FILES_A_COMMIT, _FEWEST_FILES_FOR_PROCESSES = 2000, 1000
_FIRST_TAG_NOT_NEEDED = 0x00210000

_Entry = tuple[str, list[str], list[tuple[str, str]], list[str]]  # problem, column values, links, ROI names


@dataclass(frozen=True)
class Changes:
    read: int
    unchanged: int
    removed: int


class Index:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, the index lasts as long as this object."""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self.database = sqlite3.connect(path or ":memory:", timeout=60)
        self.database.row_factory = sqlite3.Row
        try:
            if not self.database.execute("SELECT * FROM sqlite_master").fetchone():
                self.database.executescript(_SCHEMA)
            is_ours = self.database.execute("PRAGMA user_version").fetchone()[0] == _VERSION
        except sqlite3.DatabaseError:
            is_ours = False
        if not is_ours:
            self.close()
            raise OncoDLError(f"{path} is not an index of this version of OncoDL. Choose another file.")
        self.database.execute("PRAGMA foreign_keys = ON")

    def close(self) -> None:
        self.database.close()

    def update(
        self, folder: Path, progress: Progress = no_progress, *, apart_from: Path | None = None, processes: int = 1
    ) -> Changes:
        """Read the files that are new or changed, and forget those that are gone."""
        if not folder.is_dir():
            raise OncoDLError(f"{folder} is not a folder.")
        on_disk = dict(_stats(str(folder.resolve()), str(apart_from.resolve()) if apart_from else ""))
        query = "SELECT path, size, mtime_ns FROM files WHERE path >= ? AND path < ?"
        known = {path: (size, mtime_ns) for path, size, mtime_ns in self.database.execute(query, _span(folder))}
        outdated = [path for path, stat in known.items() if on_disk.get(path) != stat]
        unread = [path for path, stat in on_disk.items() if known.get(path) != stat]
        with self.database, closing(_read_all(unread, processes)) as entries:
            self.database.executemany("DELETE FROM files WHERE path = ?", zip(outdated))
            for done, (path, entry) in enumerate(zip(unread, entries, strict=True), 1):
                self._add(path, on_disk[path], entry)
                if done % 100 == 0:
                    progress(done / len(unread), "Indexing")
                if done % _FILES_A_COMMIT == 0:
                    self.database.commit()
        return Changes(len(unread), len(on_disk) - len(unread), sum(path not in on_disk for path in outdated))

    def files(self, folder: Path) -> list[sqlite3.Row]:
        return self.database.execute(
            "SELECT * FROM files WHERE path >= ? AND path < ? ORDER BY path", _span(folder)
        ).fetchall()

    def roi_names(self, folder: Path) -> list[str]:
        query = "SELECT DISTINCT name FROM rois WHERE path >= ? AND path < ? ORDER BY name"
        return [row[0] for row in self.database.execute(query, _span(folder))]

    def _add(self, path: str, stat: tuple[int, int], entry: _Entry) -> None:
        problem, values, links, rois = entry
        row = [path, *stat, problem, *(values or [""] * (len(_CODES) + len(_TEXTS)))]
        self.database.execute(f"INSERT INTO files VALUES ({', '.join('?' * len(row))})", row)
        self.database.executemany("INSERT INTO links VALUES (?, ?, ?)", [(path, *link) for link in links])
        self.database.executemany("INSERT INTO rois VALUES (?, ?)", [(path, name) for name in rois])


def has_several_patients(folder: Path) -> bool:
    """Reads no more files than it must."""
    ids = set()
    with warnings.catch_warnings(action="ignore"):
        for path, _ in _stats(str(folder), ""):
            with suppress(Exception):  # a damaged file is reported by whoever reads it next
                header = read_header(Path(path), _is_past_what_is_needed)
                ids |= {text(header, "PatientID")} if header and code(header, "Modality") else set()
            if len(ids) > 1:
                return True
    return False


def _span(folder: Path) -> tuple[str, str]:
    prefix = str(folder.resolve()).rstrip(os.sep) + os.sep
    return prefix, prefix[:-1] + chr(ord(os.sep) + 1)


def _stats(folder: str, apart_from: str) -> Iterator[tuple[str, tuple[int, int]]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.path == apart_from or entry.name.endswith(PART_SUFFIX):
                continue
            if not entry.name.isascii() and entry.name != entry.name.encode(errors="replace").decode():
                raise OncoDLError(f"The name of {entry.path!a} is not valid text. Rename it.")
            try:
                if entry.is_dir(follow_symlinks=False):
                    yield from _stats(entry.path, apart_from)
                elif entry.is_file():
                    yield entry.path, ((stat := entry.stat()).st_size, stat.st_mtime_ns)
            except FileNotFoundError:  # removed while we looked
                continue
            except PermissionError:  # listed, so that it is reported as unreadable
                yield entry.path, (0, 0)


def _is_past_what_is_needed(tag: int, vr: str | None, length: int) -> bool:
    return int(tag) >= _FIRST_TAG_NOT_NEEDED


def _read_all(paths: list[str], processes: int) -> Generator[_Entry]:
    if processes == 1 or len(paths) < _FEWEST_FILES_FOR_PROCESSES:
        yield from map(_read_quietly, paths)
        return
    pool = ProcessPoolExecutor(processes)
    try:
        yield from pool.map(_read_quietly, paths, chunksize=64)
    finally:
        pool.shutdown(cancel_futures=True)


def _read_quietly(path: str) -> _Entry:
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values
        try:
            return _read(Path(path))
        except Exception:  # pydicom raises many types on damaged files
            return DAMAGED, [], [], []


def _read(path: Path) -> _Entry:
    header = read_header(path, _is_past_what_is_needed)
    if header is None:
        return reason_if_not_dicom(path), [], [], []
    if not (modality := code(header, "Modality")):
        return reason_if_no_modality(header), [], [], []
    values = [*(code(header, word) for word in _CODES.values()), *(text(header, word) for word in _TEXTS.values())]
    if not (modality.startswith("RT") or modality == "REG") or (header := read_header(path, _is_at_contours)) is None:
        return "", values, [], []
    return (
        "",
        values,
        list(_links(header)),
        [text(roi, "ROIName") for roi in header.get("StructureSetROISequence") or []],
    )


def _is_at_contours(tag: int, vr: str | None, length: int) -> bool:
    return int(tag) == 0x30060039


def _links(header: Dataset) -> Iterator[tuple[str, str]]:
    yield from (("series", uid) for uid in referenced_series_uids(header))
    for keyword, kind, value in (
        ("ReferencedFrameOfReferenceSequence", "frame", "FrameOfReferenceUID"),
        ("RegistrationSequence", "frame", "FrameOfReferenceUID"),
        ("ReferencedSeriesSequence", "series", "SeriesInstanceUID"),
        ("ReferencedStructureSetSequence", "instance", "ReferencedSOPInstanceUID"),
        ("ReferencedRTPlanSequence", "instance", "ReferencedSOPInstanceUID"),
    ):
        yield from ((kind, code(item, value)) for item in header.get(keyword) or [])
