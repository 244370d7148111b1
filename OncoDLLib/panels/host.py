"""What the panels need from the program that shows them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from OncoDLLib.scene.case_scene import CaseScene


class Host(Protocol):
    @property
    def tool_names(self) -> Sequence[str]:
        """Those of keys.TOOL_KEYS that it has."""

    def use_tool(self, name: str) -> None: ...

    @property
    def scene(self) -> Any:
        """The vtkMRMLScene."""

    def choose_folder(self, title: str, start: Path | None) -> Path | None: ...

    def choose_file(self, title: str, name_filter: str) -> Path | None: ...

    def confirm(self, question: str) -> bool: ...

    def prepare_models(self, packages: Sequence[str] = ()) -> bool:
        """Make sure that the worker can import torch and these; False if the user declined."""

    def attach_editor(self, shown: CaseScene | None) -> None:
        """Point the editing tools at these nodes, or at none."""

    def edit_segment(self, name: str | None) -> None:
        """The segment that the tools work on; None when the selection cannot be edited."""
