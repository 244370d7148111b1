"""Lung function in a case: choosing the phases, keeping the map, and the structure and checks made from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.lung.anatomy import SIDES, rough_lung_ml
from OncoDLLib.tasks.lung.function import MASS_CHANGE_UNIT, FunctionMap, LungFunction
from OncoDLLib.workflow.case_format import ResultRecord
from OncoDLLib.workflow.case_results import keep_result, results_of
from OncoDLLib.workflow.fusion import Fusion, refuse_other_patient
from OncoDLLib.workflow.images import Image, Source
from OncoDLLib.workflow.picture import side_by_side_png
from OncoDLLib.workflow.protocol import ModelUse, Proposal, StructureSpec
from OncoDLLib.workflow.qa.contour_sets import ContourSet
from OncoDLLib.workflow.qa.plan_check import refuse_unless_whole_plan_on
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.synthetic import MARK, is_synthetic

_TASK, KINDS = "perfusion", ("perfusion", "ventilation")


@dataclass(frozen=True)
class MappedLungs:
    mapped: FunctionMap
    model: ModelUse
    lungs: Proposal

    @property
    def function(self) -> LungFunction:
        return LungFunction(self.mapped, *(self.lungs.masks[name] for name in SIDES))


@dataclass(frozen=True)
class LungCheck:
    lines: Sequence[str]
    png: bytes = b""


def phases_in(sources: Sequence[Source]) -> list[Source]:
    """Those of the one 4DCT, or else the two CTs."""
    scans, cts = (
        [one for one in sources if one.phases],
        [one for one in sources if one.modality == "CT" and not one.phases],
    )
    if len(scans) == 1:
        return phases_of(scans[0], sources)
    if len(cts) != 2:
        found = f"{len(scans)} 4DCT scans" if scans else f"{len(cts)} CT series, and no 4DCT"
        raise OncoDLError(f"Perfusion needs one 4DCT, or an inhale and an exhale CT. There are {found}.")
    return cts


def phases_of(scan: Source, sources: Sequence[Source]) -> list[Source]:
    return [one for one in sources if one.series in scan.phases]


def exhale_and_inhale(phases: Sequence[Source], progress: Progress = no_progress) -> tuple[Image, Image]:
    """By the lungs' volume, since phases are often mislabelled."""
    ends: list[tuple[float, Image]] = []
    for done, source in enumerate(phases):
        progress(done / len(phases), "Measuring the lungs in each phase")
        refuse_other_patient(source, phases[0])
        image = source.load()
        ends = sorted([*ends, (rough_lung_ml(image.volume), image)], key=lambda pair: pair[0])
        del ends[1:-1]
    return ends[0][1], ends[-1][1]


def map_onto(
    map_lungs: Callable[..., list[MappedLungs]], exhale: Image, inhale: Image, planning: Image, **options: object
) -> list[MappedLungs]:
    """On the exhale CT first, and on the planning CT last. map_lungs is lung_mapping's, or a worker's call to it."""
    refuse_other_patient(exhale.source, planning.source)
    other = None if planning is exhale or planning.fingerprint == exhale.fingerprint else planning.volume
    about = f"Exhale: {exhale.source.summary}. Inhale: {inhale.source.summary}."
    uids = tuple(one.source.series.uid for one in (exhale, inhale) if one.source.series)
    return [
        MappedLungs(
            replace(one.mapped, facts=(about, *one.mapped.facts)),
            one.model.model_copy(update={"series_uids": uids}),
            one.lungs.made_from(image, None),
        )
        for one, image in zip(
            map_lungs(exhale.volume, inhale.volume, other, **options), (exhale, planning), strict=False
        )
    ]


def well_perfused(function: LungFunction, model: ModelUse, percentile: float) -> Proposal:
    mask = function.well_perfused(percentile)
    spec = StructureSpec(name=f"z{MARK}{percentile:g}", colour=(255, 60, 220), roi_type="AVOIDANCE", window="Lung")
    return Proposal((spec,), {spec.name: mask}, {spec.name: model})


