"""Each way of installing gives a copy that runs away from the checkout."""

import os
import subprocess
import sys

import pytest

from Testing.support.data import ROOT, program, require

PIP = [sys.executable, "-m", "pip", "--quiet"]
# Slicer's macro, reduced to what it documents: listed files are installed under their relative paths.
SLICER_CONFIG = """
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MODULE_SCRIPTS} ${MODULE_RESOURCES})
    get_filename_component(folder ${file} DIRECTORY)
    install(FILES ${file} DESTINATION ./${folder})
  endforeach()
endmacro()
foreach(name USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${name} ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
endforeach()
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(scratch, target):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", scratch, ROOT)
    run(*PIP, "install", "--no-deps", "--target", target, *scratch.glob("*.whl"))


def from_git(scratch, target):
    require((ROOT / ".git").exists() and program("git"), "a git checkout")
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--target", target, f"git+{ROOT.as_uri()}")


def from_cmake(scratch, target):
    (scratch / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (scratch / "empty.cmake").touch()
    run(program("cmake"), "-S", ROOT, "-B", scratch / "build", f"-DSlicer_DIR={scratch}")
    run(program("cmake"), "--install", scratch / "build", "--prefix", target)
    assert (target / "OncoDL.py").is_file()


@pytest.mark.parametrize("install", [from_wheel, from_git, from_cmake])
def test_the_installed_copy_runs_the_demo(install, tmp_path):
    target = tmp_path / "installed"
    install(tmp_path, target)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    where = run(sys.executable, "-c", "from OncoDLLib.core.resources import RESOURCES; print(RESOURCES)", **elsewhere)
    assert where.startswith(str(target.resolve()))
    run(sys.executable, "-m", "OncoDLLib.cli", "demo", "--no-window", **elsewhere)
    assert {path.suffix for path in (tmp_path / "oncodl-demo").iterdir()} == {"", ".dcm", ".png"}
