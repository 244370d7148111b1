"""Structures made from synthetic perfusion say so in their names, and are exported only where a site allows."""

from collections.abc import Iterable

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.workflow.settings import SETTINGS_NAME, Settings

MARK = "Synthetic_F"


def is_synthetic(name: str) -> bool:
    return MARK.casefold() in name.casefold()


def refuse_unlabelled(name: str, made_from: str) -> None:
    if is_synthetic(made_from) and not is_synthetic(name):
        raise OncoDLError(f"{made_from} comes from synthetic perfusion, so {name} must have {MARK} in its name too.")


def refuse_unless_allowed(names: Iterable[str]) -> None:
    if (synthetic := list(filter(is_synthetic, names))) and not Settings.of_this_site().export_synthetic:
        raise OncoDLError(
            f"{', '.join(synthetic)} comes from synthetic perfusion, which this site does not export to a planning "
            f"system. Leave it out, or have export_synthetic = true set in {SETTINGS_NAME}."
        )
