"""A protocol: which structures to make, and how they are named, coloured and derived."""

from __future__ import annotations

import colorsys
import operator
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import TYPE_CHECKING

from OncoDLLib.contours.margins import with_margin
from OncoDLLib.contours.metrics import touches
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.record import Record
from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.core.structure import DEFAULT_COLOUR, Algorithm, Colour, Structure
from OncoDLLib.models.bundle import ModelCard
from OncoDLLib.tasks.result import Finding, Findings

if TYPE_CHECKING:
    from OncoDLLib.workflow.fusion import Fusion
    from OncoDLLib.workflow.images import Image

_PROTOCOLS = RESOURCES / "Protocols"
_LESION_COLOURS = ((0, 230, 255), (110, 255, 90), (200, 130, 255), (80, 150, 255), (255, 120, 220))  # clear of PET's


class Recipe(Record):
    """How a derived structure follows from others."""

    union_of: tuple[str, ...]
    margin_mm: float = 0
    minus: tuple[str, ...] = ()

    @property
    def sources(self) -> tuple[str, ...]:
        return (*self.union_of, *self.minus)

    def apply(self, masks: Mapping[str, Mask]) -> Mask:
        union = reduce(operator.or_, (masks[name] for name in self.union_of))
        return reduce(operator.sub, (masks[name] for name in self.minus), with_margin(union, self.margin_mm))

    def __str__(self) -> str:
        margin = f", plus {self.margin_mm:g} mm" if self.margin_mm else ""
        return " and ".join(self.union_of) + margin + "".join(f", minus {name}" for name in self.minus)


class ModelUse(Record):
    """Which model drew a structure, and what it warned of."""

    title: str
    checksum: str
    main_limit: str
    device: str
    flags: tuple[str, ...] = ()
    series_uids: tuple[str, ...] = ()  # what it looked at
    drawn_on: str = ""  # the other image, and its registration, if the model did not see this one

    @classmethod
    def of(cls, card: ModelCard, device: str, flags: Iterable[str] = (), structure: str = "") -> ModelUse:
        limit = card.structure_limits.get(structure, card.main_limit)
        return cls(
            title=card.title, checksum=card.checksum, main_limit=limit, device=device, flags=tuple(dict.fromkeys(flags))
        )


class StructureSpec(Record):
    name: str
    colour: Colour = DEFAULT_COLOUR
    roi_type: str = "ORGAN"
    recipe: Recipe | None = None
    window: str = ""  # the CT window that shows it best
    no_tumour_in: str = ""  # a structure that no GTV may touch, if this one is to be accepted
    origin: str = ""  # where an imported structure came from
    note: str = ""  # the description that it came with, which may name a model and its limits

    @classmethod
    def named(cls, name: str, number: int) -> StructureSpec:
        """For a new structure: a target volume is known by its name, and the colours go round the hues."""
        roi_type = next((kind for kind in ("GTV", "CTV", "PTV") if name.upper().startswith(kind)), "ORGAN")
        red, green, blue = (round(255 * one) for one in colorsys.hsv_to_rgb(number * 0.382 % 1, 0.65, 1))
        return cls(name=name, colour=(255, 40, 120) if roi_type == "GTV" else (red, green, blue), roi_type=roi_type)

    @classmethod
    def lesion(cls, number: int) -> StructureSpec:
        colour = _LESION_COLOURS[(number - 1) % len(_LESION_COLOURS)]
        return cls(name=f"Lesion_{number}", colour=colour, roi_type="GTV", window="Soft tissue")

    @property
    def is_unmarked(self) -> bool:
        """A lesion that nobody has called primary, node or normal."""
        return self.roi_type == "GTV" and self.name.startswith("Lesion_")

    def renaming(self, old: str, new: str) -> StructureSpec:
        """With one structure's name changed, wherever it occurs."""

        def renamed(*names: str) -> tuple[str, ...]:
            return tuple(new if name == old else name for name in names)

        recipe = self.recipe and self.recipe.model_copy(
            update={"union_of": renamed(*self.recipe.union_of), "minus": renamed(*self.recipe.minus)}
        )
        name, zone = renamed(self.name, self.no_tumour_in)
        roi_type = self.named(name, 0).roi_type if self.roi_type == "ORGAN" and name != self.name else self.roi_type
        return self.model_copy(update={"name": name, "no_tumour_in": zone, "recipe": recipe, "roi_type": roi_type})

    @property
    def sources(self) -> tuple[str, ...]:
        return self.recipe.sources if self.recipe else ()

    @property
    def is_tumour(self) -> bool:
        return self.roi_type == "GTV" or self.name.upper().startswith("GTV")

    def structure(self, mask: Mask, model: ModelUse | None, *, edited: bool) -> Structure:
        sentences = [f"Derived from {self.recipe}."] if self.recipe else []
        sentences += (
            [f"Imported from {self.origin}{', then edited' * edited}. {self.note}".strip()] if self.origin else []
        )
        if model is None:
            return Structure(self.name, mask, self.colour, self.roi_type, "MANUAL", " ".join(sentences))
        sentences += [f"Model: {model.title} ({model.checksum[:12]}){', then edited' * edited}.", model.main_limit]
        sentences += [f"Drawn on {model.drawn_on}."] if model.drawn_on else []
        sentences += [f"Flagged when proposed: {flag}" for flag in model.flags]
        algorithm: Algorithm = "SEMIAUTOMATIC" if edited else "AUTOMATIC"
        return Structure(self.name, mask, self.colour, self.roi_type, algorithm, " ".join(sentences))


