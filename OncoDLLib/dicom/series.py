"""A stack of DICOM slices that forms one 3D image."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom.dataset import FileDataset

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.patient import Patient, readable_date
from OncoDLLib.core.volume import Volume, refuse_if_too_large, refuse_if_too_wide
from OncoDLLib.dicom.headers import code, patient_of, text
from OncoDLLib.dicom.pixels import read_pixels
from OncoDLLib.dicom.slices import Slice
from OncoDLLib.dicom.stacking import repeats_a_position

_PERCENT = re.compile(r"(\d+(?:\.\d+)?)\s*%")
_NOT_ONE_PHASE = re.compile(r"ave?r?a?ge?|ave-?ip|\b(aip|mip|minip)\b|\d\s*%?\s*-\s*\d+\s*%", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices of one patient, sorted along their normal."""

    slices: tuple[Slice, ...]
    part: int = 0  # 1, 2, ... where several stacks share a series UID
    duplicates: tuple[Slice, ...] = ()

    @property
    def header(self) -> FileDataset:
        return self.slices[0].header

    @property
    def uid(self) -> str:
        return code(self.header, "SeriesInstanceUID")

    @property
    def key(self) -> str:
        uid = self.uid or self.slices[0].path.name
        return f"{uid}#{self.part}" if self.part else uid

    @property
    def number(self) -> str:
        return code(self.header, "SeriesNumber")

    @property
    def study_uid(self) -> str:
        return code(self.header, "StudyInstanceUID")

    @property
    def frame_uid(self) -> str:
        return code(self.header, "FrameOfReferenceUID")

    @property
    def modality(self) -> str:
        return code(self.header, "Modality")

    @property
    def is_dose(self) -> bool:
        return self.modality == "RTDOSE"

    @cached_property
    def phase_percent(self) -> float | None:
        """Where in the breathing cycle a phase of a 4DCT lies."""
        if self.modality != "CT":
            return None
        if stated := code(self.slices[0].values, "NominalPercentageOfRespiratoryPhase"):
            return float(stated)
        words = f"{self.description} {text(self.header, 'ImageComments')}"
        found = _PERCENT.search(words)
        return float(found[1]) if found and not _NOT_ONE_PHASE.search(words) else None

    @property
    def description(self) -> str:
        return text(self.header, "SeriesDescription")

    @cached_property
    def patient(self) -> Patient:
        return patient_of(self.header)

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(one.path for one in self.slices))

    @property
    def summary(self) -> str:
        date = readable_date(code(self.header, "SeriesDate") or code(self.header, "StudyDate"))
        title = " ".join(filter(None, [self.modality, self.number and f"series {self.number}", self.description]))
        phase = f"phase {self.phase_percent:g} %" if self.part and self.phase_percent is not None else ""
        dose = code(self.header, "DoseSummationType").lower()
        part = f"part {self.part}" * bool(self.part)
        return ", ".join(filter(None, [title, phase or part, dose, f"{len(self.slices)} slices", date]))

    @cached_property
    def grid(self) -> Grid:
        if repeats_a_position(self.slices):
            raise OncoDLError(f"{self.summary} has different images at one position. Export each scan on its own.")
        first = self.slices[0]
        refuse_if_too_large((len(self.slices), *first.shape))
        grid = Grid(np.array([one.position_mm for one in self.slices]), first.steps_mm, *first.shape)
        refuse_if_too_wide(grid)
        return grid

    def refuse_if_replaced(self) -> None:
        """Another patient's disc has the same file names, and its pixels at the same offsets."""
        for path, header in {one.path: one.header for one in self.slices}.items():
            if not path.exists() or path.stat().st_mtime != header.timestamp:
                raise OncoDLError(
                    f"The files of {self.summary} in {path.parent} are no longer the same. Open them again."
                )

    def load(self) -> Volume:
        self.refuse_if_replaced()
        grid, first = self.grid, read_pixels(self.slices[0])
        voxels = np.empty(grid.shape, first.dtype)
        for k, one in enumerate(self.slices):
            pixels = read_pixels(one) if k else first
            voxels = voxels.astype(np.promote_types(voxels.dtype, pixels.dtype), copy=False)
            voxels[k] = pixels
        return Volume(voxels, grid, self.modality)
