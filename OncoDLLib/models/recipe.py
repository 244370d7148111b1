"""A recipe: one method's inputs, network and training settings. It needs no torch."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.record import Record, problems_in
from OncoDLLib.core.resources import RESOURCES

RECIPES = RESOURCES / "Recipes"
OUTCOME_TASKS = ("hpv", "pfs", "renal")
STRUCTURES_DRAWN = {
    "hippocampus": ("Hippocampus_L", "Hippocampus_R"),
    "gtv": ("GTVp",),
    "kidneys": ("Kidney_L", "Kidney_R"),
}
_STRUCTURES_AT = {"tumour": ("GTVp",), "kidneys": STRUCTURES_DRAWN["kidneys"]}

Share = Annotated[float, Field(ge=0, lt=1)]
Size = Annotated[int, Field(ge=1, le=1024)]
Delineation = Literal["experienced", "non-experienced", "planning", "largest slice", "4 mm sphere", "best-fit sphere"]


class Channel(Record):
    image: Literal["CT", "PT", "MR", "inhale", "exhale", "distance"]
    window: tuple[float, float] | None = None  # without one, z-scores
    onto: tuple[float, float] = (0, 1)


class Recipe(Record):
    """Triples run superior, posterior and left. Cards leave out these defaults, so they can never change."""

    name: str = Field(pattern=r"^[\w-]+$")
    title: str
    source: str = ""
    limit: str = ""
    task: Literal["hippocampus", "gtv", "kidneys", "perfusion", "hpv", "pfs", "renal"]
    method: Literal["network", "radiomics", "fine-tune"] = "network"

    centre: Literal["hippocampi", "throat", "tumour", "lungs", "kidneys", "body", "image"] = "image"
    channels: tuple[Channel, ...] = ()
    voxel_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)
    field: tuple[Size, Size, Size] = (1, 1, 1)  # voxels; on the body, it takes every level of the scan
    slices: NonNegativeInt = 0  # of the field that the network takes at a time; 0 for all
    clinical: tuple[str, ...] = ()
    least_importance: Share = 0  # in a random forest, for a clinical value to be kept

    network: Literal[
        "linear", "resnet", "gated resnet", "unet", "2d unet", "dilated unet", "strided unet", "c3d", "cnn", "vgg",
        "siamese", "densenet", "mae",
    ] = "linear"  # fmt: skip
    widths: tuple[Size, ...] = ()
    blocks: tuple[Size, ...] = ()
    dense: tuple[Size, ...] = ()
    dropout: tuple[Share, ...] = Field((0,), min_length=1)  # after each dense layer; the last goes on for the rest
    clinical_after: NonNegativeInt = 0  # dense layers
    frozen_blocks: NonNegativeInt = 0
    interval_years: tuple[PositiveFloat, ...] = ()
    ensemble: Literal["average", "consensus"] = "average"

    loss: str = "no-background-dice"
    late_loss: str = ""  # takes over from it as training goes on
    false_positive_weight: Share = 0.3  # Tversky's alpha, and specificity's share
    asymmetry: float = Field(1, ge=1)
    batch_size: Size = 2
    epochs: PositiveInt = 1
    steps: NonNegativeInt = 0  # in an epoch; 0 for one pass
    learning_rate: PositiveFloat = 1e-4
    plateau_epochs: NonNegativeInt = 0
    plateau_factor: Share = 0.5
    halve_at_epochs: tuple[PositiveInt, ...] = ()
    patience_epochs: NonNegativeInt = 0
    pretrain_epochs: NonNegativeInt = 0
    pretrain_rate: PositiveFloat = 1e-3
    masked_share: Share = 0.85
    folds: PositiveInt = 1
    test_share: float = Field(0.2, gt=0, lt=1)

    shift_mm: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0, 0, 0)
    turn_degrees: tuple[float, float, float] = (0, 0, 0)  # about each axis
    stretch: Share = 0
    flips: tuple[Literal["left-right", "front-back"], ...] = ()
    quarter_turns: bool = False
    noise: NonNegativeFloat = 0
    offset: NonNegativeFloat = 0
    warp_mm: NonNegativeFloat = 0

    delineation: Delineation = "largest slice"
    bin_width: PositiveFloat = 5
    sigmas_mm: tuple[PositiveFloat, ...] = ()
    least_icc: Share = 0.75
    most_correlation: Share = 0.9
    trials: PositiveInt = 1000

    @classmethod
    def named(cls, name_or_file: str | Path, changes: Iterable[str] = ()) -> Recipe:
        """Each change is NAME=VALUE, with the value as in TOML, or as a word or a list without brackets."""
        settings = _settings_of(name_or_file)
        for change in changes:
            name, equals, text = change.partition("=")
            if not equals or (name := name.strip().lower().replace("-", "_")) not in cls.model_fields:
                raise OncoDLError(f"There is no setting {name!r}. Write NAME=VALUE, such as epochs=50.")
            settings[name] = _value(text.strip(), is_list=isinstance(cls.model_fields[name].default, tuple))
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise OncoDLError(f"The recipe {name_or_file} is not valid: {problems_in(error)}.") from error

    @staticmethod
    def names() -> list[str]:
        return sorted(path.stem for path in RECIPES.glob("*.toml"))

    @property
    def images(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.image for one in self.channels if one.image != "distance"))

    @property
    def centred_on(self) -> tuple[str, ...]:
        """The structures that must be contoured before it can look."""
        return _STRUCTURES_AT.get(self.centre, ()) if self.channels else ()

    def changed(self, **changes: object) -> Recipe:
        return self.model_validate(self.model_dump() | changes)


def _settings_of(name_or_file: str | Path, *, is_base: bool = False) -> dict[str, Any]:
    name = str(name_or_file).lower()
    path = RECIPES / f"{name}.toml" if name in Recipe.names() else Path(name_or_file)
    if not path.is_file() or (is_base and path.parent != RECIPES):
        raise OncoDLError(f"There is no recipe {name_or_file}. To see them, run: oncodl train --list")
    try:
        own = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise OncoDLError(f"{path} is not TOML in UTF-8: {error}.") from error
    base = _settings_of(str(own.pop("based_on")), is_base=True) if "based_on" in own else {}
    return base | {"name": "-".join(path.stem.replace(".", " ").split())} | own


def _value(text: str, *, is_list: bool) -> object:
    if is_list and not text.startswith("["):
        return [_value(part.strip(), is_list=False) for part in text.split(",") if part.strip()]
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
