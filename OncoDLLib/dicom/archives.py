"""DICOM in a zip file."""

import os
import tempfile
import uuid
import zipfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from shutil import copyfileobj, rmtree

import filelock

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder, safe_name

MAX_UNPACKED_BYTES, MAX_MEMBERS = 16 * 1024**3, 50_000
# Images shrink two- to fivefold. Only a blank phantom shrinks far more, and it is small.
MAX_EXPANSION, _ANY_EXPANSION_UP_TO_BYTES = 100, 512 * 1024**2


@cache
def _scratch(parent: Path) -> tuple[tempfile.TemporaryDirectory[str], filelock.BaseFileLock]:
    """Removed when the process ends. It is not in the system's temporary folder, since it holds patient data."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = filelock.FileLock(parent / f"{uuid.uuid4().hex[:8]}.lock", thread_local=False)
    lock.acquire()
    return tempfile.TemporaryDirectory(prefix=Path(lock.lock_file).stem, dir=parent), lock


def remove_abandoned() -> None:
    """What a process that was killed had unpacked."""
    for path in (data_folder() / "unzipped").glob("*.lock"):
        with suppress(filelock.Timeout, OSError):
            with filelock.FileLock(path, blocking=False):
                for folder in path.parent.glob(f"{path.stem}*/"):
                    rmtree(folder)
            path.unlink(missing_ok=True)


def archive_of(path: Path) -> Path | None:
    """The zip that a file was unpacked from, which outlasts it."""
    if "unzipped" not in path.parts or not path.is_relative_to(unzipped := data_folder() / "unzipped"):
        return None
    return Path(
        os.fsdecode(unzipped.joinpath(*path.relative_to(unzipped).parts[:2]).with_suffix(".origin").read_bytes())
    )


def unpack(path: Path) -> Path:
    """A private folder with the archive's files. A zip inside it is not opened."""
    remove_abandoned()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            size = sum(member.file_size for member in members)  # zipfile never reads past a member's stated size
            allowed = min(MAX_UNPACKED_BYTES, max(_ANY_EXPANSION_UP_TO_BYTES, MAX_EXPANSION * path.stat().st_size))
            if len(members) > MAX_MEMBERS or size > allowed:
                raise OncoDLError(
                    f"{path.name} would unpack to {len(members):,} files and {size / 1e9:.1f} GB, which is past the "
                    "limit. Unpack it yourself if you trust it."
                )
            folder = Path(tempfile.mkdtemp(dir=_scratch(data_folder() / "unzipped")[0].name))
            folder.with_suffix(".origin").write_bytes(os.fsencode(path.resolve()))
            parents: dict[str, int] = {}
            for number, member in enumerate(members):
                parent, _, name = member.filename.rpartition("/")
                # Short names, since folders and files named by UIDs would pass Windows' 260 characters.
                own = f"{'.' * name.startswith('.')}{number}-{safe_name(name[-40:])}"
                target = folder / str(parents.setdefault(parent, len(parents))) / own
                target.parent.mkdir(exist_ok=True)
                with archive.open(member) as packed, target.open("xb") as file:
                    copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise OncoDLError(
            f"{path.name} is damaged, encrypted or not a zip file. Unpack it with another program."
        ) from error
    return folder
