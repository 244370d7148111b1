"""The site's models on tables."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.record import Record, problems_in
from OncoDLLib.models.bundle import Bundle, ModelCard
from OncoDLLib.workflow.settings import site_bundle

Parameters = TypeVar("Parameters", bound=Record)


@dataclass(frozen=True)
class TableModel(Generic[Parameters]):
    card: ModelCard
    fitted: Parameters

    def __str__(self) -> str:
        return f"Model: {self.card.title} ({self.card.checksum[:12]}). {self.card.main_limit}"


def open_model(task: str, kind: type[Parameters], model: str | Path | Bundle | None = None) -> TableModel[Parameters]:
    bundle = site_bundle(task, model)
    if bundle.card.task != task:
        raise OncoDLError(f"The model {bundle.card.title} is for {bundle.card.task}, not {task}.")
    if bundle.card.recipe:
        raise OncoDLError(f"{bundle.card.title} looks at images. Give them with --images, or choose it in the panel.")
    try:
        return TableModel(bundle.card, _parsed(kind, bundle.parameters()))
    except ValidationError as error:
        raise OncoDLError(f"The parameters of {bundle.card.title} are not valid: {problems_in(error)}.") from error


@lru_cache(maxsize=4)
def _parsed(kind: type[Parameters], contents: bytes) -> Parameters:
    return kind.model_validate_json(contents)
