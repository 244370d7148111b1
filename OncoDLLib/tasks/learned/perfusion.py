"""Perfusion from a recipe's networks."""

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.resample import resample, resample_mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.tasks.learned.ensemble import Ensemble
from OncoDLLib.tasks.learned.fields import Field
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.tasks.lung.anatomy import Thorax, grown

UNIT = "% of the median"
_LEAST_COVERED, _BEYOND_STEPS = 0.97, 4


def perfusion_by_recipe(exhale: Volume, inhale: Volume, thorax: Thorax, bundle: Bundle, device: Device) -> Volume:
    """On the grid of the exhaled thorax."""
    ensemble = Ensemble.of(bundle, device)
    field = Field.of(Study({"exhale": exhale, "inhale": inhale}, {"Lungs": thorax.lungs}), ensemble.recipe, device)
    lungs = resample_mask(thorax.lungs, field.grids[0])
    members = ensemble.voxels(field.padded)[:, 0]
    medians = np.median(members[:, lungs.full()], axis=1).clip(1e-6)
    # Each member is over 1 in its own F50, so their median is over 1 where most of them vote for it.
    voted = np.median(members / medians[:, None, None, None], axis=0)
    voxels = resample(Volume(100 * voted, lungs.grid), thorax.ct.grid, np.nan)
    if (covered := np.isfinite(voxels[thorax.sides > 0]).mean()) < _LEAST_COVERED:
        raise OncoDLError(f"The field of {bundle.card.title} holds only {covered:.0%} of these lungs.")
    return Volume(np.nan_to_num(voxels) * grown(thorax.sides > 0, _BEYOND_STEPS), thorax.ct.grid, "PERFUSION")
