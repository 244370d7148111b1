"""Installing into Slicer's Python what it lacks, after asking, and without changing what it has."""

import importlib
import importlib.metadata
import subprocess
import tempfile
from pathlib import Path

import slicer
import slicer.packaging
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

FOR_PANELS = [
    "filelock>=3.15",
    "nibabel>=5.3",
    "platformdirs>=4",
    "pydantic>=2.7",
    "pynetdicom>=3.0",
    "python-calamine>=0.3",
    "python-gdcm>=3.0.24",
]
FOR_MODELS = ["safetensors>=0.4", "torch>=2.11"]


def are_installed(requirements: list[str]) -> bool:
    return bool(slicer.packaging.pip_check(requirements))


def ensure(requirements: list[str]) -> bool:
    """False if the user declines or pip fails."""
    if are_installed(requirements):
        return True
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "installed.txt")
        constraints.write_text("\n".join(_pins(requirements)), "utf-8")
        try:
            slicer.packaging.pip_ensure(requirements, constraints=constraints, requester="OncoDL")
        except RuntimeError:  # how pip_ensure reports that the user declined
            return False
        except subprocess.CalledProcessError:
            slicer.util.errorDisplay(
                "pip could not install OncoDL's packages; Slicer's own are unchanged. See the log."
            )
            return False
    importlib.invalidate_caches()
    return are_installed(requirements)


def offer_restart() -> None:
    """pydicom looks for its decoders once, and Slicer has imported it before GDCM is installed."""
    from pydicom.pixels import get_decoder
    from pydicom.uid import JPEGLosslessSV1

    question = "OncoDL can read lossless JPEG DICOM only after Slicer restarts. Restart now?"
    if not get_decoder(JPEGLosslessSV1).is_available and slicer.util.confirmYesNoDisplay(question, "OncoDL"):
        slicer.util.restart()


def _pins(requirements: list[str]) -> list[str]:
    """Every installed package at its present version, but for the ones that the user is asked about."""
    asked_for = {canonicalize_name(Requirement(one).name) for one in requirements if not are_installed([one])}
    names = {canonicalize_name(package.name) for package in importlib.metadata.distributions() if package.name}
    return [f"{name}=={importlib.metadata.version(name)}" for name in sorted(names - asked_for)]
