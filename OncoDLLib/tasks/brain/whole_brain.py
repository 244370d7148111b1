"""Contouring all the organs of a whole-brain plan."""

import numpy as np
from scipy import ndimage

from OncoDLLib.contours.holes import holes_in, with_holes_filled
from OncoDLLib.contours.runs import largest_islands, tidied
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.progress import Progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.models.inference import Prediction, Segmenter, ready_segmenter
from OncoDLLib.tasks.brain.body import IN_PLANE, outline
from OncoDLLib.tasks.brain.hippocampus import contour_hippocampi, head_axes
from OncoDLLib.tasks.brain.localiser import left_and_right
from OncoDLLib.tasks.brain.preprocessing import PatchSampler, orbits_centre_mm, patch_grid, predict
from OncoDLLib.tasks.result import Finding, Findings

# Outside these, a structure is flagged; under a third of the least, it is not offered at all.
_USUAL_ML = {
    "Brain": (1000, 2000), "Brainstem": (17, 42), "Eye": (6, 13), "Lens": (0.08, 0.45), "OpticNrv": (0.3, 1.5),
    "OpticChiasm": (0.2, 1.5),
}  # fmt: skip
_BRAIN_CENTRE_MM = (0, 2, 22)  # from between the hippocampi, along the networks' axes
_EYES_APART_MM = (45, 85)
_SKIN_AND_SOLID = {"CT": (-350, -100), "MR": (0.12, 0.2)}
_LEAST_HEAD_TO_BRAIN = 1.3
_BONE_HU, _RIM_MM = 200, 3
_CANAL_REACH_MM = 22


def contour_whole_brain(
    image: Volume, planning: Volume, bundle: Bundle, device: Device, progress: Progress
) -> Findings:
    """The hippocampi are found on the image, which may be a registered MR; all else on the planning image."""
    organs, optics = (ready_segmenter(bundle, name, device) for name in ("organs", "optics"))
    hippocampi = contour_hippocampi(image, planning, bundle, device, lambda done, step: progress(0.35 * done, step))
    sides = [finding.mask for finding in hippocampi.values()]
    middle_mm, axes = (sides[0].centroid_mm + sides[1].centroid_mm) / 2, head_axes(*sides)
    sampler, grid = PatchSampler(planning.in_standard_order()), planning.grid

    progress(0.35, "Contouring the brain")
    patch = sampler.patch(patch_grid(organs.card, middle_mm + _BRAIN_CENTRE_MM @ axes, axes))
    head = predict(organs, patch, mirror=False)
    brainstem = head.probability("brainstem")
    brain = _without_holes(_above_the_cord(head.probability("brain", "brainstem", "chiasm"), brainstem, patch.grid))
    found = {"Brain": _largest(brain, patch.grid, grid), "Brainstem": _largest(brainstem, patch.grid, grid)}
    if planning.modality == "CT":
        found["Brain"] = found["Brain"]._replace(mask=_without_skull(found["Brain"].mask, planning))
    if found["Brain"].mask.volume_ml < _USUAL_ML["Brain"][0] / 2:
        raise OncoDLError("Too little of the brain was found. Open a scan that covers the whole head.")

    progress(0.65, "Contouring the eyes")
    eyes = left_and_right(head.where("eye"), patch.grid)
    if eyes and _EYES_APART_MM[0] < np.linalg.norm(eyes[0].centroid_mm - eyes[1].centroid_mm) < _EYES_APART_MM[1]:
        found |= _optic_structures(sampler, optics, eyes, middle_mm, axes, grid)

    progress(0.85, "Outlining the patient")
    skin, solid = (value / sampler.scale for value in _SKIN_AND_SOLID[planning.modality])
    body = outline(planning, middle_mm, skin, solid)
    if body.volume_ml > _LEAST_HEAD_TO_BRAIN * found["Brain"].mask.volume_ml:  # else the scalp has been stripped
        found["External"] = Finding.certain(tidied(body | found["Brain"].mask))

    offered = {name: one for name, one in found.items() if one.mask.volume_ml > _usual_ml(name)[0] / 3}
    return hippocampi | {name: one.flagged(_flags(name, one.mask)) for name, one in offered.items()}


def _optic_structures(
    sampler: PatchSampler, network: Segmenter, eyes: list[Mask], hippocampi_mm: np.ndarray, axes: np.ndarray, grid: Grid
) -> dict[str, Finding]:
    left_mm, right_mm = (eye.centroid_mm for eye in eyes)
    between_mm = (left_mm + right_mm) / 2
    patch = sampler.patch(patch_grid(network.card, orbits_centre_mm(between_mm, hippocampi_mm), axes))
    orbits: Prediction = predict(network, patch, mirror=False)
    points_mm = patch.grid.to_patient(np.moveaxis(np.indices(patch.grid.shape), 0, -1))
    is_left = (points_mm - between_mm) @ (left_mm - right_mm) > 0
    found = {"OpticChiasm": _largest(orbits.probability("chiasm"), patch.grid, grid)}
    for name, classes in (("Eye", ("eye", "lens")), ("Lens", ("lens",)), ("OpticNrv", ("optic_nerve",))):
        probability = orbits.probability(*classes)
        for side, half in (("L", is_left), ("R", ~is_left)):
            found[f"{name}_{side}"] = _largest(probability * half, patch.grid, grid)
    return found


def _largest(probability: np.ndarray, patch: Grid, target: Grid) -> Finding:
    islands = largest_islands(Mask.of(patch, probability > 0.5)) or [Mask.empty(patch)]
    return Finding.of(islands[0], probability, target)


def _above_the_cord(brain: np.ndarray, brainstem: np.ndarray, patch: Grid) -> np.ndarray:
    """The brain ends where the brainstem does, though the fluid round them runs on. The last axis runs upwards."""
    for stem in largest_islands(Mask.of(patch, brainstem > 0.5)):
        tip = np.argwhere(stem.voxels[..., 0]).mean(0) + stem.start[:2]
        from_tip_mm = np.linalg.norm(np.moveaxis(np.indices(patch.shape[:2]), 0, -1) - tip, axis=-1) * patch.pixel_mm[0]
        brain[from_tip_mm < _CANAL_REACH_MM, : stem.start[2]] = 0
    return brain


def _without_holes(probability: np.ndarray) -> np.ndarray:
    """A calcification or a resection cavity is still inside the brain."""
    return np.where(holes_in(probability > 0.5), np.float32(0.75), probability)


def _without_skull(brain: Mask, ct: Volume) -> Mask:
    """The network places the skull to within its own coarse voxels; the CT shows it exactly."""
    if brain.is_empty:
        return brain
    soft = brain.voxels & (ct.voxels[brain.box] < _BONE_HU)
    # Only the rim is trimmed, and no holes are made, so that enhancing sinuses and lesions stay.
    deep = ndimage.binary_erosion(brain.voxels, IN_PLANE, max(round(_RIM_MM / brain.grid.pixel_mm.min()), 1))
    return tidied(Mask.of(brain.grid, with_holes_filled(soft | deep), brain.start))


def _usual_ml(name: str) -> tuple[float, float]:
    return _USUAL_ML.get(name.partition("_")[0], (0, np.inf))


def _flags(name: str, mask: Mask) -> list[str]:
    low, high = _usual_ml(name)
    if name != "External" and mask.touches_the_edge:
        return [f"{name} runs off the edge of the scan, so it is incomplete."]
    is_usual = low <= mask.volume_ml <= high
    return [] if is_usual else [f"{name} is {mask.volume_ml:.3g} mL, outside the usual {low:g} to {high:g} mL."]
