"""Running a protocol's model on an image. Importing this loads torch; windows reach it through the worker."""

from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import run_with_cpu_fallback
from OncoDLLib.tasks.brain.hippocampus import contour_hippocampi
from OncoDLLib.workflow.protocol import ModelUse, Proposal, Protocol

_TASKS = {"hippocampus": contour_hippocampi}


def contour(
    image: Volume,
    protocol: str = "hippocampus",
    *,
    model: str | Path | None = None,
    device: str = "auto",
    onto: Grid | None = None,
    progress: Progress = no_progress,
) -> Proposal:
    """The protocol's structures, on the image's grid or onto another in its frame of reference.

    Raises OncoDLError for an image that does not suit the protocol.
    """
    plan = Protocol.named(protocol)
    bundle = Bundle.open(model or plan.model)
    card = bundle.card
    if image.modality not in card.inputs:
        raise OncoDLError(
            f"{card.title} takes {' or '.join(card.inputs)}, not {image.modality or 'an unknown modality'}."
        )
    result, used = run_with_cpu_fallback(
        lambda on: _TASKS[plan.task](image, onto or image.grid, bundle, on, progress), device
    )
    masks = dict(result.masks)
    for spec in plan.structures:
        if spec.recipe:
            masks[spec.name] = spec.recipe.apply(masks)
    use = ModelUse(
        title=card.title,
        checksum=card.checksum,
        main_limit=card.main_limit,
        device=str(used),
        flags=tuple(result.flags),
    )
    return Proposal(plan.structures, masks, use)
