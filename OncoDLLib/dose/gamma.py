"""The gamma index (Low et al. 1998) and the correlation of two doses."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.statistics import pearson, spearman
from OncoDLLib.core.volume import Volume
from OncoDLLib.dose.field import DoseField

MOST_GAMMA = 2.0
_LATTICE_STEP = 1 / 3  # of the distance criterion
_DESCENT_STEPS = (1, 1, 0.5, 0.25)
_POINTS_AT_A_TIME = 30_000
_THREADS = 4
_POLISHED_GAMMAS, _POLISHING_STEPS = (0.6, 2.2), (0.15, 0.08, 0.04)


@dataclass(frozen=True)
class Criteria:
    percent: float = 3
    distance_mm: float = 3
    cutoff_percent: float = 10  # of the reference's maximum: lower doses are not evaluated
    is_local: bool = False  # the percentage is of each point's own dose, and not of the maximum
    below_gy: float = np.inf  # only lower reference doses are evaluated

    def __post_init__(self) -> None:
        if not (0 < self.percent <= 100 and 0.05 <= self.distance_mm <= 20 and 0 <= self.cutoff_percent < 100):
            raise OncoDLError(
                "Gamma needs a percentage up to 100, a distance of 0.05 to 20 mm and a cut-off under 100 %."
            )

    def __str__(self) -> str:
        below = f", below {self.below_gy:g} Gy" * bool(self.below_gy < np.inf)
        kind = "local" if self.is_local else "global"
        return (
            f"{self.percent:g} % {kind}, {self.distance_mm:g} mm, above {self.cutoff_percent:g} % of the maximum{below}"
        )


@dataclass(frozen=True, eq=False)
class DoseComparison:
    criteria: Criteria
    gamma: Volume  # on the reference's grid, capped at MOST_GAMMA; -1 where not evaluated
    points: int
    uncovered_points: int  # of those, outside the other dose's grid, where it counts as 0 Gy
    pass_percent: float
    mean_gamma: float
    pearson: float  # over the whole region; without one, over the evaluated points
    spearman: float


def compare_doses(
    reference: Volume, evaluated: Volume, criteria: Criteria | None = None, region: Mask | None = None
) -> DoseComparison:
    """Both are in one frame of reference, and the region is on the reference's grid."""
    criteria, own, other = criteria or Criteria(), DoseField(reference), DoseField(evaluated)
    highest_gy = float(own.gy.max())
    wanted = (own.gy >= highest_gy * criteria.cutoff_percent / 100) & (own.gy < criteria.below_gy) & (own.gy > 0)
    correlated = region.full() if region else wanted
    wanted = wanted & correlated
    if not wanted.any():
        raise OncoDLError("No point of the reference dose is above the cut-off and inside the region.")
    local_mm = other.local(own.grid.to_patient(np.argwhere(correlated)))
    indices = other.indices(local_mm)
    covered, own_gy = other.covers(indices), own.gy[correlated]
    other_gy, chosen = other.at(indices) * covered, wanted[correlated]
    if not covered.any():
        raise OncoDLError("The two doses do not overlap.")

    targets_gy, local_mm, covered = own_gy[chosen], local_mm[:, chosen], covered[chosen]
    tolerances_gy = criteria.percent / 100 * (targets_gy if criteria.is_local else np.full_like(targets_gy, highest_gy))
    search = _Search(other, criteria.distance_mm)
    parts = [slice(first, first + _POINTS_AT_A_TIME) for first in range(0, len(targets_gy), _POINTS_AT_A_TIME)]
    with ThreadPoolExecutor(_THREADS) as pool:
        found = pool.map(lambda part: search.gamma(local_mm[:, part], targets_gy[part], tolerances_gy[part]), parts)
        gammas = np.concatenate(list(found))
    voxels = np.full(own.grid.shape, -1, np.float32)
    voxels[wanted] = gammas
    return DoseComparison(
        criteria,
        Volume(voxels, own.grid, "GAMMA"),
        len(gammas),
        int((~covered).sum()),
        100 * float((gammas <= 1).mean()),
        float(gammas.mean()),
        pearson(own_gy, other_gy),
        spearman(own_gy, other_gy),
    )


@dataclass(frozen=True, eq=False)
class _Points:
    """Reference points, and the best match so far for each. Offsets are in units of the distance criterion."""

    local_mm: np.ndarray
    targets_gy: np.ndarray
    tolerances_gy: np.ndarray
    offsets: np.ndarray
    squares: np.ndarray  # of gamma

    def keep(self, points: np.ndarray, offsets: np.ndarray, squares: np.ndarray) -> None:
        better = squares < self.squares[points]
        self.offsets[:, points[better]], self.squares[points[better]] = offsets[:, better], squares[better]


