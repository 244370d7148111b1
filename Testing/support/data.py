"""The real test data, read in place, and the outside programs that check our output."""

import os
import runpy
import shutil
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
LABELLED_MR = ("1003", "1101", "1107", "1113", "1119", "1125")


def require(is_present, what):
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")


def program(name):
    # Not this environment's: pynetdicom installs a storescp and a storescu of its own.
    folders = [folder for folder in [*os.get_exec_path(), "/usr/sbin"] if Path(folder) != Path(sys.executable).parent]
    found = shutil.which(name, path=os.pathsep.join(["/usr/bin", *folders]))
    require(found, name)
    return found


def shared(relative):
    require((SHARED / relative).exists(), f"../shared/{relative}")
    return SHARED / relative


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="oncodl-tests-")


@cache
def dicom_case(name):
    """The unpacked case. Copy it before changing it."""
    with tarfile.open(shared(f"data/dicom/{name}.tar.xz")) as archive:
        archive.extractall(_scratch().name, filter="data")
    return Path(_scratch().name, name)


@cache
def _checker():
    return runpy.run_path(str(shared("tools/check_rtstruct.py")))


def independent_faults(rtstruct, images):
    if os.environ.get("CI"):
        program("dciodvfy")  # the checker silently does without it
    return _checker()["faults"](rtstruct, images)


def independent_volumes_ml(rtstruct, images):
    return {name: volume_ml for name, (volume_ml, _) in _checker()["structures"](rtstruct, images).items()}
