"""Contours from a recipe's networks."""

import numpy as np

from OncoDLLib.contours.runs import largest_islands
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.models.recipe import STRUCTURES_DRAWN
from OncoDLLib.tasks.brain import checks
from OncoDLLib.tasks.brain.localiser import hippocampi_not_found, left_and_right
from OncoDLLib.tasks.learned.centres import body_centre_mm
from OncoDLLib.tasks.learned.ensemble import Ensemble
from OncoDLLib.tasks.learned.fields import Field
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.tasks.result import Finding, Findings

_LEAST_KIDNEY_ML = 15
_CUT_BY_THE_FIELD = "It reaches the edge of what the model looks at, so it may be incomplete."


def contour_by_recipe(study: Study, target: Grid, bundle: Bundle, device: Device) -> Findings:
    """Sides are told from where each island lies in the patient, never from what the network calls it."""
    ensemble = Ensemble.of(bundle, device)
    recipe, field = ensemble.recipe, Field.of(study, ensemble.recipe, device)
    probability = 1 - ensemble.voxels(field.padded)[:, 0].mean(0)
    likely = Mask.of(field.grids[0], probability > 0.5)
    if recipe.task == "kidneys":
        islands = kidneys_in(likely, study.image("CT"))
    else:
        parts = left_and_right(likely.full(), likely.grid) if recipe.task == "hippocampus" else largest_islands(likely)
        islands = dict(zip(STRUCTURES_DRAWN[recipe.task], parts, strict=False))
    found = {
        name: Finding.of(island, probability, target).flagged([_CUT_BY_THE_FIELD] * island.touches_the_edge)
        for name, island in islands.items()
    }
    found = {name: one for name, one in found.items() if not one.mask.is_empty}
    if recipe.task == "hippocampus":
        middle_mm, across = likely.grid.corners_mm().mean(0), likely.grid.steps_mm[1]
        if len(found) < 2 or np.prod([(one.centroid_mm - middle_mm) @ across for one in islands.values()]) > 0:
            raise hippocampi_not_found()
        left, right = (one.mask for one in found.values())
        checks.refuse_if_cut_off([left, right])
        return {name: one.flagged(checks.flags(left, right, bundle.card.hippocampus_ml)) for name, one in found.items()}
    if not found:
        raise OncoDLError(f"{bundle.card.title} finds nothing on this image, which does not rule anything out.")
    return found


def kidneys_in(tissue: Mask, ct: Volume) -> dict[str, Mask]:
    """The largest piece on each side of the body's midline."""
    if tissue.is_empty:
        return {}
    is_left = np.zeros_like(tissue.voxels)
    is_left[tissue.voxels] = tissue.points_mm()[:, 0] > body_centre_mm(ct)[0]
    left = Mask.of(tissue.grid, is_left, tissue.start)
    sides = zip(STRUCTURES_DRAWN["kidneys"], (left, tissue - left), strict=True)
    return {name: one for name, side in sides for one in largest_islands(side) if one.volume_ml > _LEAST_KIDNEY_ML}
