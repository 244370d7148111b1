"""Measuring a length with two clicks in the views."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from OncoDLLib.panels.binding import qt
from OncoDLLib.scene.clicks import Clicks

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace


class Ruler:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._line: Clicks | None = None
        self._ends_mm: list[np.ndarray] = []
        self._on_length: Callable[[float], None] | None = None
        self._timer = qt.QTimer()  # the length is used once the view has finished with the click
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._finish)

    @property
    def is_measuring(self) -> bool:
        return bool(self._line and self._line.is_placing)

    def measure(self, on_length: Callable[[float], None]) -> None:
        """on_length gets millimetres."""
        with self._workspace.action():
            self.close()
            self._workspace.host.use_tool("Navigate")
            self._line = Clicks(self._workspace.host.scene, (255, 225, 0), self._on_click, as_line=True)
            self._on_length = on_length
            self._line.start()

    def close(self) -> None:
        self._timer.stop()
        if self._line:
            self._line.close()
        self._line, self._ends_mm = None, []

    def _on_click(self, point_mm: np.ndarray) -> None:
        self._ends_mm.append(point_mm)
        if len(self._ends_mm) == 2:
            self._timer.start(0)

    def _finish(self) -> None:
        if self._line and self._on_length:
            self._line.stop()
            with self._workspace.action():
                self._on_length(float(np.linalg.norm(self._ends_mm[1] - self._ends_mm[0])))
