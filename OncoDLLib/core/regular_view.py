"""A regular grid that stands in for a tilted or uneven one, for viewers and file formats that need one."""

import numpy as np

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume, refuse_if_too_large

_MOST_COPIES_OF_A_TYPICAL_SLICE = 5


class RegularView:
    """Each slice of the view is a copy of the nearest native slice, moved by whole pixels.

    Nothing is interpolated, so a voxel edited in the view is exactly one native voxel. For a regular
    grid, the view is that grid.
    """

    def __init__(self, native: Grid) -> None:
        self.native = native
        self.is_native = native.is_even and not native.is_tilted
        shifts = np.rint(native.shifts_px).astype(int)
        self._shifts = shifts - shifts.min(0)
        if self.is_native:
            self.grid, self._native_slice = native, np.arange(native.shape[0])
            return
        levels = native.levels_mm - native.levels_mm[0]
        count = round(levels[-1] / _step_mm(levels, native.spacing_mm[0])) + 1
        while True:  # until no step passes over a slice
            shape = (count, *(native.shape[1:] + self._shifts.max(0)).tolist())
            refuse_if_too_large(shape)
            self._native_slice = np.searchsorted((levels[1:] + levels[:-1]) / 2, np.linspace(0, levels[-1], count))
            if len(np.unique(self._native_slice)) == len(levels):
                break
            count = 2 * count - 1
        steps = np.vstack([native.normal * levels[-1] / (count - 1), native.steps_mm])
        self.grid = Grid.regular(shape, native.origins_mm[0] + shifts.min(0) @ native.steps_mm, steps)

    def image(self, volume: Volume) -> Volume:
        if self.is_native:
            return volume
        voxels = np.full(self.grid.shape, volume.voxels.min())
        for plane, k in zip(voxels, self._native_slice, strict=True):
            j, i = self._shifts[k]
            plane[j : j + self.native.rows, i : i + self.native.columns] = volume.voxels[k]
        return Volume(voxels, self.grid, volume.modality)

    def mask(self, native: Mask) -> Mask:
        if self.is_native:
            return native
        shown = np.arange(*np.searchsorted(self._native_slice, [native.box[0].start, native.box[0].stop]))
        sources = self._native_slice[shown]
        return _restacked(native, self.grid, sources, shown, self._shifts[sources])

    def native_mask(self, shown: Mask) -> Mask:
        """The native voxels that are set in any of their copies."""
        if self.is_native:
            return shown
        sources = np.arange(shown.box[0].start, shown.box[0].stop)
        targets = self._native_slice[sources]
        return _restacked(shown, self.native, sources, targets, -self._shifts[targets])

    def native_index(self, point_mm: np.ndarray) -> tuple[int, int, int] | None:
        """The native voxel that the view shows at a position, if any."""
        shown = np.rint(self.grid.to_index(point_mm)).astype(int)
        if not 0 <= shown[0] < self.grid.shape[0]:
            return None
        k = int(self._native_slice[shown[0]])
        j, i = (shown[1:] - self._shifts[k]).tolist()
        return (k, j, i) if 0 <= j < self.native.rows and 0 <= i < self.native.columns else None

    def apply_edit(self, before: Mask, shown: Mask) -> Mask:
        """The native mask after its view was edited into shown. A change to any copy of a slice counts."""
        shown_before = self.mask(before)
        return (before | self.native_mask(shown - shown_before)) - self.native_mask(shown_before - shown)


def _step_mm(levels_mm: np.ndarray, typical_mm: float) -> float:
    """The longest step that lands on every slice, so that each keeps its thickness; else a short one."""
    shortest_mm = typical_mm / _MOST_COPIES_OF_A_TYPICAL_SLICE
    for parts in range(1, _MOST_COPIES_OF_A_TYPICAL_SLICE + 1):
        step_mm = levels_mm[-1] / round(parts * levels_mm[-1] / np.diff(levels_mm).min())
        places = levels_mm / step_mm
        if step_mm >= 0.99 * shortest_mm and np.abs(places - np.rint(places)).max() < 0.1:
            return float(step_mm)
    return typical_mm / (_MOST_COPIES_OF_A_TYPICAL_SLICE - 1)


def _restacked(mask: Mask, grid: Grid, sources: np.ndarray, targets: np.ndarray, shifts: np.ndarray) -> Mask:
    if mask.is_empty:
        return Mask.empty(grid)
    rows, columns = mask.voxels.shape[1:]
    voxels = np.zeros((np.ptp(targets) + 1, *(np.ptp(shifts, axis=0) + np.array([rows, columns]))), bool)
    for source, target, (j, i) in zip(sources, targets - targets[0], shifts - shifts.min(0), strict=True):
        voxels[target, j : j + rows, i : i + columns] |= mask.voxels[source - mask.box[0].start]
    return Mask.of(grid, voxels, (targets[0], *(mask.start[1:] + shifts.min(0))))
