"""Writing files so that nothing is overwritten and nothing is left half written."""

import os
import re
import uuid
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from OncoDLLib.core.errors import OncoDLError

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_NAME_BYTES = 128


def data_folder() -> Path:
    """Where this user's cases are kept."""
    return Path(os.environ.get("ONCODL_HOME") or platformdirs.user_data_path("OncoDL", appauthor=False))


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
    parts = {path: path.with_name(f".{uuid.uuid4().hex}.part") for path in contents}
    try:
        for path, part in parts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with part.open("xb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        refuse_to_overwrite(*contents)
        for path, part in parts.items():
            part.rename(path)
    finally:
        for part in parts.values():
            if part.exists():
                part.unlink()