class _Search:
    """Descends to the nearest match, tries a lattice wherever a better one could lie, and polishes the best."""

    def __init__(self, dose: DoseField, distance_mm: float) -> None:
        self._dose, self._distance_mm = dose, np.float32(distance_mm)
        reach = int(MOST_GAMMA / _LATTICE_STEP)
        steps = (np.indices((2 * reach + 1,) * 3).reshape(3, -1) - reach).astype(np.float32)
        squares = (steps**2).sum(0)
        self._neighbours = steps[:, (squares == 1) | (squares == 2)]
        self._shells = [
            steps[:, squares == square] * _LATTICE_STEP for square in np.unique(squares)[1:] if square < reach**2
        ]

    def gamma(self, local_mm: np.ndarray, targets_gy: np.ndarray, tolerances_gy: np.ndarray) -> np.ndarray:
        found = _Points(local_mm, targets_gy, tolerances_gy, np.zeros_like(local_mm), np.full_like(targets_gy, np.inf))
        self._descend(found, np.arange(len(targets_gy)))
        points = doubtful = np.flatnonzero(found.squares > _LATTICE_STEP**2)
        nearest = np.rint(self._dose.indices(local_mm[:, points])).astype(int)
        low_gy, high_gy = (one.take(np.ravel_multi_index(nearest, one.shape, "clip")) for one in self._ranges_gy)
        least = (
            np.maximum(low_gy - targets_gy[points], targets_gy[points] - high_gy).clip(0) / tolerances_gy[points]
        ) ** 2
        descended = found.squares[doubtful]
        for shell in self._shells:
            may_improve = (shell[:, 0] ** 2).sum() + least < np.minimum(found.squares[points], MOST_GAMMA**2)
            points, least = points[may_improve], least[may_improve]
            self._try(found, points, shell[:, None])
        self._descend(found, doubtful[found.squares[doubtful] < descended])
        # Descent stalls on the ridges between voxels.
        points = np.flatnonzero((found.squares > _POLISHED_GAMMAS[0] ** 2) & (found.squares < _POLISHED_GAMMAS[1] ** 2))
        for step in _POLISHING_STEPS:
            self._try(found, points, found.offsets[:, points, None] + step * self._neighbours[:, None])
        return np.minimum(np.sqrt(found.squares), MOST_GAMMA)

    def _try(self, found: _Points, points: np.ndarray, offsets: np.ndarray) -> None:
        """offsets is (3, points or 1, tries)."""
        if not len(points):
            return
        indices = self._dose.indices((found.local_mm[:, points, None] + offsets * self._distance_mm).reshape(3, -1))
        gy = (self._dose.at(indices) * self._dose.covers(indices)).reshape(len(points), -1)
        squares = (offsets**2).sum(0) + ((gy - found.targets_gy[points, None]) / found.tolerances_gy[points, None]) ** 2
        best = np.arange(len(points)), squares.argmin(1)
        found.keep(points, np.broadcast_to(offsets, (3, *squares.shape))[:, *best], squares[best])

    def _descend(self, found: _Points, points: np.ndarray) -> None:
        """Gauss-Newton: where the dose is linear, the match is the foot of the perpendicular to it."""
        offsets = found.offsets[:, points]
        for step in (*_DESCENT_STEPS, 0):
            indices = self._dose.indices(found.local_mm[:, points] + offsets * self._distance_mm)
            covered, tolerances_gy = self._dose.covers(indices), found.tolerances_gy[points]
            gy, gradient = (one * covered for one in self._dose.with_gradient(indices))
            miss, slope = (gy - found.targets_gy[points]) / tolerances_gy, gradient * self._distance_mm / tolerances_gy
            found.keep(points, offsets, (offsets**2).sum(0) + miss**2)
            move = slope * ((slope * offsets).sum(0) - miss) / (1 + (slope**2).sum(0)) - offsets
            unsettled = (move**2).sum(0) > 1e-4
            points, offsets = points[unsettled], (offsets + step * move)[:, unsettled]

    @cached_property
    def _ranges_gy(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and most dose within reach of each grid point."""
        grid = self._dose.grid
        spacing_mm = np.array([np.diff(grid.levels_mm).min(), *grid.pixel_mm])
        size = 2 * np.ceil(MOST_GAMMA * self._distance_mm / spacing_mm + 0.5).astype(int) + 1
        return ndimage.minimum_filter(self._dose.gy, size, mode="constant"), ndimage.maximum_filter(self._dose.gy, size)
