"""Where a recipe's field lies in the patient."""

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.progress import no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.models.recipe import Recipe
from OncoDLLib.tasks.brain.hippocampus import contour_hippocampi
from OncoDLLib.tasks.brain.localiser import locate_hippocampi
from OncoDLLib.tasks.brain.preprocessing import PatchSampler
from OncoDLLib.tasks.learned.study import Study

_AXES = np.eye(3)[::-1]
_HIPPOCAMPI_TO_THROAT_MM = np.array([0, -15, -97])  # LPS, as on one planning CT
_MOST_FIELDS_IN_A_CROP = 1.6


def field_grids(study: Study, recipe: Recipe, device: Device) -> list[Grid]:
    """One, or one for each kidney."""
    image, shape, axes = study.image(recipe.images[0]), recipe.field, _AXES
    corners_mm = image.grid.corners_mm()
    match recipe.centre:
        case "hippocampi":
            # The whole shipped model, so that a recipe's keeps its refusals.
            found = contour_hippocampi(image, image, Bundle.open("head"), device, no_progress)
            left, right = (one.mask for one in found.values())
            centres_mm, axes = [(left.centroid_mm + right.centroid_mm) / 2], _along_hippocampi(left, right)
        case "throat":
            centres_mm = [_throat_mm(image, device)]
        case "tumour":
            centres_mm = [study.mask("GTVp").centroid_mm]
        case "kidneys":
            sides = study.any_of(recipe.centred_on)
            centres_mm = [sides[0].centroid_mm, sides[-1].centroid_mm]
        case "lungs":
            centres_mm = [study.mask("Lungs").centroid_mm]
        case "body":
            centres_mm = [np.array([*body_centre_mm(image)[:2], corners_mm[:, 2].mean()])]
            shape = (max(round(np.ptp(corners_mm[:, 2]) / recipe.voxel_mm[0]) + 1, recipe.slices, 2), *shape[1:])
        case "image":
            if (np.ptp(corners_mm, axis=0)[::-1] > _MOST_FIELDS_IN_A_CROP * np.multiply(shape, recipe.voxel_mm)).any():
                raise OncoDLError("With centre=image, a model takes only images that are cropped to about its field.")
            centres_mm = [corners_mm.mean(0)]
    return [Grid.centred(shape, centre_mm, axes * np.array(recipe.voxel_mm)[:, None]) for centre_mm in centres_mm]


def body_centre_mm(ct: Volume) -> np.ndarray:
    hu, strides = ct.thinned(6)
    if not len(tissue := np.argwhere(hu > -200)):
        raise OncoDLError("No body was found on this CT.")
    return ct.grid.to_patient(tissue * strides).mean(0)


def _along_hippocampi(left: Mask, right: Mask) -> np.ndarray:
    """They lie flat in the field, which is too thin to hold them on their slope."""
    across = left.centroid_mm - right.centroid_mm
    across /= np.linalg.norm(across)
    flatten = np.eye(3) - np.outer(across, across)
    spread = sum(np.cov(side.points_mm() @ flatten, rowvar=False) for side in (left, right))
    backwards = np.linalg.eigh(spread).eigenvectors[:, -1]
    backwards *= np.sign(backwards[1])
    return np.array([np.cross(across, backwards), backwards, across])


def _throat_mm(ct: Volume, device: Device) -> np.ndarray:
    localiser = ready_segmenter(Bundle.open("head"), "coarse", device)
    try:
        left, right = locate_hippocampi(PatchSampler(ct.in_standard_order()), localiser)
    except OncoDLError as error:
        raise OncoDLError("The oropharynx is found from the temporal lobes, and this CT does not show them.") from error
    return (left.centroid_mm + right.centroid_mm) / 2 + _HIPPOCAMPI_TO_THROAT_MM
