"""From a study to the features of one delineation, and to a signature's score."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy import ndimage

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.recipe import Delineation, Recipe
from OncoDLLib.tasks.learned.fitted import Fitted
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.tasks.radiomics.delineations import drawn_for, sphere_in
from OncoDLLib.tasks.radiomics.features import filtered_features

_Z_SCALE, _PADDING_MM, _SPLINE_REACH = 100, 10, 8
_LEAST_VOXELS, _MOST_ML = 8, 1000


def delineated_features(
    study: Study, recipe: Recipe, delineation: Delineation, only: Collection[str] = ()
) -> dict[str, float]:
    image, drawn = study.image(recipe.images[0]), drawn_for(study, recipe.images[0], delineation)
    if drawn.volume_ml > _MOST_ML:
        raise OncoDLError(f"The contour is {drawn.volume_ml:.0f} mL; radiomics takes up to {_MOST_ML} mL.")
    if delineation != "largest slice" and len(drawn.voxels) == 1:
        raise OncoDLError("This model needs the whole tumour, and only one slice is drawn.")
    voxels, inside = on_millimetres(image, drawn, is_slice=delineation == "largest slice")
    if delineation.endswith("sphere") and not inside.is_empty:
        inside = sphere_in(inside, delineation)
    if inside.voxels.sum() < _LEAST_VOXELS:
        raise OncoDLError(f"The {delineation} delineation is too small to have a texture.")
    return filtered_features(voxels, inside.full(), recipe.bin_width, recipe.sigmas_mm, only)


def radiomic_score(study: Study, recipe: Recipe, fitted: Fitted) -> float:
    return signature_score(delineated_features(study, recipe, recipe.delineation, fitted.features), fitted)


def signature_score(found: Mapping[str, float], fitted: Fitted) -> float:
    return float(
        np.dot(fitted.coefficients, [scale(found.get(name, np.nan)) for name, scale in fitted.features.items()])
    )


def on_millimetres(image: Volume, drawn: Mask, *, is_slice: bool) -> tuple[np.ndarray, Mask]:
    """Z-scores times 100, by cubic B-spline on a 1 mm grid round the contour. A slice lies on one of its planes."""
    native = image.grid
    if not (deviation := image.voxels.std(dtype=float)):
        raise OncoDLError("The image is blank.")
    steps_mm = np.vstack([native.normal, native.steps_mm / native.pixel_mm[:, None]])
    corner_mm = native.origins_mm[0] + (0.5 - native.spacing_mm / 2) @ steps_mm
    if is_slice:
        corner_mm += ((native.origins_mm[drawn.start[0]] - corner_mm) @ native.normal) * native.normal
    points_mm = (drawn.points_mm() - corner_mm) @ steps_mm.T
    low = np.floor(points_mm.min(0) - native.spacing_mm / 2) - _PADDING_MM
    high = np.ceil(points_mm.max(0) + native.spacing_mm / 2) + _PADDING_MM
    grid = Grid.regular(tuple((high - low + 1).astype(int).tolist()), corner_mm + low @ steps_mm, steps_mm)
    near = image.cropped(native.box_around(grid.corners_mm(), _SPLINE_REACH))
    at = np.moveaxis(near.grid.to_index(grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))), -1, 0)
    scores = (near.voxels - image.voxels.mean(dtype=float)) * (_Z_SCALE / deviation)
    shift = np.rint(native.to_index(near.grid.origins_mm[0])).astype(int)
    own = Mask.of(near.grid, drawn.voxels, drawn.start - shift).full()
    inside = ndimage.map_coordinates(own, at, order=0, mode="grid-constant")
    if is_slice:
        inside[np.arange(len(inside)) != -low[0]] = False
    return ndimage.map_coordinates(scores, at, order=3, mode="mirror"), Mask.of(grid, inside)
