"""Checks that structures named _L and _R lie on those sides."""

from collections.abc import Iterator, Mapping

import numpy as np

from OncoDLLib.contours.runs import Runs
from OncoDLLib.core.caching import while_it_lives
from OncoDLLib.core.mask import Mask


def swapped_sides(masks: Mapping[str, Mask]) -> Iterator[str]:
    for left, right in _pairs(masks):
        if masks[left].centroid_mm[0] < masks[right].centroid_mm[0]:
            yield f"{left} lies to the patient's right of {right}: the sides look swapped."


def strays_across(masks: Mapping[str, Mask]) -> Iterator[str]:
    """Finds a stroke that was painted on one side while the other side's structure was selected."""
    for pair in _pairs(masks):
        for name, other in (pair, pair[::-1]):
            mask, centre_mm, other_mm = masks[name], masks[name].centroid_mm, masks[other].centroid_mm
            across = other_mm - centre_mm
            reach = (_run_ends_mm(mask) - centre_mm) @ across
            if reach.max() > 0.7 * across @ across:
                yield f"Part of {name} lies on the side of {other}."


@while_it_lives
def _run_ends_mm(mask: Mask) -> np.ndarray:
    """The furthest voxel in any direction is one of these."""
    runs = Runs.of(mask)
    return mask.grid.to_patient(np.vstack([np.c_[runs.k, runs.j, i] for i in (runs.first, runs.stop - 1)]))


def _pairs(masks: Mapping[str, Mask]) -> Iterator[tuple[str, str]]:
    drawn = {name.casefold(): name for name, mask in masks.items() if not mask.is_empty}
    for folded, name in drawn.items():
        if folded.endswith("_l") and (right := drawn.get(folded[:-1] + "r")):
            yield name, right
