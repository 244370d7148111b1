"""The six delineations: three that are drawn, and three that follow from the experienced one."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist

from OncoDLLib.core.mask import Mask
from OncoDLLib.models.recipe import Delineation
from OncoDLLib.tasks.learned.study import Study

DRAWN: dict[Delineation, str] = {"experienced": "GTVp", "non-experienced": "GTVp_trainee", "planning": "GTVp_planning"}
_SMALL_SPHERE_RADIUS_MM = 2


def drawn_for(study: Study, role: str, delineation: Delineation) -> Mask:
    """The contour that it is, or for a sphere the one that it lies in."""
    mask = study.mask_on(DRAWN.get(delineation, "GTVp"), study.image(role).grid)
    return largest_slice(mask) if delineation == "largest slice" else mask


def largest_slice(mask: Mask) -> Mask:
    """By diameter. The slices are the image's own, so one drawn slice is its own largest."""

    def diameter_mm(plane: np.ndarray) -> float:
        rim = np.argwhere(plane & ~ndimage.binary_erosion(plane))
        return float(pdist(rim * mask.grid.pixel_mm).max(initial=0)) if len(rim) else -1

    best = int(np.argmax([diameter_mm(plane) for plane in mask.voxels]))
    return Mask.of(mask.grid, mask.voxels[best : best + 1], np.add(mask.start, (best, 0, 0)))


def sphere_in(mask: Mask, delineation: Delineation) -> Mask:
    """At the tumour's deepest point, which stands for the paper's most solid part."""
    depth_mm = ndimage.distance_transform_edt(np.pad(mask.voxels, 1), mask.grid.spacing_mm)
    centre = np.array(np.unravel_index(depth_mm.argmax(), depth_mm.shape))
    radius_mm = _SMALL_SPHERE_RADIUS_MM if delineation == "4 mm sphere" else depth_mm.max() - 1e-3
    reach = np.ceil(radius_mm / mask.grid.spacing_mm).astype(int)
    offsets_mm = (np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach) * mask.grid.spacing_mm
    return Mask.of(mask.grid, np.linalg.norm(offsets_mm, axis=-1) <= radius_mm + 1e-6, mask.start - 1 + centre - reach)
