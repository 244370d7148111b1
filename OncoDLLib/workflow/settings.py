"""A site's settings: settings.toml in the data folder."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path

from pydantic import Field, ValidationError, field_validator

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.record import Record, problems_in
from OncoDLLib.dicom.peers import AeTitle, Destination, ListenSettings
from OncoDLLib.models.bundle import SHIPPED_BUNDLES, Bundle
from OncoDLLib.workflow import site_models

SETTINGS_NAME = "settings.toml"
_REPLACEABLE = ("head", "gtv", "hpv", "pfs", "renal")


class Settings(Record):
    ae_title: AeTitle = "ONCODL"
    keyholes: bool = False
    export_synthetic: bool = False
    destinations: dict[str, Destination] = Field(default_factory=dict)
    hpv_prevalence: float | None = Field(None, gt=0, lt=1)  # among oropharyngeal cancers here
    # A bundle's folder, in place of the shipped one of that name.
    models: dict[str, str] = Field(default_factory=dict)
    listen: ListenSettings = ListenSettings()

    @field_validator("models")
    @classmethod
    def _only_shipped_names(cls, models: dict[str, str]) -> dict[str, str]:
        if unknown := [name for name in models if name.lower() not in _REPLACEABLE]:
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(_REPLACEABLE)}")
        return {name.lower(): folder for name, folder in models.items()}

    @classmethod
    def of_this_site(cls) -> Settings:
        path = data_folder() / SETTINGS_NAME
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {})
        except ValidationError as error:
            raise OncoDLError(f"{path} is not valid: {problems_in(error)}.") from error
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            raise OncoDLError(f"{path} is not TOML in UTF-8: {error}.") from error

    def destination(self, name: str) -> Destination:
        """A named destination, or one written as AE_TITLE@host:port."""
        if named := [one for key, one in self.destinations.items() if key.casefold() == name.casefold()]:
            return self.destinations.get(name, named[0])
        if written := re.fullmatch(r"(?P<ae_title>.+)@(?P<host>.+):(?P<port>\d+)", name):
            try:
                return Destination.model_validate(written.groupdict())
            except ValidationError as error:
                raise OncoDLError(f"{name} is not a destination: {problems_in(error)}.") from error
        known = ", ".join(self.destinations) or "none yet"
        raise OncoDLError(
            f"There is no destination {name!r}. Give AE_TITLE@host:port, "
            f"or a name from {data_folder() / SETTINGS_NAME} ({known})."
        )


def named_bundle(name_or_folder: str | Path) -> Bundle:
    """A bundle's folder, one that the site has added, or the one in use by that name."""
    name = str(name_or_folder)
    if (own := Settings.of_this_site().models.get(name)) is not None:
        return Bundle.open(data_folder() / own)
    return (not Path(name, "card.json").is_file() and site_models.kept().get(name)) or Bundle.open(name_or_folder)


def site_bundle(name: str, chosen: str | Path | Bundle | None = None) -> Bundle:
    """The one chosen, else the site's own in place of that name, else the shipped one, if it may be used.

    A Bundle is taken as it is, which is how one is evaluated.
    """
    if isinstance(chosen, Bundle):
        return chosen
    if not chosen and not (SHIPPED_BUNDLES / name).exists():
        raise OncoDLError(f"No {name} model comes with OncoDL. Train one (see oncodl train --list), and choose it.")
    bundle = Bundle.open(name) if str(chosen) == name and name in _REPLACEABLE else named_bundle(chosen or name)
    if bundle.card.beats_chance is False:
        raise OncoDLError(f"{bundle.card.title} was no better than chance on held-out patients, so it is not used.")
    return bundle
