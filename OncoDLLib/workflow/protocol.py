"""A protocol: which structures to make, and how they are named, coloured and derived."""

from __future__ import annotations

import operator
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.record import Record
from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.core.structure import DEFAULT_COLOUR, Algorithm, Colour, Structure

_PROTOCOLS = RESOURCES / "Protocols"


class Recipe(Record):
    """How a derived structure follows from others."""

    union_of: tuple[str, ...]
    margin_mm: float = 0

    def apply(self, masks: Mapping[str, Mask]) -> Mask:
        union = reduce(operator.or_, (masks[name] for name in self.union_of))
        return expand(union, self.margin_mm) if self.margin_mm else union

    def __str__(self) -> str:
        return " and ".join(self.union_of) + (f", plus {self.margin_mm:g} mm" if self.margin_mm else "")


class ModelUse(Record):
    """Which model drew a structure, and what it warned of."""

    title: str
    checksum: str
    main_limit: str
    device: str
    flags: tuple[str, ...] = ()
    drawn_on: str = ""  # the other image, and its registration, if the model did not see this one


class StructureSpec(Record):
    name: str
    colour: Colour = DEFAULT_COLOUR
    roi_type: str = "ORGAN"
    recipe: Recipe | None = None
    origin: str = ""  # where an imported structure came from
    note: str = ""  # the description that it came with, which may name a model and its limits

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
    structures: tuple[StructureSpec, ...]  # a derived structure comes after its sources

    @classmethod
    def named(cls, name: str) -> Protocol:
        files = {path.stem: path for path in sorted(_PROTOCOLS.glob("*.toml"))}
        if name.lower() not in files:
            raise OncoDLError(f"There is no protocol {name!r}. Choose from: {', '.join(files)}.")
        return cls.model_validate(tomllib.loads(files[name.lower()].read_text("utf-8")))

    @classmethod
    def known_structures(cls) -> list[StructureSpec]:
        return [spec for path in sorted(_PROTOCOLS.glob("*.toml")) for spec in cls.named(path.stem).structures]


@dataclass(frozen=True)
class Proposal:
    """A model's unreviewed answer to a protocol."""

    specs: tuple[StructureSpec, ...]
    masks: dict[str, Mask]
    model: ModelUse

    def drawn_on(self, other_image: str) -> Proposal:
        return replace(self, model=self.model.model_copy(update={"drawn_on": other_image}))

    @property
    def structures(self) -> list[Structure]:
        return [spec.structure(self.masks[spec.name], self.model, edited=False) for spec in self.specs]
