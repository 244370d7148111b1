"""From another tool's folder to a bundle."""

from datetime import date
from pathlib import Path

import safetensors.torch
import torch
from pydantic import ValidationError

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.models.bundle import Bundle, ModelCard
from OncoDLLib.models.networks.imported import imported_network
from OncoDLLib.training.importing.foreign import Choices, Foreign
from OncoDLLib.training.importing.monai_bundle import read_monai_bundle
from OncoDLLib.training.importing.nnunet import read_nnunet


def import_segmenter(source: Path, out: Path, choices: Choices | None = None) -> Bundle:
    """source is an nnU-Net v2 results folder or a MONAI bundle, or a folder above exactly one."""
    refuse_to_overwrite(out / "card.json")
    foreign = _read(source, choices or Choices())
    plan, members = foreign.plan, []
    network = imported_network(plan)
    for state in foreign.states:
        try:
            network.load_state_dict(state)
        except RuntimeError as error:
            raise OncoDLError(f"The weights in {source} do not fit the {plan.network} that it describes.") from error
        own = {key: one.clone(memory_format=torch.contiguous_format) for key, one in network.state_dict().items()}
        members.append(safetensors.torch.save(own))
    card = ModelCard(
        format_version=1,
        name=foreign.name,
        version=f"imported {date.today()}",
        task="gtv",
        inputs=tuple(one.image for one in plan.channels),
        preprocessing=f"As {plan.origin} does it, with array axes towards {', '.join(plan.axes)}.",
        training_data=foreign.about,
        licence="Its makers'",
        main_limit=f"It is imported from {plan.origin}. On this site's patients it has not been measured.",
        limits=(
            "Its own post-processing is not applied.",
            "Where it was trained on cropped images, it may take the brain or other normal uptake for tumour.",
        ),
        results=(),
        imported=plan,
    )
    return Bundle.save(out, card, {}, members)


def _read(source: Path, choices: Choices) -> Foreign:
    if choices.axes and sorted(choices.axes.translate(str.maketrans("RAI", "LPS"))) != ["L", "P", "S"]:
        raise OncoDLError(f"{choices.axes!r} is not an orientation. Write one such as LPS or RAS.")
    found = [(read_nnunet, path.parent) for path in sorted(source.glob("**/plans.json"))]
    found += [(read_monai_bundle, path.parents[1]) for path in sorted(source.glob("**/configs/metadata.json"))]
    if len(found) != 1:
        raise OncoDLError(
            f"{source} holds {len(found) or 'no'} models. Give one nnU-Net v2 results folder, with plans.json, or one "
            "MONAI bundle, with configs/metadata.json." + "".join(f"\n  {folder}" for _, folder in found[:20])
        )
    read, folder = found[0]
    try:
        return read(folder, choices)
    except (
        LookupError,
        TypeError,
        AttributeError,
        ValidationError,
        ValueError,
        RecursionError,
        ZeroDivisionError,
    ) as error:
        raise OncoDLError(f"The settings in {folder} are incomplete, or not as OncoDL knows them: {error}") from error
