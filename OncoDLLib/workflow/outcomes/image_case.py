"""Predictions from a case's images: what the model is shown, keeping its answer, and knowing when that is stale."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from pydantic import JsonValue

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.recipe import OUTCOME_TASKS
from OncoDLLib.tasks.learned.fitted import Fitted
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.workflow.case_format import ResultRecord, StoredMask
from OncoDLLib.workflow.case_results import keep_result, results_of
from OncoDLLib.workflow.fusion import Fusion
from OncoDLLib.workflow.lesions import pet_for, primary_names
from OncoDLLib.workflow.outcomes.case_forms import CaseForm, Result, state_note
from OncoDLLib.workflow.outcomes.forms import FORMS
from OncoDLLib.workflow.outcomes.head_neck_case import HEAD_AND_NECK
from OncoDLLib.workflow.outcomes.image_results import TITLES, Reading
from OncoDLLib.workflow.outcomes.renal_case import RENAL
from OncoDLLib.workflow.protocol import ModelUse
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.roi_names import RoiNames

FORM_OF: dict[str, CaseForm] = {"hpv": HEAD_AND_NECK, "pfs": HEAD_AND_NECK, "renal": RENAL}


@dataclass(frozen=True)
class Question:
    """All that the model is shown, as it was when it was asked."""

    bundle: Bundle
    study: Study
    masks: dict[str, StoredMask]
    inputs: dict[str, JsonValue]

    @classmethod
    def of(cls, review: Review, fusion: Fusion | None, bundle: Bundle) -> Question:
        recipe = bundle.card.recipe
        if not (recipe and recipe.task in OUTCOME_TASKS):
            raise OncoDLError(f"{bundle.card.title} predicts nothing from images. To see those that do: oncodl models")
        values = FORM_OF[recipe.task].form.values(FORM_OF[recipe.task].texts(review))
        if recipe.task != "renal" and "site" not in values:
            raise OncoDLError("Choose the site of the primary.")
        if recipe.task == "hpv" and "hpv" in values:
            raise OncoDLError("The laboratory's HPV result is entered, so no prediction is needed.")
        names = _contours(review, recipe.centred_on)
        if recipe.centred_on and not names:
            raise OncoDLError(f"{bundle.card.title} looks at {' and '.join(recipe.centred_on)}. Contour that first.")
        masks = {one: reduce(operator.or_, map(review.mask, own)) for one, own in names.items()}
        fields = [*recipe.clinical, *["site"] * (recipe.task != "renal"), *["hpv"] * (recipe.task == "hpv")]
        return cls(
            bundle,
            Study({role: _image(review, fusion, role) for role in recipe.images}, masks, values),
            _stored(review, names),
            _inputs(
                review, recipe.task, list(recipe.centred_on), fields, recipe.images != (review.image.volume.modality,)
            ),
        )

    def answered(self, score_images: Callable[..., tuple[float, Volume | None, str]], **options: object) -> Answered:
        """score_images is image_scoring's, or a worker's call to it."""
        score, saliency, device = score_images(self.study, self.bundle.folder, **options)
        reading = Reading.of(self.bundle.card.task, score, Fitted.of(self.bundle), self.study.values)
        return Answered(self, reading, saliency, device)


@dataclass(frozen=True)
class Answered:
    question: Question
    reading: Reading
    saliency: Volume | None
    device: str

    def keep(self, review: Review) -> None:
        """In place of any earlier answer to that question on this image."""
        case, card, shown = review.case, self.question.bundle.card, self.saliency
        arrays = (
            {
                "saliency": shown.voxels.astype(np.float16),
                "origins_mm": shown.grid.origins_mm,
                "steps_mm": shown.grid.steps_mm,
            }
            if shown
            else {}
        )
        result = ResultRecord(
            task=card.task,
            model=ModelUse.of(card, self.device),
            input_masks=self.question.masks,
            input_values=self.question.inputs,
            values=self.reading.model_dump(mode="json"),
            arrays={name: case.add_array(one) for name, one in arrays.items()},
        )
        keep_result(review, result, "predict")


def kept_results(review: Review) -> dict[str, ResultRecord]:
    return {task: one for task, one in results_of(review).items() if task in OUTCOME_TASKS}


def is_current(review: Review, kept: ResultRecord) -> bool:
    inputs: dict = kept.input_values
    now = _inputs(review, kept.task, inputs["structures"], list(inputs["values"]), bool(inputs["overlay"]))
    return now == inputs and _stored(review, _contours(review, inputs["structures"])) == kept.input_masks


def shown_result(review: Review, kept: ResultRecord) -> Result:
    """A stale one shows no number."""
    title = f"{TITLES[kept.task]}, from the images"
    if not is_current(review, kept):
        return Result(title, f"{title}: out of date, since a contour or a value has changed. Predict again.")
    names = list(kept.input_masks)
    notes = [f"{' and '.join(names)}: {state_note(review, names)}"] * bool(names)
    model = f"Model: {kept.model.title} ({kept.model.checksum[:12]}). {kept.model.main_limit}"
    return Reading.model_validate(kept.values).result(title, notes, model)


def saliency_of(review: Review, kept: ResultRecord) -> Volume | None:
    if not (kept.arrays and is_current(review, kept)):
        return None
    voxels, *geometry = (review.case.array(kept.arrays[name]) for name in ("saliency", "origins_mm", "steps_mm"))
    return Volume(voxels.astype(np.float32), Grid(geometry[0], geometry[1], *voxels.shape[1:]), "SALIENCY")


def _image(review: Review, fusion: Fusion | None, role: str) -> Volume:
    if role == "PT" and (fusion or review.image.volume.modality == "PT"):
        return pet_for(review.image, fusion)
    if review.image.volume.modality == role:
        return review.image.volume
    if not (fusion and fusion.overlay.volume.modality == role):
        raise OncoDLError(f"The model needs this patient's {'PET' if role == 'PT' else role}. Lay it over this image.")
    return fusion.approved_rigid().volume(fusion.overlay.volume)


def _contours(review: Review, structures: tuple[str, ...] | list[str]) -> dict[str, list[str]]:
    found, table = {}, RoiNames.of_this_site()
    drawn = [name for name in review.names_kept if not review.masks[name].is_empty]
    for one in structures:
        found[one] = (one == "GTVp" and _whole_primary(review)) or [name for name in drawn if table.match(name) == one]
    return {one: names for one, names in found.items() if names}


def _whole_primary(review: Review) -> list[str]:
    return [name for name in primary_names(review) if name[4:].isdigit() or not name[4:]]


def _stored(review: Review, names: dict[str, list[str]]) -> dict[str, StoredMask]:
    return {name: review.records[name].mask for own in names.values() for name in own}


def _inputs(
    review: Review, task: str, structures: list[str], fields: list[str], has_overlay: bool
) -> dict[str, JsonValue]:
    texts, record = FORM_OF[task].texts(review), review.case.record
    # An overlay changes with its registration, and a PET with the values entered for its SUV.
    laid = repr((record.registrations, sorted((key, one) for key, one in record.clinical.items() if key not in FORMS)))
    return {
        "image": review.image.fingerprint,
        "structures": [*structures],
        "values": {name: texts.get(name, "") for name in fields},
        "overlay": hashlib.sha256(laid.encode()).hexdigest() * has_overlay,
    }