class Protocol(Record):
    title: str
    task: str
    model: str
    overlay: str = "MR"  # the modality that the model looks at, where it is laid over the planning image
    includes: str = ""  # another protocol, whose structures come first
    structures: tuple[StructureSpec, ...]  # a derived structure comes after its sources

    @classmethod
    @cache  # panels ask at every refresh
    def named(cls, name: str) -> Protocol:
        if name.lower() not in cls.names():
            raise OncoDLError(f"There is no protocol {name!r}. Choose from: {', '.join(cls.names())}.")
        own = cls.model_validate(tomllib.loads((_PROTOCOLS / f"{name.lower()}.toml").read_text("utf-8")))
        included = cls.named(own.includes).structures if own.includes else ()
        return own.model_copy(update={"structures": included + own.structures})

    def proposal(self, found: Findings, grid: Grid, card: ModelCard, device: str) -> Proposal:
        offered = {name: one for name, one in found.items() if name not in card.draw_by_hand}
        masks: dict[str, Mask] = {}
        models: dict[str, ModelUse] = {}
        for spec in self.structures:
            own = offered.get(spec.name) or Finding.certain(Mask.empty(grid))
            masks[spec.name] = spec.recipe.apply(masks) if spec.recipe else own.mask
            inherited = (flag for source in spec.sources if source in models for flag in models[source].flags)
            if not masks[spec.name].is_empty:
                models[spec.name] = ModelUse.of(card, device, [*own.flags, *inherited], spec.name)
        return Proposal(self.structures, masks, models, {name: one.doubt for name, one in offered.items()})

    @staticmethod
    def names() -> list[str]:
        return sorted(path.stem for path in _PROTOCOLS.glob("*.toml"))

    @classmethod
    def known_structures(cls) -> list[StructureSpec]:
        return [spec for name in cls.names() for spec in cls.named(name).structures]


def tumour_conflict(spec: StructureSpec, specs: Iterable[StructureSpec], masks: Mapping[str, Mask]) -> str:
    """Why a tumour among the specs forbids accepting this structure, if one does."""
    if spec.no_tumour_in not in masks:
        return ""
    touching = [one.name for one in specs if one.is_tumour and touches(masks[one.name], masks[spec.no_tumour_in])]
    harm = f"so {spec.name} would leave tumour out, or on its edge"
    return f"{' and '.join(touching)} touches {spec.no_tumour_in}, {harm}." if touching else ""


@dataclass(frozen=True)
class Proposal:
    """A model's unreviewed answer to a protocol."""

    specs: tuple[StructureSpec, ...]
    masks: dict[str, Mask]  # empty for a structure that is to be drawn by hand
    models: dict[str, ModelUse]  # for each of the others, with its own limit and flags
    doubts: dict[str, Mask] = field(default_factory=dict)  # where the model was unsure

    @property
    def model(self) -> ModelUse:
        """With the first structure's limit, and the flags of them all."""
        flags = dict.fromkeys(flag for model in self.models.values() for flag in model.flags)
        return next(iter(self.models.values())).model_copy(update={"flags": tuple(flags)})

    def __add__(self, other: Proposal) -> Proposal:
        return Proposal(
            self.specs + other.specs, self.masks | other.masks, self.models | other.models, self.doubts | other.doubts
        )

    def made_from(self, image: Image, fusion: Fusion | None) -> Proposal:
        seen = (image, fusion.overlay) if fusion else (image,)
        update = {
            "series_uids": tuple(one.source.series.uid for one in seen if one.source.series),
            "drawn_on": str(fusion or ""),
        }
        return replace(self, models={name: model.model_copy(update=update) for name, model in self.models.items()})

    @property
    def structures(self) -> list[Structure]:
        """Those that the model drew."""
        return [one for one in self.structures_to_edit if not one.mask.is_empty]

    @property
    def structures_to_edit(self) -> list[Structure]:
        return [spec.structure(self.masks[spec.name], self.models.get(spec.name), edited=False) for spec in self.specs]

    @property
    def warnings(self) -> list[str]:
        by_hand = ", ".join(spec.name for spec in self.specs if self.masks[spec.name].is_empty)
        return [*self.model.flags, *[f"Left empty, to draw by hand: {by_hand}."] * bool(by_hand)]
