"""Running a protocol's model on an image. Importing this loads torch; windows reach it through the worker."""

from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device, run_with_cpu_fallback
from OncoDLLib.tasks.brain.hippocampus import contour_hippocampi
from OncoDLLib.tasks.brain.whole_brain import contour_whole_brain
from OncoDLLib.tasks.gtv.request import Method
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.tasks.lung.anatomy import Thorax
from OncoDLLib.tasks.result import Findings
from OncoDLLib.workflow.lesion_contouring import propose_lesions
from OncoDLLib.workflow.protocol import Proposal, Protocol
from OncoDLLib.workflow.settings import site_bundle

_TASKS = {"hippocampus": contour_hippocampi, "whole-brain": contour_whole_brain}
_SEES_THE_PLANNING_IMAGE = {"whole-brain"}


def contour(
    image: Volume,
    protocol: str = "hippocampus",
    *,
    model: str | Path | Bundle | None = None,
    device: str = "auto",
    onto: Volume | None = None,
    method: Method | None = None,
    progress: Progress = no_progress,
) -> Proposal:
    """The protocol's structures, on the image or onto a planning image in its frame of reference.

    method is for lesions on a PET. Raises OncoDLError for an image that does not suit the protocol.
    """
    plan = Protocol.named(protocol)
    if plan.task == "gtv":
        return propose_lesions(image, onto or image, method or Method(), model=model, device=device, progress=progress)
    bundle = site_bundle(plan.model, model)
    card = bundle.card
    if not (card.task == "brain" and plan.task in _TASKS):
        card.refuse_unless_for(plan.task)
    planning = onto or image
    for seen in (image, planning) if plan.task in _SEES_THE_PLANNING_IMAGE else (image,):
        if seen.modality not in card.inputs:
            raise OncoDLError(
                f"{card.title} takes {' or '.join(card.inputs)}, not {seen.modality or 'an unknown modality'}."
            )
    if plan.task == "lungs":
        return plan.proposal(Thorax.of(planning).findings(planning.grid), planning.grid, card, "cpu")

    def find(on: Device) -> Findings:
        if not card.recipe:
            return _TASKS[plan.task](image, planning, bundle, on, progress)
        from OncoDLLib.tasks.learned.contours import contour_by_recipe

        progress(0.2, f"Running {card.title}")
        return contour_by_recipe(Study({image.modality: image}), planning.grid, bundle, on)

    found, used = run_with_cpu_fallback(find, device)
    return plan.proposal(found, planning.grid, card, str(used))
