"""The models that this site has trained or imported, and that the panels offer."""

import shutil
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder, safe_name
from OncoDLLib.models.bundle import SHIPPED_BUNDLES, Bundle
from OncoDLLib.workflow.protocol import Protocol


def kept() -> dict[str, Bundle]:
    """By name. One whose card is damaged is left out."""
    found = {}
    for path in sorted((data_folder() / "models").glob("*/card.json")):
        with suppress(OncoDLError, OSError):
            found[path.parent.name] = _opened(path.parent, path.stat().st_mtime_ns)
    return found


def offered(*tasks: str) -> dict[str, Bundle]:
    return {name: one for name, one in kept().items() if one.card.question in tasks and is_fit_to_offer(one)}


def offered_for(protocol: Protocol) -> dict[str, Bundle]:
    """The whole brain takes a head model, which has the other networks too."""
    if protocol.task == "whole-brain":
        return {name: one for name, one in offered("hippocampus").items() if one.card.networks}
    return offered(protocol.task)


def is_fit_to_offer(bundle: Bundle) -> bool:
    """An imported model was tested by its makers, so it is offered until it fails here."""
    card = bundle.card
    return not card.is_on_tables and (card.imported is not None if card.beats_chance is None else card.beats_chance)


def offer(bundle: Bundle) -> str:
    """Keep a copy for the panels if it is fit, or bring the copy's card up to date. Returns what to tell the user."""
    names = [name for name, one in kept().items() if one.card.checksum == bundle.card.checksum]
    if not names and is_fit_to_offer(bundle):
        name = safe_name(bundle.folder.name)
        is_taken = any((folder / name).exists() for folder in (data_folder() / "models", SHIPPED_BUNDLES))
        names = [f"{name}-{bundle.card.checksum[:6]}" if is_taken else name]
    for name in names:
        bundle.copied(data_folder() / "models" / name)
    if is_fit_to_offer(bundle):
        return f"The panels offer it as {names[0]}."
    if bundle.card.is_on_tables and bundle.card.beats_chance is not False:
        return "To use it in the panels, name it under [models] in the site's settings."
    if bundle.card.beats_chance is None:
        return "The panels do not offer it until oncodl evaluate has tested more patients. --model takes its folder."
    return "The panels do not offer it, since it is no better than chance."


def withdraw(name: str) -> None:
    if name not in (own := kept()):
        raise OncoDLError(f"This site has added no model {name!r}. It has: {', '.join(own) or 'none'}.")
    (own[name].folder / "card.json").unlink()
    shutil.rmtree(own[name].folder)


@lru_cache(maxsize=64)
def _opened(folder: Path, version: int) -> Bundle:
    return Bundle.open(folder)
