"""Any model's answer for a study, by the path that the panels use, beside the truth."""

import operator
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce

import numpy as np

from OncoDLLib.contours.metrics import agreement, dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle, ModelCard
from OncoDLLib.models.device import Device
from OncoDLLib.models.recipe import OUTCOME_TASKS, STRUCTURES_DRAWN
from OncoDLLib.tasks.gtv.request import LesionRequest
from OncoDLLib.tasks.gtv.uptake import hottest_point_mm
from OncoDLLib.tasks.learned.fitted import Fitted
from OncoDLLib.tasks.learned.perfusion import perfusion_by_recipe
from OncoDLLib.tasks.learned.scores import score_of
from OncoDLLib.tasks.learned.study import ANATOMY, Needs, Study
from OncoDLLib.tasks.lung.anatomy import Thorax
from OncoDLLib.tasks.lung.function import FunctionMap, LungFunction
from OncoDLLib.tasks.lung.perfusion import map_function
from OncoDLLib.tasks.renal.risk import CLASSES
from OncoDLLib.training.clinical_cohort import DAYS_A_YEAR
from OncoDLLib.training.evaluation import Sketch
from OncoDLLib.training.outcomes import outcome_in
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.lesion_contouring import lesion_at
from OncoDLLib.workflow.outcomes.image_results import Reading
from OncoDLLib.workflow.outcomes.scoring import SCORERS
from OncoDLLib.workflow.protocol import StructureSpec

Measured = tuple[dict[str, float], tuple[Sketch, Sketch] | None]

_CELL_MM, _CELLS_ACROSS_LUNGS, _PASSING_MM = 3, 12, 7
_PASSES = f"Within {_PASSING_MM} mm"


def needs_of(card: ModelCard) -> Needs:
    """To run it, and to measure it."""
    task, images = card.question, card.recipe.images if card.recipe else ()
    if task in OUTCOME_TASKS:
        return Needs(images, card.recipe.centred_on if card.recipe else ())
    if task == "perfusion":
        return Needs(("exhale", "inhale", "SPECT"))
    if card.imported:
        return Needs(("CT", "PT"), ("GTVp", "GTVn"))
    if task not in STRUCTURES_DRAWN:
        raise OncoDLError(f"{card.title} cannot be evaluated here. Compare its contours with oncodl compare.")
    return Needs(images or ("PT" if task == "gtv" else ANATOMY,), STRUCTURES_DRAWN[task])


def truth_of(task: str, study: Study, needs: Needs) -> None:
    """Raises OncoDLError if the study gives nothing to measure against."""
    if task in OUTCOME_TASKS:
        outcome_in(task, study.values)
    elif task != "perfusion":
        study.any_of(needs.structures)


def measured(bundle: Bundle, study: Study, device: Device) -> Measured:
    """A contour that is refused scores 0. Any other refusal raises OncoDLError."""
    task = bundle.card.question
    if task in OUTCOME_TASKS:
        return outcome_in(task, study.values) | _predicted(bundle, study, device), None
    return (_perfusion if task == "perfusion" else _contours)(bundle, study, device)


def _predicted(bundle: Bundle, study: Study, device: Device) -> dict[str, float]:
    task = bundle.card.task
    if not bundle.card.recipe:
        scorer = SCORERS[task](bundle, None)
        cells = dict(zip(scorer.headings, scorer.score([scorer.read(study.values)])[0], strict=True))
        row = {name: one for name, one in cells.items() if isinstance(one, int | float)}
        if task == "pfs":
            return {"predicted": row["risk"], "horizon_days": row["risk_by_years"] * DAYS_A_YEAR}
        by_class = [one for name, one in row.items() if name.endswith(("_benign", "_risk"))]
        return {"predicted": row["probability"], **dict(zip(CLASSES, by_class, strict=False))}
    reading = Reading.of(task, score_of(study, bundle, device)[0], Fitted.of(bundle), study.values)
    horizon = {"horizon_days": reading.risk_years * DAYS_A_YEAR} if task == "pfs" else {}
    return {"predicted": reading.chance[0], **{name: one[0] for name, one in reading.classes.items()}, **horizon}


