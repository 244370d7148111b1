"""A case on disk: one SQLite file, changed only in whole transactions, by one window at a time."""

import getpass
import hashlib
import io
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import filelock
import numpy as np
from pydantic import JsonValue, ValidationError

from OncoDLLib.core.caching import while_it_lives
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import Patient
from OncoDLLib.workflow.case_format import FORMAT_VERSION, CaseRecord, Digest, Event, ImageRecord, StoredMask
from OncoDLLib.workflow.images import Image

_SCHEMA = f"""
BEGIN;
CREATE TABLE record (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL);
CREATE TABLE arrays (digest TEXT PRIMARY KEY, npy_zlib BLOB NOT NULL);
CREATE TABLE history (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TRIGGER keep_history BEFORE DELETE ON history BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER fix_history BEFORE UPDATE ON history BEGIN SELECT RAISE(ABORT, 'append only'); END;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def cases_folder() -> Path:
    return data_folder() / "cases"


def case_path(image: Image) -> Path:
    """Named by patient and study together, since anonymised patients often share an ID. The name reveals neither."""
    series = image.source.series
    identity = [series.patient.id, series.study_uid] if series else [image.fingerprint]
    return cases_folder() / f"{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]}.sqlite"


class Case:
    def __init__(self, path: Path, patient: Patient) -> None:
        """Opens the case, or starts one for the patient. The system frees the lock if this process dies."""
        self.path = path
        self._unsaved_arrays: dict[Digest, bytes] = {}
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = filelock.FileLock(path.with_suffix(".lock"), blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout as error:
            raise OncoDLError("This case is open in another OncoDL window. Close it there first.") from error
        try:
            self.record = read_record(path, create=True) or CaseRecord(patient=patient)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lock.release()

    def save(self, record: CaseRecord, action: str, **details: JsonValue) -> None:
        """Store the record, its new arrays and a line of history: all, or on any error nothing."""
        if not self._lock.is_locked:
            raise OncoDLError("The case has been closed.")
        event = Event(time=datetime.now(UTC), user=getpass.getuser(), action=action, details=details)
        with _transaction(self.path) as database:
            database.executemany("INSERT OR IGNORE INTO arrays VALUES (?, ?)", self._unsaved_arrays.items())
            database.execute("REPLACE INTO record VALUES (1, ?)", [record.model_dump_json()])
            database.execute("INSERT INTO history (json) VALUES (?)", [event.model_dump_json()])
        self._unsaved_arrays.clear()
        self.record = record

    def unlist(self) -> None:
        self.save(self.record.model_copy(update={"listing": None}), "unlist")

    def history(self) -> list[Event]:
        with _transaction(self.path) as database:
            return [
                Event.model_validate_json(row[0]) for row in database.execute("SELECT json FROM history ORDER BY id")
            ]

    def add_array(self, array: np.ndarray) -> Digest:
        """The array's name in the case. It is stored by the next save."""
        digest, self._unsaved_arrays[digest] = _packed(array)
        return digest

    def array(self, digest: Digest) -> np.ndarray:
        try:
            return np.load(io.BytesIO(zlib.decompress(self.packed_array(digest))), allow_pickle=False)
        except zlib.error as error:
            raise OncoDLError(f"The case file {self.path} is damaged: a contour cannot be read.") from error

    def packed_array(self, digest: Digest) -> bytes:
        with _transaction(self.path) as database:
            row = database.execute("SELECT npy_zlib FROM arrays WHERE digest = ?", [digest]).fetchone()
        return row[0] if row else self._unsaved_arrays.get(digest, b"")

    def add_packed_arrays(self, packed: dict[Digest, bytes]) -> None:
        self._unsaved_arrays.update(packed)

    def add_image(self, image: Image) -> ImageRecord:
        source, grid = image.source, image.volume.grid
        return ImageRecord(
            modality=source.modality,
            summary=source.summary,
            series_uid=source.series.key if source.series else "",
            frame_uid=source.series.frame_uid if source.series else "",
            paths=tuple(map(str, source.paths)),
            shape=grid.shape,
            origins_mm=self.add_array(grid.origins_mm),
            steps_mm=self.add_array(grid.steps_mm),
        )

    def add_mask(self, mask: Mask) -> StoredMask:
        digest, self._unsaved_arrays[digest] = packed_mask(mask)
        return StoredMask(start=mask.start.tolist(), voxels=digest)

    def mask(self, stored: StoredMask, grid: Grid) -> Mask:
        return Mask.of(grid, self.array(stored.voxels), stored.start)


def read_record(path: Path, *, create: bool = False) -> CaseRecord | None:
    """Reading needs no lock: SQLite shows only whole transactions."""
    with _transaction(path) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise OncoDLError("This case was saved by a newer OncoDL. Upgrade to open it.")
        if version == 0:
            if not create:
                return None
            database.executescript(_SCHEMA)
        row = database.execute("SELECT json FROM record").fetchone()
        return CaseRecord.model_validate_json(row[0]) if row else None


@contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as database, database:
            yield database
    except (sqlite3.Error, ValidationError) as error:
        cause = error if isinstance(error, sqlite3.Error) else "its contents are damaged"
        raise OncoDLError(f"The case file {path} could not be read or saved: {cause}.") from error


@while_it_lives
def packed_mask(mask: Mask) -> tuple[Digest, bytes]:
    return _packed(mask.voxels)


def _packed(array: np.ndarray) -> tuple[Digest, bytes]:
    np.save(file := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode() + array.tobytes()).hexdigest()
    return digest, zlib.compress(file.getvalue(), 1)
