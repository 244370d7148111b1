"""Slices that are missing from a series or a contour, and interpolating across them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.volume import Volume, refuse_if_too_large

_SHORTEST_DELIBERATE_RUN = 4


def missing_after(grid: Grid) -> np.ndarray:
    """How many slices are missing after each one but the last.

    A gap is a whole multiple of the spacing beside it. A run of equal wide gaps is a change of protocol instead.
    """
    gaps_mm = np.diff(grid.levels_mm)
    is_deliberate = is_deliberate_spacing(gaps_mm)
    usual_mm = np.full(len(gaps_mm), gaps_mm.min())
    if is_deliberate.any():
        (nearest,) = ndimage.distance_transform_edt(~is_deliberate, return_distances=False, return_indices=True)
        usual_mm = gaps_mm[nearest]
    multiples = gaps_mm / usual_mm
    return np.where(np.abs(multiples - np.rint(multiples)) < 0.1, np.maximum(np.rint(multiples) - 1, 0), 0).astype(int)


def is_deliberate_spacing(gaps_mm: np.ndarray) -> np.ndarray:
    runs = np.cumsum(np.r_[0, np.abs(np.diff(gaps_mm)) > 0.05 * gaps_mm[1:]])
    return np.bincount(runs)[runs] >= _SHORTEST_DELIBERATE_RUN


def fill_between_slices(mask: Mask) -> Mask:
    """Each empty slice between two drawn ones gets a blend of their shapes, which moves from one to the other."""
    voxels, drawn = np.pad(mask.voxels, ((0, 0), (1, 1), (1, 1))), np.flatnonzero(mask.voxels.any((1, 2)))
    levels_mm, shifts = mask.grid.levels_mm[mask.box[0]], mask.grid.shifts_px[mask.box[0]]
    for below, above in pairwise(drawn):
        ends = [below, above]
        for k in range(below + 1, above):
            centres = np.array([np.argwhere(voxels[end]).mean(0) for end in ends])
            fraction = (levels_mm[k] - levels_mm[below]) / (levels_mm[above] - levels_mm[below])
            centre = np.array([1 - fraction, fraction]) @ (centres + shifts[ends]) - shifts[k]
            pair = [
                ndimage.shift(voxels[end], np.rint(centre - own), order=0)
                for end, own in zip(ends, centres, strict=True)
            ]
            voxels[k] = _between(np.array(pair), fraction, mask.grid.pixel_mm)
    return Mask.of(mask.grid, voxels, mask.start - np.array([0, 1, 1]))


class GapFilledView(RegularView):
    """A view in which missing slices are interpolated. They are for looking at: an edit to one changes nothing."""

    def __init__(self, native: Grid) -> None:
        steps = missing_after(native) + 1
        refuse_if_too_large((int(steps.sum()) + 1, *native.shape[1:]))
        self._acquired = np.r_[0, np.cumsum(steps)]
        self._places = np.interp(np.arange(self._acquired[-1] + 1), self._acquired, np.arange(native.shape[0]))
        origins_mm = native.to_patient(np.outer(self._places, (1, 0, 0)))
        self._filled = RegularView(replace(native, origins_mm=origins_mm))
        self.native, self.grid, self.is_native = native, self._filled.grid, False

    def image(self, volume: Volume) -> Volume:
        voxels = volume.voxels[self._places.astype(int)]
        for k in np.flatnonzero(self._places % 1):
            below, fraction = divmod(self._places[k], 1)
            blend = (1 - fraction) * voxels[k] + fraction * volume.voxels[int(below) + 1]
            voxels[k] = blend if voxels.dtype.kind == "f" else np.rint(blend)
        return self._filled.image(Volume(voxels, self._filled.native, volume.modality))

    def mask(self, native: Mask) -> Mask:
        """Between two drawn slices the shape is blended by signed distance; past the last, it reaches half way."""
        if native.is_empty:
            return Mask.empty(self.grid)
        planes, first = np.pad(native.voxels, 1), native.box[0].start - 1
        shown = np.flatnonzero((self._places > first) & (self._places < first + len(planes) - 1))
        voxels = [_between(planes, self._places[k] - first, self.native.pixel_mm) for k in shown]
        return self._filled.mask(Mask.of(self._filled.native, np.array(voxels), (shown[0], *(native.start[1:] - 1))))

    def native_mask(self, shown: Mask) -> Mask:
        filled = self._filled.native_mask(shown)
        kept = np.flatnonzero((self._acquired >= filled.box[0].start) & (self._acquired < filled.box[0].stop))
        if not len(kept):
            return Mask.empty(self.native)
        return Mask.of(self.native, filled.voxels[self._acquired[kept] - filled.start[0]], (kept[0], *filled.start[1:]))

    def native_index(self, point_mm: np.ndarray) -> tuple[int, int, int] | None:
        index = self._filled.native_index(point_mm)
        return None if index is None or self._places[index[0]] % 1 else (int(self._places[index[0]]), *index[1:])


def _between(planes: np.ndarray, place: float, pixel_mm: np.ndarray) -> np.ndarray:
    below, fraction = int(place), place % 1
    pair = planes[below : below + 2]
    if not fraction or not pair.any((1, 2)).all():
        return pair[int(fraction > 0.5)]
    depths = [ndimage.distance_transform_edt(p, pixel_mm) - ndimage.distance_transform_edt(~p, pixel_mm) for p in pair]
    return (1 - fraction) * depths[0] + fraction * depths[1] > 0
