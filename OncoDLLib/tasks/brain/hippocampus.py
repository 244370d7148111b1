"""Contouring both hippocampi."""

import numpy as np

from OncoDLLib.core.mask import Mask
from OncoDLLib.core.progress import Progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.tasks.brain import checks
from OncoDLLib.tasks.brain.localiser import hippocampi_not_found, left_and_right, locate_hippocampi
from OncoDLLib.tasks.brain.preprocessing import NETWORK_AXES, PatchSampler, patch_grid, predict
from OncoDLLib.tasks.result import Finding, Findings

_TURN_WORTH_UNDOING_DEGREES = 8
_NOD_WORTH_UNDOING_DEGREES = 25
_USUAL_SLOPE_DEGREES = -23  # of the hippocampus from tail to head: the mean of the training label maps


def contour_hippocampi(image: Volume, planning: Volume, bundle: Bundle, device: Device, progress: Progress) -> Findings:
    """Masks on the planning image: the image itself, or a CT that it is registered to."""
    coarse, fine = (ready_segmenter(bundle, name, device) for name in ("coarse", "fine"))

    progress(0.1, "Finding the temporal lobes")
    sampler = PatchSampler(image.in_standard_order())
    rough = locate_hippocampi(sampler, coarse)

    progress(0.35, "Contouring the hippocampi")
    patch = sampler.patch(patch_grid(fine.card, (rough[0].centroid_mm + rough[1].centroid_mm) / 2, head_axes(*rough)))
    found = predict(fine, patch, mirror=True)
    probability = found.probability("hippocampus")

    progress(0.9, "Checking the result")
    pair = left_and_right(probability > 0.5, patch.grid)
    if not pair:
        raise hippocampi_not_found()
    left, right = (Finding.of(island, probability, image.grid) for island in pair)
    anatomy = checks.Anatomy(patch, found)
    checks.refuse_if_cut_off([left.mask, right.mask])
    checks.refuse_if_not_a_brain(anatomy)
    checks.refuse_wrong_contrast(anatomy)
    flags = checks.flags(left.mask, right.mask, bundle.card.hippocampus_ml)
    if planning is not image:
        left, right = (Finding.of(island, probability, planning.grid) for island in pair)
        checks.refuse_if_cut_off([left.mask, right.mask])
        flags += [f"On the planning image: {flag}" for flag in checks.thick_slice_flags(left.mask, right.mask)]
    return {"Hippocampus_L": left.flagged(flags), "Hippocampus_R": right.flagged(flags)}


def head_axes(left: Mask, right: Mask) -> np.ndarray:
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
