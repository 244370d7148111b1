"""Sorting the slices of a series into 3D stacks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.headers import code
from OncoDLLib.dicom.pixels import read_pixels
from OncoDLLib.dicom.slices import Slice

_SAME_POSITION_MM = 0.02
_SAME_STEP_MM = 1e-4
_MOST_PLANES_COMPARED = 32
# What tells apart stacks that share a series UID and positions, most specific first.
_STACK_KEYWORDS = (
    "NominalPercentageOfRespiratoryPhase", "EchoNumbers", "EffectiveEchoTime", "TemporalPositionIdentifier",
    "TemporalPositionIndex", "StackID", "ImageType", "FrameType", "SeriesDescription", "ImageComments",
    "AcquisitionNumber", "FrameReferenceTime",
)  # fmt: skip


@dataclass(frozen=True)
class Stack:
    slices: tuple[Slice, ...]  # along the normal
    duplicates: tuple[Slice, ...] = ()  # further files with the position and pixels of one of the slices


def stack_slices(slices: list[Slice]) -> list[Stack]:
    """The 3D images among slices that share a patient and a series UID. Lone images are left out."""
    by_plane: list[list[Slice]] = []
    for one in slices:
        same = next(
            (group for group in by_plane[: -_MOST_PLANES_COMPARED - 1 : -1] if _same_plane(group[0], one)), None
        )
        if same is None:
            by_plane.append([one])
        else:
            same.append(one)
    stacks = [stack for group in by_plane for stack in _split_repeats(_along_normal(group))]
    return sorted(filter(_is_3d, stacks), key=lambda stack: (stack.slices[0].uid, stack.slices[0].frame or 0))


def repeats_a_position(slices: Sequence[Slice]) -> bool:
    return bool((np.diff(_levels_mm(slices)) < _SAME_POSITION_MM).any())


def _is_3d(stack: Stack) -> bool:
    return len(stack.slices) > (2 if stack.slices[0].frame is None else 1)


def _same_plane(first: Slice, second: Slice) -> bool:
    if first.header is not second.header and "GridFrameOffsetVector" in first.header:
        return False  # each dose file is a whole dose: a beam's, a fraction's or a plan's
    return first.shape == second.shape and np.abs(first.steps_mm - second.steps_mm).max() < _SAME_STEP_MM


def _levels_mm(slices: Sequence[Slice]) -> np.ndarray:
    normal = np.cross(*slices[0].steps_mm[::-1])
    return np.array([one.position_mm for one in slices]) @ normal / np.linalg.norm(normal)


def _along_normal(slices: list[Slice]) -> tuple[Slice, ...]:
    return tuple(slices[index] for index in np.argsort(_levels_mm(slices), kind="stable"))


def _split_repeats(slices: tuple[Slice, ...]) -> list[Stack]:
    if not repeats_a_position(slices):
        return [Stack(slices)]
    whole = _without_duplicates(slices)
    if not repeats_a_position(whole.slices):
        return [whole]
    labels: list[Callable[[Slice], str]] = [partial(_value, keyword) for keyword in _STACK_KEYWORDS]
    for label in [*labels, _multi_frame_file, _folder]:
        by_label = defaultdict(list)
        for one in slices:
            by_label[label(one)].append(one)
        if len(by_label) > 1:
            parts = [_without_duplicates(tuple(part)) for part in by_label.values()]
            if all(_is_3d(part) and not repeats_a_position(part.slices) for part in parts):
                return parts
    return [whole]


def _value(keyword: str, one: Slice) -> str:
    return code(one.values, keyword)


def _multi_frame_file(one: Slice) -> str:
    return "" if one.frame is None else one.uid


def _folder(one: Slice) -> str:
    return str(one.path.parent)


def _without_duplicates(slices: tuple[Slice, ...]) -> Stack:
    """All of the slices, if any two at one position differ."""
    kept, duplicates = [slices[0]], []
    for one, gap_mm in zip(slices[1:], np.diff(_levels_mm(slices)), strict=True):
        if gap_mm >= _SAME_POSITION_MM:
            kept.append(one)
        elif _are_alike(one, kept[-1]):
            duplicates.append(one)
        else:
            return Stack(slices)
    return Stack(tuple(kept), tuple(duplicates))


def _are_alike(first: Slice, second: Slice) -> bool:
    try:
        in_place = np.abs(first.position_mm - second.position_mm).max() < _SAME_POSITION_MM
        return bool(in_place and np.array_equal(read_pixels(first), read_pixels(second)))
    except OncoDLError:
        return False
