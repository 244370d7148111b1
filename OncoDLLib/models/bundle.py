"""A model bundle: a folder of safetensors weights or JSON parameters, and the card that describes them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import replace_file
from OncoDLLib.core.record import Record, problems_in
from OncoDLLib.core.resources import RESOURCES

SHIPPED_BUNDLES = RESOURCES / "Models"
NO_WEIGHTS = "no weights"


class FileCard(Record):
    file: str = Field(pattern=r"^[\w-]+\.(safetensors|json)$")
    sha256: str


class NetworkCard(FileCard):
    purpose: str
    voxel_mm: float = Field(gt=0)
    patch: tuple[int, int, int]
    widths: tuple[int, ...]
    classes: tuple[str, ...]


class Measurement(Record):
    data: str
    result: str


class ModelCard(Record):
    format_version: Literal[1]
    name: str
    version: str
    task: str
    inputs: tuple[str, ...]
    preprocessing: str
    training_data: str
    licence: str
    main_limit: str
    structure_limits: dict[str, str] = Field(default_factory=dict)  # in place of main_limit, by structure
    draw_by_hand: tuple[str, ...] = ()  # structures that it draws too poorly to offer
    hippocampus_ml: tuple[float, float] = (2.0, 6.0)  # the usual size in the style that it draws
    limits: tuple[str, ...]
    results: tuple[Measurement, ...]
    networks: dict[Annotated[str, Field(pattern=r"^\w+$")], NetworkCard] = Field(default_factory=dict)
    parameters: FileCard | None = None  # of a model on tables
    figures: tuple[str, ...] = ()

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n"

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def checksum(self) -> str:
        """One SHA-256 for all the weights."""
        sums = sorted(one.sha256 for one in filter(None, [*self.networks.values(), self.parameters]))
        return hashlib.sha256("".join(sums).encode()).hexdigest() if sums else NO_WEIGHTS


@dataclass(frozen=True)
class Bundle:
    folder: Path
    card: ModelCard

    @classmethod
    def open(cls, name_or_folder: str | Path) -> Bundle:
        """A shipped bundle by its name, or any bundle by its folder."""
        shipped = {folder.name: folder for folder in SHIPPED_BUNDLES.iterdir()}
        folder = shipped.get(str(name_or_folder), Path(name_or_folder))
        if not (folder / "card.json").is_file():
            raise OncoDLError(
                f"{name_or_folder} is not a model bundle. Give a bundle's folder, or: {', '.join(shipped)}."
            )
        try:
            return cls(folder, ModelCard.model_validate_json((folder / "card.json").read_text("utf-8-sig", "replace")))
        except ValidationError as error:
            raise OncoDLError(f"The card of the model in {folder} is not valid: {problems_in(error)}.") from error

    def weights(self, network: str) -> bytes:
        return self._checked(self.card.networks[network])

    def parameters(self) -> bytes:
        if self.card.parameters is None:
            raise OncoDLError(f"The model {self.card.title} is not one for tables.")
        return self._checked(self.card.parameters)

    def _checked(self, card: FileCard) -> bytes:
        contents = (self.folder / card.file).read_bytes()
        if hashlib.sha256(contents).hexdigest() != card.sha256:
            raise OncoDLError(f"{self.folder / card.file} does not match its card's checksum. Install the model again.")
        return contents

    @classmethod
    def save(cls, folder: Path, card: ModelCard, weights: Mapping[str, bytes]) -> None:
        """Files are named by their contents and the card comes last, so a crash midway breaks nothing."""
        networks = {}
        for name, network in card.networks.items():
            contents = weights[name]
            sha256 = hashlib.sha256(contents).hexdigest()
            networks[name] = network.model_copy(update={"file": f"{name}-{sha256[:12]}.safetensors", "sha256": sha256})
            replace_file(folder / networks[name].file, contents)
        card = card.model_copy(update={"networks": networks})
        replace_file(folder / "card.json", card.to_bytes())
        for name, network in networks.items():
            for path in folder.glob(f"{name}-*.safetensors"):
                if path.name != network.file:
                    path.unlink()
