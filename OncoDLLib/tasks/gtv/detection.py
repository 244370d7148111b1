"""Proposing each lesion in the head and neck of a PET/CT."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.progress import Progress
from OncoDLLib.core.resample import resample, resample_mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.inference import Segmenter
from OncoDLLib.tasks.brain.localiser import locate_hippocampi
from OncoDLLib.tasks.brain.preprocessing import PatchSampler, patch_grid, predict
from OncoDLLib.tasks.gtv.lesion import contour_lesion
from OncoDLLib.tasks.gtv.request import LesionRequest, Method
from OncoDLLib.tasks.result import Finding

MOST_LESIONS = 12
_VOXEL_MM, _SHAPE, _TOP_ABOVE_HIPPOCAMPI_MM = 3.0, (96, 88, 80), 20  # down to the thoracic inlet
_BRAIN_SPILL_MM = 9
_LEAST_PEAK_SUV, _LEAST_CONTRAST, _LEAST_ML = 2.5, 1.8, 0.4
# Tonsils and glands come in pairs, but so can nodes. Those lie further out than tonsils, and are hotter than glands.
_PAIR_SHARE, _PAIR_REACH_MM = 0.72, 10
_TONSILS_FROM_MIDLINE_MM, _MOST_TONSIL_SUV, _MOST_GLAND_SUV = (9, 26), 7.0, 3.5


@dataclass(frozen=True)
class Detections:
    lesions: list[Finding]  # the hottest first
    notes: list[str]


def find_lesions(
    pet: Volume, ct: Volume, localiser: Segmenter, network: Segmenter | None, method: Method, progress: Progress
) -> Detections:
    """Both images are in one frame of reference. The lesions are on the CT's grid."""
    progress(0.05, "Finding the head and neck")
    neck, brain = _head_and_neck(pet, ct, localiser)
    suv = ndimage.gaussian_filter(neck.voxels, 0.5)
    taken, lesions, paired = expand(brain, _BRAIN_SPILL_MM).full(), list[Finding](), 0
    peaks, brain_on_ct = list(_peaks(suv, taken)), resample_mask(brain, ct.grid)
    for done, peak in enumerate(peaks):
        progress(0.3 + 0.7 * done / len(peaks), "Contouring the lesions")
        if taken[peak]:
            continue
        if _is_one_of_a_pair(suv, peak):
            paired += 1
            continue
        if len(lesions) == MOST_LESIONS:
            return Detections(lesions, [f"Only the {MOST_LESIONS} hottest lesions are proposed. Click on any other."])
        with suppress(OncoDLError):  # it does not stand out
            request = LesionRequest((tuple(neck.grid.to_patient(peak)),), method=method)
            found = contour_lesion(pet, ct.grid, request, network)
            own = found.mask - brain_on_ct
            for earlier in lesions:
                own -= earlier.mask
            taken |= expand(resample_mask(found.mask, neck.grid), _VOXEL_MM).full()
            if own.volume_ml >= max(_LEAST_ML, found.mask.volume_ml / 3):
                lesions.append(found._replace(mask=own))
    note = (
        f"{paired} spots of moderate uptake were taken as normal, since the other side matches. Click on any "
        "that is not."
    )
    return Detections(lesions, [note] * bool(paired))


def _head_and_neck(pet: Volume, ct: Volume, localiser: Segmenter) -> tuple[Volume, Mask]:
    """The PET from the skull base down, with its last axis across the patient, and the brain on that grid."""
    sampler = PatchSampler(ct.in_standard_order())
    try:
        left_mm, right_mm = (side.centroid_mm for side in locate_hippocampi(sampler, localiser))
    except OncoDLError as error:
        raise OncoDLError("The head was not found on this CT, so nothing is proposed. Click on each lesion.") from error
    middle_mm, across = (left_mm + right_mm) / 2, (left_mm - right_mm) * (1, 1, 0)
    across /= np.linalg.norm(across)
    axes = np.array([(0, 0, 1), np.cross((0, 0, 1), across), across])
    centre_mm = middle_mm + axes[0] * (_TOP_ABOVE_HIPPOCAMPI_MM - _SHAPE[0] * _VOXEL_MM / 2)
    grid = Grid.centred(_SHAPE, centre_mm, axes * _VOXEL_MM)
    head = predict(localiser, patch := sampler.patch(patch_grid(localiser.card, middle_mm)), mirror=False)
    brain = Mask.of(
        patch.grid, head.probability("cerebrum", "cerebellum", "brainstem", "hippocampus", "ventricle") > 0.5
    )
    suv = resample(pet, grid, outside=0)
    if np.percentile(suv, 95) < 0.1:
        raise OncoDLError("The PET does not cover the head and neck of this CT. Check the registration.")
    return Volume(suv, grid), resample_mask(brain, grid)


def _peaks(suv: np.ndarray, excluded: np.ndarray) -> Iterator[tuple[int, ...]]:
    found = np.argwhere((suv == ndimage.maximum_filter(suv, 3)) & (suv > _LEAST_PEAK_SUV) & ~excluded)
    for peak in found[np.argsort(-suv[tuple(found.T)])]:
        around = suv[tuple(slice(max(at - 9, 0), at + 10) for at in peak)]
        if suv[tuple(peak)] > _LEAST_CONTRAST * np.median(around[around > 0.3]):
            yield tuple(peak)


def _is_one_of_a_pair(suv: np.ndarray, peak: tuple[int, ...]) -> bool:
    k, j, i = peak
    # A neck is seldom straight, so its midline is taken from the body's outline at this level.
    midline = np.argwhere(suv[max(k - 3, 0) : k + 4] > 0.3)[:, 2].mean()
    aside_mm, (nearest_mm, furthest_mm) = abs(i - midline) * _VOXEL_MM, _TONSILS_FROM_MIDLINE_MM
    if aside_mm < nearest_mm or suv[peak] > (_MOST_TONSIL_SUV if aside_mm < furthest_mm else _MOST_GLAND_SUV):
        return False
    reach = round(_PAIR_REACH_MM / _VOXEL_MM)
    low, high = (round(2 * midline - i) + step for step in (-reach, reach + 1))
    low, high = (low, min(high, int(midline))) if i > midline else (max(low, int(midline) + 1), high)
    other_side = suv[max(k - reach, 0) : k + reach + 1, max(j - reach, 0) : j + reach + 1, max(low, 0) : max(high, 0)]
    return bool(_PAIR_SHARE < other_side.max(initial=0) / suv[peak] < 1 / _PAIR_SHARE)
