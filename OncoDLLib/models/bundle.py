"""A model bundle: a folder of safetensors weights or JSON parameters, and the card that describes them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import replace_file
from OncoDLLib.core.record import Record, problems_in
from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.models.import_plan import ImportPlan
from OncoDLLib.models.recipe import Recipe

SHIPPED_BUNDLES = RESOURCES / "Models"
NO_WEIGHTS = "no weights"


class FileCard(Record):
    file: str = Field(pattern=r"^[\w-]+\.(safetensors|json)$")
    sha256: str

    @staticmethod
    def of(stem: str, suffix: str, contents: bytes) -> FileCard:
        sha256 = hashlib.sha256(contents).hexdigest()
        return FileCard(file=f"{stem}-{sha256[:12]}.{suffix}", sha256=sha256)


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
    parameters: FileCard | None = None  # of a model on tables, or the calibration of one on images
    figures: tuple[str, ...] = ()
    recipe: Recipe | None = None
    imported: ImportPlan | None = None
    members: tuple[FileCard, ...] = ()  # the networks of a recipe or an import, which answer together
    trained_on: tuple[str, ...] = ()  # digests of the images, so that they are never counted as a test
    beats_chance: bool | None = None  # on held-out patients; None where too few were tested to say

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n"

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    def with_hippocampi_of(self, volumes_ml: Sequence[float]) -> ModelCard:
        usual_ml = round(0.7 * min(volumes_ml), 1), round(1.3 * max(volumes_ml), 1)
        return self.model_copy(update={"hippocampus_ml": usual_ml})

    @property
    def is_on_tables(self) -> bool:
        return bool(self.parameters and not self.recipe)

    @property
    def packages(self) -> list[str]:
        """Those of the train extra that it needs to run."""
        if self.recipe and self.recipe.method == "radiomics":
            return ["fastrad>=1.0,<1.1", "PyWavelets>=1.6"]
        by_monai = (self.recipe and self.recipe.network in ("densenet", "mae")) or (
            self.imported and self.imported.origin == "MONAI"
        )
        return ["einops>=0.8", "monai>=1.6"] * bool(by_monai)

    @property
    def question(self) -> str:
        """Its task, as a recipe names it."""
        return "hippocampus" if self.task == "brain" else self.task

    def refuse_unless_for(self, task: str) -> None:
        if self.task != task:
            raise OncoDLError(f"The model {self.title} is for {self.question}, not {task}.")

    @property
    def checksum(self) -> str:
        """One SHA-256 for all the weights."""
        sums = sorted(one.sha256 for one in filter(None, [*self.networks.values(), *self.members, self.parameters]))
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

    def member_weights(self) -> list[bytes]:
        return [self._checked(member) for member in self.card.members]

    def parameters(self) -> bytes:
        if self.card.parameters is None:
            raise OncoDLError(f"The model {self.card.title} is not one for tables.")
        return self._checked(self.card.parameters)

    def _checked(self, card: FileCard) -> bytes:
        contents = (self.folder / card.file).read_bytes()
        if hashlib.sha256(contents).hexdigest() != card.sha256:
            raise OncoDLError(f"{self.folder / card.file} does not match its card's checksum. Install the model again.")
        return contents

    def with_card(self, **changes: object) -> Bundle:
        card = self.card.model_copy(update=changes)
        replace_file(self.folder / "card.json", card.to_bytes())
        return Bundle(self.folder, card)

    def copied(self, folder: Path) -> Bundle:
        weights = {name: self.weights(name) for name in self.card.networks}
        parameters = self.parameters() if self.card.parameters else None
        return self.save(
            folder, self.card.model_copy(update={"figures": ()}), weights, self.member_weights(), parameters
        )

    @classmethod
    def save(
        cls,
        folder: Path,
        card: ModelCard,
        weights: Mapping[str, bytes],
        members: Sequence[bytes] = (),
        parameters: bytes | None = None,
    ) -> Bundle:
        """Files are named by their contents and the card comes last, so a crash midway breaks nothing."""

        def written(stem: str, suffix: str, contents: bytes) -> FileCard:
            replace_file(folder / (own := FileCard.of(stem, suffix, contents)).file, contents)
            return own

        networks = {
            name: network.model_copy(update=dict(written(name, "safetensors", weights[name])))
            for name, network in card.networks.items()
        }
        bundle = cls(folder.resolve(), card).with_card(
            networks=networks,
            members=tuple(written("member", "safetensors", one) for one in members),
            parameters=parameters and written("parameters", "json", parameters),
        )
        for name, network in networks.items():
            for path in folder.glob(f"{name}-*.safetensors"):
                if path.name != network.file:
                    path.unlink()
        return bundle
