"""What is read from another tool's model, and how its channels and labels are understood."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.import_plan import ImportPlan
from OncoDLLib.models.networks.pretrained import State

_LESION = re.compile(r"gtv|tumou?r|lesion|cancer|metasta|\bnodes?\b|primary", re.IGNORECASE)
_IMAGES = {"CT": r"ct(res)?|hounsfield", "PT": r"pe?t|suv|pet.?suv"}


@dataclass(frozen=True)
class Choices:
    """What the user says, where the model's files do not."""

    channels: Sequence[str] = ()
    labels: Sequence[str] = ()
    axes: str = ""


@dataclass(frozen=True)
class Foreign:
    plan: ImportPlan
    states: Sequence[State]  # of each fold, with the keys of our network
    name: str
    about: str


def images_named(names: Sequence[str], choices: Choices) -> list[Any]:
    images = [
        next(
            (image for image, spellings in _IMAGES.items() if re.fullmatch(spellings, name.strip(), re.IGNORECASE)), ""
        )
        for name in choices.channels or names
    ]
    if len(images) != len(names) or not all(images) or len(set(images)) < len(images):
        raise OncoDLError(
            f"The model calls its {len(names)} channels {', '.join(names)}. Say which image each is, in order, such as "
            "--channels CT,PT. It can take a CT and a PET."
        )
    return images


def lesion_labels(names: Mapping[int, str], choices: Choices) -> dict[int, str]:
    """By output."""
    wanted = {label.casefold() for label in choices.labels}
    found = {
        one: name for one, name in names.items() if (name.casefold() in wanted if wanted else _LESION.search(name))
    }
    if not found or len(found) < len(wanted):
        raise OncoDLError(f"The model's labels are {', '.join(names.values())}. Name each tumour one with --label.")
    return found


def settings_in(path: Path) -> dict[str, Any]:
    import yaml

    try:
        return dict((json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_text("utf-8-sig")))
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise OncoDLError(f"{path} cannot be read: {error}") from error
