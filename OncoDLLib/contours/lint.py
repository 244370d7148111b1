"""Finding the slips of hand and software that a structure set can hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from OncoDLLib.contours.margins import with_margin
from OncoDLLib.contours.runs import Runs
from OncoDLLib.contours.sides import strays_across, swapped_sides
from OncoDLLib.core.caching import while_it_lives
from OncoDLLib.core.mask import Mask

_MOST_SKIPPED_SLICES = 2


@dataclass(frozen=True)
class Fault:
    text: str
    point_mm: tuple[float, ...] | None = None


def lint(masks: Mapping[str, Mask]) -> list[Fault]:
    drawn = {name: mask for name, mask in masks.items() if not mask.is_empty}
    faults = [Fault(text) for text in (*swapped_sides(drawn), *strays_across(drawn))]
    return faults + [Fault(f"{name} {one.text}", one.point_mm) for name, mask in drawn.items() for one in _slips(mask)]


def margin_fault(name: str, zone: Mask, core: Mask, margin_mm: float) -> Iterator[Fault]:
    """Systems round a margin to their voxels in different ways, so up to three quarters of a voxel is allowed."""
    grid = zone.grid
    slack_mm = max(0.75 * grid.pixel_mm.max(), 0.75)
    # Across slices, some systems measure from a contour's plane and some from its slab.
    least, most = with_margin(core, margin_mm - slack_mm), with_margin(core, margin_mm + slack_mm)
    for wrong, word in (_on_two_slices(least - zone), "under"), (_on_two_slices(zone - most), "over"):
        if wrong.volume_ml > 0.01 * zone.volume_ml:
            text = f"{name} is {word} {margin_mm:g} mm around its structures, by {wrong.volume_ml:.1f} mL."
            yield Fault(text, tuple(wrong.inner_point_mm.tolist()))


def _on_two_slices(mask: Mask) -> Mask:
    """Without what is only one slice thick."""
    above, below = (Mask.of(mask.grid, mask.voxels, mask.start + np.array([step, 0, 0])) for step in (1, -1))
    return mask & (above | below)


@while_it_lives  # a review asks after every edit
def _slips(mask: Mask) -> list[Fault]:
    runs, slips = Runs.of(mask), []

    def at(run: int) -> tuple[float, ...]:
        return tuple(
            mask.grid.to_patient([runs.k[run], runs.j[run], (runs.first[run] + runs.stop[run] - 1) / 2]).tolist()
        )

    drawn = np.flatnonzero(mask.voxels.any((1, 2)))
    pairs = [(below, above) for below, above in pairwise(drawn) if above > below + 1]
    skipped = [
        k + mask.start[0]
        for below, above in pairs
        if above - below <= _MOST_SKIPPED_SLICES + 1 or (mask.voxels[below] & mask.voxels[above]).any()
        for k in range(below + 1, above)
    ]
    if skipped:
        point_mm = mask.grid.to_patient([skipped[0], *mask.grid.to_index(mask.centroid_mm)[1:]])
        slips.append(Fault(f"skips {_slices(skipped)}.", tuple(point_mm.tolist())))

    for what, found in (("a stray island", runs.strays()), ("a one-voxel contour", runs.specks())):
        if found.any():
            slips.append(Fault(f"has {what} on {_slices(runs.k[found])}.", at(int(found.argmax()))))
    return slips


def _slices(indices: np.ndarray | list[int]) -> str:
    numbers = np.unique(indices) + 1
    return f"slice{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:6]))}{' and more' * (len(numbers) > 6)}"