def _contours(bundle: Bundle, study: Study, device: Device) -> Measured:
    task, needs = bundle.card.question, needs_of(bundle.card)
    image = study.image(needs.images[0])
    drawn = {name: study.mask_on(name, image.grid) for name in needs.structures if name in study.masks}
    found: dict[str, Mask] = {}
    with suppress(OncoDLError):
        if task != "gtv":
            found = contour(image, task, model=bundle, device=device.name).masks
        elif bundle.card.networks:
            request = LesionRequest((hottest_point_mm(drawn["GTVp"], image),))
            found = lesion_at(
                image, image.grid, request, StructureSpec.lesion(1), model=bundle, device=device.name
            ).masks
        else:
            found = contour(study.image("PT"), task, model=bundle, device=device.name, onto=image).masks
    nothing = Mask.empty(image.grid)
    pairs = [(own, found.get(name, nothing)) for name, own in drawn.items()]
    wanted, given = (
        _union(drawn.values(), nothing),
        _union(found.values() if task == "gtv" else (one for _, one in pairs), nothing),
    )
    pairs = [(wanted, given)] if task == "gtv" else pairs
    numbers = {"Dice": float(np.mean([dice(*pair) for pair in pairs]))}
    surfaces = [agreement(*pair) for pair in pairs if not pair[1].is_empty]
    numbers["HD95, mm"] = float(np.mean([one.hausdorff_95_mm for one in surfaces])) if surfaces else np.nan
    numbers["ASD, mm"] = float(np.mean([one.average_surface_distance_mm for one in surfaces])) if surfaces else np.nan
    if task == "hippocampus":
        numbers[_PASSES] = float(
            len(surfaces) == len(pairs) and all(one.hausdorff_mm <= _PASSING_MM for one in surfaces)
        )
    numbers["Gave a contour"] = float(len(surfaces) == len(pairs))
    centre_mm = image.grid.corners_mm().mean(0)
    return numbers, (_contour_sketch(given, centre_mm), _contour_sketch(wanted, centre_mm))


def _union(masks: Iterable[Mask], nothing: Mask) -> Mask:
    return reduce(operator.or_, masks, nothing)


def _contour_sketch(mask: Mask, centre_mm: np.ndarray) -> Sketch:
    cells, counts = np.unique(
        np.rint((mask.points_mm() - centre_mm) / _CELL_MM) @ [2**24, 2**12, 1], return_counts=True
    )
    return dict(zip(cells.astype(int).tolist(), (counts / (np.linalg.norm(counts) or 1)).tolist(), strict=True))


def _perfusion(bundle: Bundle, study: Study, device: Device) -> Measured:
    exhale, inhale, spect = map(study.image, ("exhale", "inhale", "SPECT"))
    thorax = Thorax.of(exhale)
    if bundle.card.recipe:
        perfusion = perfusion_by_recipe(exhale, inhale, thorax, bundle, device)
    else:
        perfusion = map_function(thorax, Thorax.of(inhale), device.name).perfusion
    sides = (Mask.of(thorax.ct.grid, thorax.sides == side) for side in (1, 2))
    numbers = LungFunction(FunctionMap(perfusion, perfusion, ()), *sides).agreement_with(spect)
    counts = Volume(resample(spect, perfusion.grid, 0), perfusion.grid)
    return {name: float(np.nan_to_num(one)) for name, one in numbers.items()}, (
        _map_sketch(perfusion, thorax.lungs),
        _map_sketch(counts, thorax.lungs),
    )


def _map_sketch(mapped: Volume, lungs: Mask) -> Sketch:
    places = np.argwhere(lungs.voxels) * _CELLS_ACROSS_LUNGS // lungs.voxels.shape
    cells, members = np.unique(np.ravel_multi_index(places.T, [_CELLS_ACROSS_LUNGS] * 3), return_inverse=True)
    values = mapped.voxels[lungs.box][lungs.voxels]
    sums = np.bincount(members, values - values.mean())
    return dict(zip(cells.tolist(), (sums / (np.linalg.norm(sums) or 1)).tolist(), strict=True))
