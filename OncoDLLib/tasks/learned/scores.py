"""An outcome model's score for one study, and where in the image it comes from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.tasks.head_neck.form import OROPHARYNX
from OncoDLLib.tasks.learned.ensemble import Ensemble
from OncoDLLib.tasks.learned.fields import Field
from OncoDLLib.tasks.learned.fitted import Fitted
from OncoDLLib.tasks.learned.study import Study

NO_IMAGES = np.zeros((0, 1, 1, 1), np.float16)
_SALIENCY_MM = 2.0


def refuse_other_sites(task: str, values: Mapping[str, Any]) -> None:
    if task == "hpv" and values.get("site", (OROPHARYNX,))[0] != OROPHARYNX:
        raise OncoDLError("The model is for the oropharynx only.")


def score_of(study: Study, bundle: Bundle, device: Device, *, explain: bool = False) -> tuple[float, Volume | None]:
    """With explain, and for a network, also its saliency: how much the score moves with each voxel, in %."""
    recipe, fitted = bundle.card.recipe, Fitted.of(bundle)
    assert recipe
    refuse_other_sites(recipe.task, study.values)
    if recipe.method == "radiomics":
        from OncoDLLib.tasks.radiomics.signature import radiomic_score

        return radiomic_score(study, recipe, fitted), None
    ensemble = Ensemble.of(bundle, device, len(fitted.clinical))
    field = Field.of(study, recipe, device) if recipe.channels else None
    images = ensemble.images(field.padded if field else NO_IMAGES).requires_grad_(explain)
    score = ensemble.score(images, fitted.clinical_row(study.values))
    if not score.isfinite():
        raise OncoDLError(f"{bundle.card.title} gives no number for these images.")
    if not (explain and field):
        return score.item(), None
    # Scaled by each channel's spread, since a PET fills far less of its window than a CT does.
    slopes = torch.autograd.grad(score, images)[0].abs() * images.detach().std((1, 2, 3), keepdim=True)
    return score.item(), _saliency(slopes.unflatten(0, (len(field.grids), -1)).sum(1).cpu().numpy(), field.grids)


def _saliency(slopes: np.ndarray, grids: list[Grid]) -> Volume:
    corners_mm = np.vstack([grid.corners_mm() for grid in grids])
    low_mm, high_mm = corners_mm.min(0), corners_mm.max(0)
    shape = tuple(int(mm / _SALIENCY_MM) + 2 for mm in (high_mm - low_mm)[::-1])
    whole = Grid.centred(shape, (low_mm + high_mm) / 2, np.eye(3)[::-1] * _SALIENCY_MM)
    parts = (
        resample(Volume(ndimage.gaussian_filter(own, _SALIENCY_MM / grid.spacing_mm), grid), whole, 0)
        for own, grid in zip(slopes, grids, strict=True)
    )
    voxels = np.max(list(parts), axis=0)
    return Volume(100 * voxels / max(voxels.max(), 1e-30), whole, "SALIENCY")
