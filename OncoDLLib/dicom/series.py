"""A stack of DICOM slices that forms one 3D image."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom.dataset import FileDataset

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.patient import Patient, readable_date
from OncoDLLib.core.volume import Volume, refuse_if_too_large, refuse_if_too_wide
from OncoDLLib.dicom.headers import code, numbers, patient_of, text
from OncoDLLib.dicom.pixels import read_pixels

_SAME_POSITION_MM = 0.02
_SAME_STEP_MM = 1e-4
# What tells apart the stacks that share a series UID and positions, most specific first.
_STACK_KEYWORDS = ("EchoNumbers", "TemporalPositionIdentifier", "ImageType", "AcquisitionNumber")


@dataclass(frozen=True, eq=False)
class Slice:
    header: FileDataset
    uid: str
    position_mm: np.ndarray
    steps_mm: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def of(cls, header: FileDataset) -> Slice:
        """Raises ValueError if the header does not place the image in the patient."""
        # DICOM gives the direction along a row first, but the spacing between rows first (PS3.3 C.7.6.2).
        directions = numbers(header, "ImageOrientationPatient").reshape(2, 3)[::-1]
        spacing_mm = numbers(header, "PixelSpacing").reshape(2, 1)
        position_mm = numbers(header, "ImagePositionPatient").reshape(3)
        square = np.abs(directions @ directions.T - np.eye(2)).max() < 0.01
        if not (square and spacing_mm.min() > 0 and np.isfinite([*position_mm, spacing_mm.max()]).all()):
            raise ValueError("no valid orientation, spacing or position")
        shape = int(header.Rows), int(header.Columns)
        return cls(header, code(header, "SOPInstanceUID"), position_mm, directions * spacing_mm, shape)

    @property
    def path(self) -> Path:
        return Path(str(self.header.filename))


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices of one patient, sorted along their normal."""

    slices: tuple[Slice, ...]
    part: int = 0  # 1, 2, ... where several stacks share a series UID

    @property
    def header(self) -> FileDataset:
        return self.slices[0].header

    @property
    def uid(self) -> str:
        return code(self.header, "SeriesInstanceUID")

    @property
    def key(self) -> str:
        return f"{self.uid}#{self.part}" if self.part else self.uid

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
    def description(self) -> str:
        return text(self.header, "SeriesDescription")

    @cached_property
    def patient(self) -> Patient:
        return patient_of(self.header)

    @property
    def paths(self) -> list[Path]:
        return [one.path for one in self.slices]

    @property
    def summary(self) -> str:
        date = readable_date(code(self.header, "SeriesDate") or code(self.header, "StudyDate"))
        title = " ".join(filter(None, [self.modality, self.number and f"series {self.number}", self.description]))
        return ", ".join(
            filter(None, [title, f"part {self.part}" * bool(self.part), f"{len(self.slices)} slices", date])
        )

    @cached_property
    def grid(self) -> Grid:
        if _repeats_a_position(self.slices):
            raise OncoDLError(f"{self.summary} has different images at one position. Export each scan on its own.")
        first = self.slices[0]
        refuse_if_too_large((len(self.slices), *first.shape))
        grid = Grid(np.array([one.position_mm for one in self.slices]), first.steps_mm, *first.shape)
        refuse_if_too_wide(grid)
        return grid

    def load(self) -> Volume:
        grid, first = self.grid, read_pixels(self.header)
        voxels = np.empty(grid.shape, first.dtype)
        for k, one in enumerate(self.slices):
            pixels = read_pixels(one.header) if k else first
            voxels = voxels.astype(np.promote_types(voxels.dtype, pixels.dtype), copy=False)
            voxels[k] = pixels
        return Volume(voxels, grid, self.modality)


def stack_slices(slices: list[Slice]) -> list[Series]:
    """The 3D images among slices that share a patient and a series UID. Lone images are left out."""
    by_plane: list[list[Slice]] = []
    for one in slices:
        same = next((group for group in reversed(by_plane) if _same_plane(group[0], one)), None)
        if same is None:
            by_plane.append([one])
        else:
            same.append(one)
    stacks = [stack for group in by_plane for stack in _split_repeats(_along_normal(group)) if len(stack) > 2]
    stacks.sort(key=lambda stack: stack[0].uid)
    return [Series(stack, part if len(stacks) > 1 else 0) for part, stack in enumerate(stacks, 1)]


def _same_plane(first: Slice, second: Slice) -> bool:
    return first.shape == second.shape and np.abs(first.steps_mm - second.steps_mm).max() < _SAME_STEP_MM


def _levels_mm(slices: list[Slice] | tuple[Slice, ...]) -> np.ndarray:
    normal = np.cross(*slices[0].steps_mm[::-1])
    return np.array([one.position_mm for one in slices]) @ normal / np.linalg.norm(normal)


def _along_normal(slices: list[Slice]) -> tuple[Slice, ...]:
    return tuple(slices[index] for index in np.argsort(_levels_mm(slices), kind="stable"))


def _repeats_a_position(slices: tuple[Slice, ...]) -> bool:
    return bool((np.diff(_levels_mm(slices)) < _SAME_POSITION_MM).any())


def _split_repeats(slices: tuple[Slice, ...]) -> list[tuple[Slice, ...]]:
    if _repeats_a_position(slices):
        for keyword in _STACK_KEYWORDS:
            by_value = defaultdict(list)
            for one in slices:
                by_value[code(one.header, keyword)].append(one)
            parts = [tuple(part) for part in by_value.values()]
            if all(len(part) > 2 and not _repeats_a_position(part) for part in parts):
                return parts
    return [slices]