def keep(review: Review, found: MappedLungs) -> None:
    """Lungs that the case has already are kept as they are."""
    is_first = not any(name in review.records for name in SIDES)
    if new := tuple(
        one for one in found.lungs.specs if one.name not in review.records and (is_first or not one.recipe)
    ):
        review.propose(replace(found.lungs, specs=new))
    _require_lungs(review)
    case, grid = review.case, found.mapped.perfusion.grid
    arrays = {kind: getattr(found.mapped, kind).voxels.astype(np.float16) for kind in KINDS}
    result = ResultRecord(
        task=_TASK,
        model=found.model,
        input_masks={},
        input_values={"image": review.image.fingerprint},
        values={"facts": "\n".join(found.mapped.facts), "unit": found.mapped.unit},
        arrays={
            name: case.add_array(one)
            for name, one in (arrays | {"origins_mm": grid.origins_mm, "steps_mm": grid.steps_mm}).items()
        },
    )
    keep_result(review, result, "map")


def kept_result(review: Review) -> ResultRecord | None:
    return results_of(review).get(_TASK)


def kept_function(review: Review) -> tuple[LungFunction, ModelUse]:
    """Within the lungs as they are now."""
    if not (result := kept_result(review)):
        raise OncoDLError("This image has no perfusion map yet.")
    _require_lungs(review)
    arrays = {name: review.case.array(digest) for name, digest in result.arrays.items()}
    grid = Grid(arrays["origins_mm"], arrays["steps_mm"], *arrays["perfusion"].shape[1:])
    perfusion, ventilation = (Volume(arrays[kind].astype(np.float32), grid, kind.upper()) for kind in KINDS)
    facts, unit = tuple(str(result.values["facts"]).splitlines()), str(result.values.get("unit", MASS_CHANGE_UNIT))
    mapped = FunctionMap(perfusion, ventilation, facts, result.model.flags, unit)
    return LungFunction(mapped, *(review.masks[name] for name in SIDES)), result.model


def take_well_perfused(review: Review, proposal: Proposal) -> None:
    """In place of any other that nobody has touched."""
    (new,), records = proposal.masks, review.records
    untouched = [name for name, one in records.items() if is_synthetic(name) and one.model and one.is_untouched]
    if new in records and new not in untouched:
        raise OncoDLError(f"{new} has been reviewed, so it is kept as it was. To make it again, delete it first.")
    review.propose(proposal)
    for name in set(untouched) - {new}:
        review.delete(name)


def dose_check(function: LungFunction, image: Image, dose: Image) -> LungCheck:
    refuse_unless_whole_plan_on(ContourSet.on_image(image.source.summary, image, []), dose)
    return LungCheck([f"{dose.source.summary}:", *function.dose_lines(dose.volume)])


def spect_check(function: LungFunction, image: Image, fusion: Fusion) -> LungCheck:
    measured = fusion.approved_rigid().volume(fusion.overlay.volume)
    figures = ", ".join(f"{name} {value:.2f}" for name, value in function.agreement_with(measured).items())
    maps = {"Synthetic": function.shown(function.mapped.perfusion), "Measured": measured}
    return LungCheck(
        [f"Against {fusion}: {figures}."], side_by_side_png(image.volume, maps, function.left | function.right)
    )


def map_png(function: LungFunction, image: Image) -> bytes:
    maps = {f"Synthetic {kind}": function.shown(getattr(function.mapped, kind)) for kind in KINDS}
    return side_by_side_png(image.volume, maps, function.left | function.right)


def has_lungs(review: Review) -> bool:
    return all(name in review.names_kept and not review.masks[name].is_empty for name in SIDES)


def _require_lungs(review: Review) -> None:
    if not has_lungs(review):
        raise OncoDLError("Lung function needs both Lung_L and Lung_R. Contour the lungs first.")
