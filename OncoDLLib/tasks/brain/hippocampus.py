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
_NOD_WORTH_UNDOING_DEGREES = 25
_USUAL_SLOPE_DEGREES = -23  # of the hippocampus from tail to head: the mean of the training label maps


def contour_hippocampi(image: Volume, target: Grid, bundle: Bundle, device: Device, progress: Progress) -> TaskResult:
    """Masks on the target grid: the image's own, or that of a planning CT which the image is registered to."""
    if not bundle.card.networks.keys() >= set(_NETWORKS):
        raise OncoDLError(f"The model {bundle.card.title} does not contour hippocampi.")
    coarse, fine = (ready_segmenter(bundle.card.networks[name], bundle.weights(name), device) for name in _NETWORKS)

    progress(0.1, "Finding the temporal lobes")
    sampler = PatchSampler(image.in_standard_order())
    rough = locate_hippocampi(sampler, coarse)

    progress(0.35, "Contouring the hippocampi")
    patch = sampler.patch(patch_grid(fine.card, (rough[0].centroid_mm + rough[1].centroid_mm) / 2, _head_axes(*rough)))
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
    flags = checks.flags(left, right)
    if target is not image.grid:
        left, right = (_on_image_grid(island, probability, target) for island in pair)
        checks.refuse_if_cut_off([left, right])
        flags += [f"On the planning image: {flag}" for flag in checks.thick_slice_flags(left, right)]
    return TaskResult({"Hippocampus_L": left, "Hippocampus_R": right}, flags)


def _head_axes(left: Mask, right: Mask) -> np.ndarray:
    """Patch axes that follow the head where it is turned or nodded further than the fine network was taught."""
    axes, sideways = NETWORK_AXES, right.centroid_mm - left.centroid_mm
    sideways /= np.linalg.norm(sideways)
    if sideways @ axes[0] < np.cos(np.radians(_TURN_WORTH_UNDOING_DEGREES)):
        forwards = np.cross(axes[2], sideways)
        forwards /= np.linalg.norm(forwards)
        axes = np.array([sideways, forwards, np.cross(sideways, forwards)])

    spread = sum(np.cov(side.points_mm() @ axes[1:].T, rowvar=False) for side in (left, right))
    forwards_part, upwards_part = np.linalg.eigh(spread).eigenvectors[:, -1]
    slope_degrees = np.degrees(np.arctan2(upwards_part, forwards_part))
    nod = np.radians((slope_degrees - _USUAL_SLOPE_DEGREES + 90) % 180 - 90)
    if abs(nod) > np.radians(_NOD_WORTH_UNDOING_DEGREES):
        axes = np.array([[1, 0, 0], [0, np.cos(nod), np.sin(nod)], [0, -np.sin(nod), np.cos(nod)]]) @ axes
    return axes


def _on_image_grid(island: Mask, probability: np.ndarray, grid: Grid) -> Mask:
    """One island's probabilities, with the slope around it, resampled and only then thresholded."""
    surround = Mask.of(island.grid, ndimage.maximum_filter(np.pad(island.voxels, 1), 3), island.start - 1)
    return threshold_onto(Volume(probability * surround.full(), island.grid), grid)
