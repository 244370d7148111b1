"""Contouring both hippocampi."""

import numpy as np
from scipy import ndimage

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.progress import Progress
from OncoDLLib.core.resample import threshold_onto
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.tasks.brain import checks
from OncoDLLib.tasks.brain.localiser import hippocampi_not_found, left_and_right, locate_hippocampi
from OncoDLLib.tasks.brain.preprocessing import NETWORK_AXES, PatchSampler, network_channels, patch_grid
from OncoDLLib.tasks.result import TaskResult

_NETWORKS = ("coarse", "fine")
_TURN_WORTH_UNDOING_DEGREES = 8


def contour_hippocampi(image: Volume, bundle: Bundle, device: Device, progress: Progress) -> TaskResult:
    if not bundle.card.networks.keys() >= set(_NETWORKS):
        raise OncoDLError(f"The model {bundle.card.title} does not contour hippocampi.")
    coarse, fine = (ready_segmenter(bundle.card.networks[name], bundle.weights(name), device) for name in _NETWORKS)

    progress(0.1, "Finding the temporal lobes")
    sampler = PatchSampler(image.in_standard_order())
    left_mm, right_mm = locate_hippocampi(sampler, coarse)

    progress(0.35, "Contouring the hippocampi")
    patch = sampler.patch(patch_grid(fine.card, (left_mm + right_mm) / 2, _head_axes(right_mm - left_mm)))
    labels, probability = fine.predict(network_channels(patch), "hippocampus", mirror=True)

    progress(0.9, "Checking the result")
    pair = left_and_right(probability > 0.5, patch.grid)
    if not pair:
        raise hippocampi_not_found()
    left, right = (_on_image_grid(island, probability, image.grid) for island in pair)
    anatomy = checks.Anatomy(patch, labels, fine.card.classes)
    checks.refuse_if_cut_off([left, right])
    checks.refuse_if_not_a_brain(anatomy)
    checks.refuse_wrong_contrast(anatomy)
    return TaskResult({"Hippocampus_L": left, "Hippocampus_R": right}, checks.flags(left, right))


def _head_axes(left_to_right_mm: np.ndarray) -> np.ndarray:
    """Patch axes that follow a turned head: the fine network learnt from turns of under 15 degrees."""
    right = left_to_right_mm / np.linalg.norm(left_to_right_mm)
    if right @ NETWORK_AXES[0] > np.cos(np.radians(_TURN_WORTH_UNDOING_DEGREES)):
        return NETWORK_AXES
    anterior = np.cross(NETWORK_AXES[2], right)
    anterior /= np.linalg.norm(anterior)
    return np.array([right, anterior, np.cross(right, anterior)])


def _on_image_grid(island: Mask, probability: np.ndarray, grid: Grid) -> Mask:
    """One island's probabilities, with the slope around it, resampled and only then thresholded."""
    surround = Mask.of(island.grid, ndimage.maximum_filter(np.pad(island.voxels, 1), 3), island.start - 1)
    return threshold_onto(Volume(probability * surround.full(), island.grid), grid)
