"""Starting the desktop app, or saying why it cannot start. Importing this loads no Qt."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError


def why_no_window() -> str:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        return "There is no display."
    if not all(map(importlib.util.find_spec, ("PySide6", "qtpy", "trame_slicer", "slicer"))):
        return 'The desktop app is not installed; in the OncoDL folder, run: pip install ".[desktop]".'
    return ""


def launch(
    path: Path | None = None, *, series: str | None = None, modality: str | None = None, demo: bool = False
) -> None:
    if reason := why_no_window():
        raise OncoDLError(f"{reason} To contour without a window, see: oncodl contour --help")
    from OncoDLLib.hosts.desktop.application import application, starting_notice

    qt_application, notice = application(), starting_notice()
    from OncoDLLib.dicom.archives import remove_abandoned
    from OncoDLLib.hosts.desktop.window import MainWindow

    window = MainWindow()
    window.showMaximized()
    notice.close()
    if demo:
        window.workspace.open_demo()
    elif path:
        window.workspace.open_path(path, series=series, modality=modality)
    remove_abandoned()
    qt_application.exec()
