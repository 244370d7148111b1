"""Writing files so that nothing is overwritten and nothing is left half written."""

import os
import re
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import platformdirs

from OncoDLLib.core.errors import OncoDLError

PART_SUFFIX = ".part"  # of our own files until they are whole; no reader takes one
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_NAME_BYTES, _TRIES_WHILE_OPEN, _ABANDONED_AFTER_S = 128, 20, 3600


def data_folder() -> Path:
    """Where this user's cases are kept."""
    return Path(os.environ.get("ONCODL_HOME") or platformdirs.user_data_path("OncoDL", appauthor=False)).resolve()


def safe_name(text: str) -> str:
    """Text as one file name that is valid, and stays in its folder, on every system."""
    name = (
        re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", text).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore").strip(". ")
    )
    return f"_{name}" if not name or _WINDOWS_DEVICES.fullmatch(name) else name


def refuse_to_overwrite(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise OncoDLError(f"{path} already exists, and OncoDL never overwrites a file. Choose another folder.")


def write_new_files(contents: Mapping[Path, bytes]) -> None:
    """Write all the files or none. Each takes its name only when all are on disk."""
    refuse_to_overwrite(*contents)
    parts = {path: _part_beside(path) for path in contents}
    try:
        for path, part in parts.items():
            _write_to_disk(part, contents[path])
        refuse_to_overwrite(*contents)
        for path, part in parts.items():
            part.rename(path)
        for folder in {path.parent for path in contents}:
            _sync_folder(folder)
    finally:
        for part in parts.values():
            if part.exists():
                part.unlink()


def replace_file(path: Path, contents: bytes) -> None:
    """For OncoDL's own status files: a reader sees the old contents or the new, never a part."""
    part = _part_beside(path)
    try:
        _write_to_disk(part, contents)
        for _ in range(_TRIES_WHILE_OPEN):
            with suppress(PermissionError):  # Windows, while another program reads it
                part.replace(path)
                return
            time.sleep(0.1)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def _part_beside(path: Path) -> Path:
    _remove_abandoned_parts(path.parent)
    return path.with_name(f".{uuid.uuid4().hex}{PART_SUFFIX}")


@lru_cache(maxsize=1024)  # once for each folder
def _remove_abandoned_parts(folder: Path) -> None:
    """Those of a process that was killed as it wrote."""
    for part in folder.glob(f".{'[0-9a-f]' * 32}{PART_SUFFIX}"):
        with suppress(OSError):
            if time.time() - part.stat().st_mtime > _ABANDONED_AFTER_S:
                part.unlink()


def _write_to_disk(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    """So that a new name survives a power cut. Windows and some network drives cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
