"""A map of lung function, and what is read off it: shares, the well-perfused lung, dose, and agreement with SPECT."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from OncoDLLib.contours.holes import holes_in
from OncoDLLib.contours.metrics import dice
from OncoDLLib.contours.runs import tidied
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample, resample_mask, threshold_onto
from OncoDLLib.core.statistics import pearson, spearman
from OncoDLLib.core.volume import Volume

SHARE_HEADINGS = ("Synthetic perfusion, %", "Right", "Left", "Both")
MASS_CHANGE_UNIT = "mg/mL"
_LEAST_COVERED = 0.97


@dataclass(frozen=True, eq=False)
class FunctionMap:
    """On a grid whose k runs superior. Both maps go on a little beyond the lungs, and are 0 further out."""

    perfusion: Volume  # the change of mass for each mL of exhaled lung, or a network's estimate
    ventilation: Volume  # the change of volume, in %
    facts: tuple[str, ...]  # about the breath and the registration
    flags: tuple[str, ...] = ()
    unit: str = MASS_CHANGE_UNIT  # of the perfusion

    def unit_of(self, kind: str) -> str:
        return self.unit if kind == "perfusion" else "%"


@dataclass(frozen=True, eq=False)
class LungFunction:
    """A map, within the lungs as they are contoured on the planning image."""

    mapped: FunctionMap
    left: Mask
    right: Mask

    @cached_property
    def _sides(self) -> list[np.ndarray]:
        return [resample_mask(one, self.mapped.perfusion.grid).full() for one in (self.right, self.left)]

    @cached_property
    def _inside(self) -> np.ndarray:
        if not all(side.any() for side in self._sides):
            raise OncoDLError("Lung_L or Lung_R lies outside the map. Correct it, or map the lungs again.")
        return np.logical_or(*self._sides)

    def shown(self, volume: Volume) -> Volume:
        return replace(volume, voxels=volume.voxels * self._inside)

    @cached_property
    def shares(self) -> list[list[str]]:
        """Under SHARE_HEADINGS, by thirds of each lung's height."""
        columns = []
        for side in self._sides:
            by_level = (self.mapped.perfusion.voxels * side).sum((1, 2), float)[side.any((1, 2))][::-1]
            edges = np.interp(
                np.linspace(0, len(by_level), 4), np.arange(len(by_level) + 1), np.r_[0, by_level.cumsum()]
            )
            columns.append([*np.diff(edges), edges[-1]])
        percent = 100 * np.array([*columns, np.sum(columns, 0)]).T / (columns[0][-1] + columns[1][-1])
        titles = ("Upper third", "Middle third", "Lower third", "Whole")
        return [[title, *(f"{one:.0f}" for one in row)] for title, row in zip(titles, percent, strict=True)]

    def well_perfused(self, percentile: float = 50) -> Mask:
        """On the planning image."""
        if not 0 < percentile < 100:
            raise OncoDLError("The percentile should be between 0 and 100.")
        above = self._above(self.mapped.perfusion.voxels, percentile)
        share = Volume(ndimage.gaussian_filter(above.astype(np.float32), 0.8), self.mapped.perfusion.grid)
        return tidied(threshold_onto(share, self.left.grid) & (self.left | self.right))

    def dose_lines(self, dose: Volume) -> list[str]:
        gy, weights = self._covering(dose, "dose grid")[self._inside], self.mapped.perfusion.voxels[self._inside]
        mean_gy, v20 = (np.average(one, weights=weights) for one in (gy, gy >= 20))
        return [
            f"Functional mean lung dose, synthetic: {mean_gy:.1f} Gy (by volume, {gy.mean():.1f} Gy).",
            f"fV20, synthetic: {100 * v20:.1f} % (by volume, {100 * (gy >= 20).mean():.1f} %).",
        ]

    def agreement_with(self, measured: Volume) -> dict[str, float]:
        maps = self.mapped.perfusion.voxels, self._covering(measured, "SPECT")
        ours, theirs = (one[self._inside] for one in maps)
        regions = (Mask.of(self.mapped.perfusion.grid, self._above(one, 50) & self._inside) for one in maps)
        return {"Spearman": spearman(ours, theirs), "Pearson": pearson(ours, theirs), "F50 Dice": dice(*regions)}

    def _above(self, voxels: np.ndarray, percentile: float) -> np.ndarray:
        """Closed and filled. It runs on past the lungs' edge, which is then taken from the finer planning image."""
        above = voxels > np.percentile(voxels[self._inside], percentile)
        closed = ndimage.minimum_filter(ndimage.maximum_filter(above, 3), 3)
        return closed | holes_in(closed)

    def _covering(self, volume: Volume, title: str) -> np.ndarray:
        voxels = resample(volume, self.mapped.perfusion.grid, outside=np.nan)
        if (covered := np.isfinite(voxels[self._inside]).mean()) < _LEAST_COVERED:
            raise OncoDLError(f"The {title} covers only {covered:.0%} of the lungs.")
        return np.nan_to_num(voxels)
