"""A choice among the models that this site has added. It is hidden while there is none."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from OncoDLLib.models.bundle import Bundle
from OncoDLLib.panels import widgets
from OncoDLLib.panels.workspace import Workspace


class ModelChoice:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self.widget = widgets.choice(parent, self._remember)
        self.widget.setToolTip("The model")
        self._options: dict[str, Bundle | None] = {}

    def offer(self, bundles: Mapping[str, Bundle], usual: str = "") -> None:
        """usual names the model that is used unless another is chosen, if there is one."""
        options: dict[str, Bundle | None] = ({usual: None} if usual else {}) | dict(bundles)
        if list(options) != list(self._options):
            widgets.set_choices(self.widget, list(options))
        widgets.set_chosen(self.widget, self._workspace.chosen_models.get(tuple(options), 0))
        self._options = options
        self.widget.setVisible(bool(bundles))

    @property
    def bundle(self) -> Bundle | None:
        return self._options.get(self.widget.property("currentText"))

    @property
    def folder(self) -> Path | None:
        return self.bundle.folder if self.bundle else None

    def _remember(self) -> None:
        """So that each page with these options shows the same one."""
        self._workspace.chosen_models[tuple(self._options)] = self.widget.property("currentIndex")
        self._workspace.notify()
