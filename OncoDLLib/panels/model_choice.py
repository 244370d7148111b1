"""A choice among the models that this site has added. It is hidden while there is none."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from OncoDLLib.models.bundle import Bundle
from OncoDLLib.panels import widgets


class ModelChoice:
    def __init__(self, parent: Any, on_change: Callable[[], None] | None = None) -> None:
        self.widget = widgets.choice(parent, on_change)
        self.widget.setToolTip("The model")
        self._options: dict[str, Bundle | None] = {}

    def offer(self, bundles: Mapping[str, Bundle], usual: str = "") -> None:
        """usual names the model that is used unless another is chosen, if there is one."""
        options: dict[str, Bundle | None] = ({usual: None} if usual else {}) | dict(bundles)
        if list(options) != list(self._options):
            chosen = self.widget.property("currentText")
            widgets.set_choices(self.widget, list(options))
            widgets.set_chosen(self.widget, list(options).index(chosen) if chosen in options else 0)
        self._options = options
        self.widget.setVisible(bool(bundles))

    @property
    def bundle(self) -> Bundle | None:
        return self._options.get(self.widget.property("currentText"))

    @property
    def folder(self) -> Path | None:
        return self.bundle.folder if self.bundle else None
