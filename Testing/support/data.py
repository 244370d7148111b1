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


def nelms_cases():
    """Each structure set and dose at 1 to 3 mm, with the analytic answers in mL and Gy."""
    import openpyxl

    folder = dicom_case("dvh-nelms2015")
    book = openpyxl.load_workbook(
        folder / "ANALYTICAL RESULTS/Extracted Analytical D points.xlsx", True, data_only=True
    )
    for row in book.active.iter_rows(max_row=130, max_col=27, values_only=True):
        if row[1] in ("1mm", "2mm", "3mm"):
            dose = f"Linear_{'AntPost' if 'AP' in row[4] else 'SupInf'}_{row[3]}mm_Aligned.dcm"
            answers = {"volume_ml": row[18], "mean_gy": row[21] / 100, "d95_gy": row[23] / 100, "d5_gy": row[24] / 100}
            yield folder / "STRUCTURES" / f"{row[0].replace('__', '_')}.dcm", folder / "DOSE GRIDS" / dose, answers
