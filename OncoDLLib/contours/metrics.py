"""Agreement between masks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from OncoDLLib.core.mask import Mask, enclosing_box

SURFACE_TOLERANCE_MM = 2.0


@dataclass(frozen=True)
class Agreement:
    """Of a test mask with a reference. Distances run between the centres of surface voxels, weighted by their area."""

    dice: float
    jaccard: float
    precision: float
    recall: float
    reference_ml: float
    test_ml: float
    volume_difference_ml: float
    volume_difference_percent: float
    hausdorff_mm: float
    hausdorff_99_mm: float  # percentiles are the larger of the two directions
    hausdorff_95_mm: float
    average_surface_distance_mm: float
    surface_dice: float
    worst_point_mm: tuple[float, ...]  # the surface point that is farthest from the other surface


def dice(first: Mask, second: Mask) -> float:
    """Twice the shared volume over the sum of the volumes; 1 if both are empty."""
    total_ml = first.volume_ml + second.volume_ml
    return 2 * (first & second).volume_ml / total_ml if total_ml else 1.0


def agreement(reference: Mask, test: Mask, tolerance_mm: float = SURFACE_TOLERANCE_MM) -> Agreement:
    """Neither may be empty. tolerance_mm is that of the surface Dice."""
    reference_ml, test_ml, shared_ml = reference.volume_ml, test.volume_ml, (reference & test).volume_ml
    surfaces = _Surface(reference), _Surface(test)
    each_way_mm = [one.distances_mm(other) for one, other in (surfaces, surfaces[::-1])]
    distances_mm, areas_mm2 = np.concatenate(each_way_mm), np.concatenate([one.areas_mm2 for one in surfaces])
    percentiles_mm = [
        np.quantile(one_way_mm, (0.99, 0.95), weights=one.areas_mm2, method="inverted_cdf")
        for one_way_mm, one in zip(each_way_mm, surfaces, strict=True)
    ]
    percentile_99_mm, percentile_95_mm = np.max(percentiles_mm, axis=0).tolist()
    return Agreement(
        2 * shared_ml / (reference_ml + test_ml),
        shared_ml / (reference_ml + test_ml - shared_ml),
        shared_ml / test_ml,
        shared_ml / reference_ml,
        reference_ml,
        test_ml,
        test_ml - reference_ml,
        100 * (test_ml / reference_ml - 1),
        float(distances_mm.max()),
        percentile_99_mm,
        percentile_95_mm,
        average_surface_distance_mm=float(np.average(distances_mm, weights=areas_mm2)),
        surface_dice=float(np.average(distances_mm <= tolerance_mm + 1e-6, weights=areas_mm2)),
        worst_point_mm=tuple(np.vstack([one.points_mm for one in surfaces])[distances_mm.argmax()].tolist()),
    )


def added_path_length_mm(before: Mask, after: Mask) -> float:
    """The length of outline, on the slices, that had to be drawn to get from one to the other (Vaassen et al. 2020)."""
    box = enclosing_box(before, after)
    old, new = (np.pad(mask.within(box), ((0, 0), (1, 1), (1, 1))).view(np.int8) for mask in (before, after))
    length_mm = 0.0
    for axis, edge_mm in zip((1, 2), after.grid.pixel_mm[::-1], strict=True):
        edges = np.diff(new, axis=axis)
        length_mm += edge_mm * np.count_nonzero((edges != 0) & (edges != np.diff(old, axis=axis)))
    return float(length_mm)


def touches(first: Mask, second: Mask) -> bool:
    """Whether they share a voxel, or a voxel's face."""
    shifts = [np.zeros(3, int), *np.eye(3, dtype=int), *-np.eye(3, dtype=int)]
    return any(not (Mask.of(first.grid, first.voxels, first.start + by) & second).is_empty for by in shifts)


class _Surface:
    """The voxels that have a face on the outside."""

    def __init__(self, mask: Mask) -> None:
        grid, padded = mask.grid, np.pad(mask.voxels, 1)
        flat, strides = padded.ravel(), np.array(padded.strides)
        enclosed = flat.copy()
        for stride in strides:
            enclosed[stride:] &= flat[:-stride]
            enclosed[:-stride] &= flat[stride:]
        at = np.flatnonzero(flat > enclosed)
        indices = np.transpose(np.unravel_index(at, padded.shape)) + mask.start - 1
        ends, across_rows, across_columns = (2 - flat[at - one].astype(int) - flat[at + one] for one in strides)
        sides_mm = across_rows * grid.pixel_mm[1] + across_columns * grid.pixel_mm[0]
        # A sloping surface is as large as the vector sum of its steps.
        self.areas_mm2 = np.hypot(ends * grid.pixel_area_mm2, sides_mm * grid.slabs_mm[indices[:, 0]])
        self.points_mm = grid.origins_mm[indices[:, 0]] + indices[:, 1:] @ grid.steps_mm
        self._numbers = np.ravel_multi_index(indices.T, grid.shape)

    def distances_mm(self, other: _Surface) -> np.ndarray:
        distances_mm = np.zeros(len(self._numbers))
        apart = other._numbers.take(np.searchsorted(other._numbers, self._numbers), mode="clip") != self._numbers
        tree = KDTree(other.points_mm, leafsize=24, balanced_tree=False, compact_nodes=False)
        distances_mm[apart] = tree.query(self.points_mm[apart], workers=-1 if apart.sum() > 20_000 else 1)[0]
        return distances_mm
