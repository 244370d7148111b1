"""The dose-volume histogram of one structure."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from OncoDLLib.contours.filling import fill_and_measure
from OncoDLLib.contours.tips import with_rounded_tips
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons
from OncoDLLib.dose.field import DoseField

_SAMPLES, _BINS = 120_000, 4096
_FINEST_MM = 0.02
# D95, D95%, D0.03cc, V20Gy and V20Gy[cc], in any letter case.
_METRIC = re.compile(
    r"(?P<kind>[dv])_?(?P<value>\d+(?:\.\d+)?|min|mean|max)(?P<unit>%|cc|ml|gy)?(?P<absolute>\[?(?:cc|ml)\]?)?"
)


@dataclass(frozen=True, eq=False)
class Histogram:
    """Cumulative. What lies outside the dose grid counts as 0 Gy."""

    volume_ml: float
    outside_ml: float
    min_gy: float
    mean_gy: float
    max_gy: float
    doses_gy: np.ndarray  # rising from the minimum to the maximum
    shares: np.ndarray  # of the volume that gets at least each dose

    def dose_to_share(self, share: float) -> float:
        """The least dose in the hottest share of the volume."""
        if share >= 1:
            return self.min_gy
        return float(np.interp(-share, -self.shares, self.doses_gy)) if share > 0 else self.max_gy

    def share_with(self, dose_gy: float) -> float:
        return 1.0 if dose_gy <= self.min_gy else float(np.interp(dose_gy, self.doses_gy, self.shares, right=0))

    def metric(self, name: str) -> tuple[float, str]:
        """The value and unit of Dmin, Dmean, Dmax, D95%, D0.03cc, V20Gy (in %) or V20Gy[cc]."""
        match = _METRIC.fullmatch(name.lower().replace(" ", "").replace(",", "."))
        kind, value, unit, absolute = match.groups() if match else (None,) * 4
        if kind == "d" and value in ("min", "mean", "max") and not (unit or absolute):
            return getattr(self, f"{value}_gy"), "Gy"
        if value and value[0].isdigit():
            if kind == "d" and unit in ("cc", "ml") and not absolute:
                return self.dose_to_share(float(value) / self.volume_ml), "Gy"
            if kind == "d" and unit in (None, "%") and not absolute and float(value) <= 100:
                return self.dose_to_share(float(value) / 100), "Gy"
            if kind == "v" and unit in (None, "gy"):
                share = self.share_with(float(value))
                return (share * self.volume_ml, "mL") if absolute else (100 * share, "%")
        raise OncoDLError(f"{name!r} is not a dose metric. Write one like D95%, D0.03cc, Dmean, V20Gy or V20Gy[cc].")


def histogram(polygons: Polygons, slices: Grid, dose: DoseField) -> Histogram | None:
    """Each outline stands for its slice's slab, so the ends get half-slice caps. None if they enclose nothing."""
    if not len(polygons):
        return None
    polygons, slices = with_rounded_tips(polygons, slices)
    ring_slices = polygons.nearest_slices(slices)[0]
    rough_mm3 = polygons.areas_mm2() @ slices.slabs_mm[ring_slices]
    cell_mm = float(np.clip((rough_mm3 / _SAMPLES) ** (1 / 3), _FINEST_MM, dose.grid.spacing_mm.min()))
    scale = max(cell_mm, float(np.ptp(polygons.points_mm, axis=0).max()) / 1024) / slices.pixel_mm
    rows, columns = (np.ceil(slices.shape[1:] / scale).astype(int) + 2).tolist()
    cells = replace(slices, steps_mm=slices.steps_mm * scale[:, None], rows=rows, columns=columns)
    cells = replace(cells, origins_mm=cells.origins_mm - (slices.steps_mm + cells.steps_mm).sum(0) / 2)
    mask, volume_ml = fill_and_measure(polygons, cells)
    if mask.is_empty:
        return None

    indices, weights = _samples(mask, dose, layers=max(round(slices.slabs_mm[ring_slices].mean() / cell_mm), 1))
    covered = dose.covers(indices)
    gy = dose.at(indices) * covered
    low_gy, high_gy = _extremes(polygons, ring_slices, mask, dose, float(gy.min()), float(gy.max()))
    bins = ((gy - low_gy) * (_BINS / max(high_gy - low_gy, 1e-9))).astype(int).clip(0, _BINS - 1)
    shares = 1 - np.r_[0, np.cumsum(np.bincount(bins, weights, _BINS))] / weights.sum()
    outside_ml = volume_ml * float(weights[~covered].sum() / weights.sum())
    mean_gy = float(np.clip(np.average(gy, weights=weights), low_gy, high_gy))
    return Histogram(
        volume_ml, outside_ml, low_gy, mean_gy, high_gy, np.linspace(low_gy, high_gy, _BINS + 1), shares.clip(0)
    )


def _samples(mask: Mask, dose: DoseField, layers: int) -> tuple[np.ndarray, np.ndarray]:
    """Dose indices of a seeded random point in each layer of each cell; a lattice would make the curve step."""
    grid = mask.grid
    k, j, i = np.array(np.unravel_index(np.flatnonzero(mask.voxels), mask.voxels.shape)) + mask.start[:, None]
    offsets = np.random.default_rng(0).random((3, layers, len(k)), np.float32)
    offsets[0] += np.arange(layers, dtype=np.float32)[:, None]
    slabs_mm = grid.slabs_mm.astype(np.float32)[k]
    offsets[0] *= slabs_mm / layers
    offsets[1:] += np.array([j, i], np.float32)[:, None] - 0.5
    floors = dose.local(grid.origins_mm + np.outer(grid.slab_edges_mm[:-1] - grid.levels_mm, grid.normal))
    local_mm = np.tensordot(dose.turned(np.vstack([grid.normal, grid.steps_mm])), offsets, 1) + floors[:, None, k]
    return dose.indices(local_mm.reshape(3, -1)), np.tile(slabs_mm.astype(float), layers)


def _extremes(
    polygons: Polygons, ring_slices: np.ndarray, mask: Mask, dose: DoseField, low_gy: float, high_gy: float
) -> tuple[float, float]:
    """A trilinear dose peaks on the structure's surface or at a grid point inside, which samples only come near."""
    grid, k = mask.grid, np.repeat(ring_slices, polygons.sizes)
    encloses = np.repeat(polygons.areas_mm2() > 0, polygons.sizes)
    rims_mm = [
        polygons.points_mm + np.outer(grid.slab_edges_mm[k + end] - grid.levels_mm[k], grid.normal) for end in (0, 1)
    ]
    indices = dose.indices(dose.local(np.vstack([rim_mm[encloses] for rim_mm in rims_mm])))
    found = [dose.at(indices[:, dose.covers(indices)]), np.array([low_gy, high_gy])]

    box = dose.grid.box_around(np.vstack(rims_mm))
    beyond = np.argwhere((dose.gy[box] > high_gy) | (dose.gy[box] < low_gy)) + [side.start for side in box]
    cells = np.rint(grid.to_index(dose.grid.to_patient(beyond))).astype(int) - mask.start
    in_box = ((cells >= 0) & (cells < mask.voxels.shape)).all(1)
    found.append(dose.gy[tuple(beyond[in_box][mask.voxels[tuple(cells[in_box].T)]].T)])
    return float(np.concatenate(found).min()), float(np.concatenate(found).max())
