"""Finding the two hippocampi in a scan of any extent."""

from collections.abc import Iterator

import numpy as np

from OncoDLLib.contours.runs import largest_islands
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.inference import Segmenter
from OncoDLLib.tasks.brain.preprocessing import PatchSampler, patch_grid, predict

_SOFT_TISSUE_HU = (-100, 150)
_VERTEX_TO_HIPPOCAMPI_MM = 100
_SEARCH_STEP_MM = 100
_SMALLEST_FIND_ML = 0.6
_SMALLEST_BRAINSTEM_ML = 4
_SEPARATION_MM = (28, 80)


def hippocampi_not_found() -> OncoDLError:
    return OncoDLError(
        "Two hippocampi were not found. Either this is not a head scan, or it misses the temporal lobes, or its "
        "patient position is wrong. Open a CT or a T1-weighted MR of the whole brain."
    )


def locate_hippocampi(sampler: PatchSampler, network: Segmenter) -> list[Mask]:
    """The left and the right hippocampus, roughly."""
    for centre_mm in _search_centres(sampler.scan):
        patch = sampler.patch(patch_grid(network.card, centre_mm))
        found = predict(network, patch, mirror=False)
        pair = left_and_right(found.probability("hippocampus") > 0.4, patch.grid)
        brainstem = Mask.of(patch.grid, found.where("brainstem"))
        if pair and min(side.volume_ml for side in pair) > _SMALLEST_FIND_ML:
            apart_mm = np.linalg.norm(pair[0].centroid_mm - pair[1].centroid_mm)
            if _SEPARATION_MM[0] < apart_mm < _SEPARATION_MM[1] and brainstem.volume_ml > _SMALLEST_BRAINSTEM_ML:
                return pair
    raise hippocampi_not_found()


def left_and_right(voxels: np.ndarray, grid: Grid) -> list[Mask]:
    """The two largest islands, the patient's left first; none if there are not two."""
    pair = largest_islands(Mask.of(grid, voxels), 2)
    return sorted(pair, key=lambda side: -side.centroid_mm[0]) if len(pair) == 2 else []  # LPS: x rises to the left


def _search_centres(scan: Volume) -> Iterator[np.ndarray]:
    """Points down the body's axis from its top, so that a head is nearly always in the first patch."""
    values, strides = scan.thinned(6.0)
    low, high = _SOFT_TISSUE_HU if scan.modality == "CT" else (values.mean(), np.inf)
    tissue_mm = scan.grid.to_patient(np.argwhere((values > low) & (values < high)) * strides)
    if not len(tissue_mm):
        return
    bottom_mm, top_mm = np.percentile(tissue_mm[:, 2], [0.1, 99.9])
    first_mm = max(top_mm - _VERTEX_TO_HIPPOCAMPI_MM, (top_mm + bottom_mm) / 2)
    for level_mm in np.arange(first_mm, bottom_mm - 1, -_SEARCH_STEP_MM):
        nearby = tissue_mm[np.abs(tissue_mm[:, 2] - level_mm) < 0.7 * _SEARCH_STEP_MM]
        if len(nearby):
            yield np.array([*np.median(nearby[:, :2], axis=0), level_mm])
