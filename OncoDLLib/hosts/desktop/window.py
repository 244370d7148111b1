"""The main window, which is the panels' host."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QFileDialog,
    QGridLayout,
    QLabel,
    QMainWindow,
    QMessageBox,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from trame_slicer.core import SlicerApp

from OncoDLLib import __version__
from OncoDLLib.hosts.desktop.tools import ToolBar
from OncoDLLib.hosts.desktop.views import ViewGrid
from OncoDLLib.panels.banner import PatientBanner
from OncoDLLib.panels.keys import TOOL_KEYS, Keys
from OncoDLLib.panels.main_panel import MainPanel
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.scene.case_scene import CaseScene
from OncoDLLib.workflow.worker import Worker

_SIDEBAR_CHARACTERS = 63


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle(f"OncoDL {__version__}")
        self.setAcceptDrops(True)
        self.resize(1366, 768)
        self.slicer_app = SlicerApp()
        self.workspace = Workspace(self, Worker())
        self.hint, self.readout = (QLabel(self, textFormat=Qt.TextFormat.PlainText) for _ in range(2))
        self.statusBar().addWidget(self.hint, 1)
        self.statusBar().addPermanentWidget(self.readout)
        self.views = ViewGrid(self.slicer_app, self._read_out)
        self.tools = ToolBar(
            self.slicer_app.segmentation_editor, self.workspace, self.hint.setText, self.views.toggle_enlarged
        )
        self.banner = PatientBanner(self.workspace, self)

        self.setCentralWidget(QWidget(self))
        layout = QGridLayout(self.centralWidget())
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.banner.widget, 0, 0, 1, 2)
        layout.addWidget(self._sidebar(), 1, 0, 2, 1)
        layout.addWidget(self.tools, 1, 1)
        layout.addWidget(self.views, 2, 1)
        layout.setRowStretch(2, 1)
        self.keys = Keys(self.workspace, self)
        QTimer.singleShot(0, self.workspace.worker.start)

    def _sidebar(self) -> Any:
        sidebar = QWidget(self)
        sidebar.setFixedWidth(_SIDEBAR_CHARACTERS * self.fontMetrics().averageCharWidth())
        self.panel = MainPanel(self.workspace, sidebar)
        scroller = QScrollArea(sidebar, widgetResizable=True)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(self.panel.widget)
        for choice in (*sidebar.findChildren(QComboBox), *sidebar.findChildren(QAbstractSpinBox)):
            choice.installEventFilter(self)
        bar = scroller.verticalScrollBar()
        self._scroll_bar, self._stage = bar, self._stage_of_work()
        bar.rangeChanged.connect(lambda: self._follow_the_work(has_grown=True))
        self.workspace.listeners.append(self._follow_the_work)
        layout = QVBoxLayout(sidebar)
        layout.addWidget(self.panel.status.widget)
        layout.addWidget(scroller, 1)
        return sidebar

    def _stage_of_work(self) -> tuple[object, ...]:
        review, page = self.workspace.review, self.workspace.page
        is_decided = bool(page == "Review" and review and not review.names_in("proposed", "edited"))
        return review and review.image.fingerprint, page, is_decided

    def _follow_the_work(self, *, has_grown: bool = False) -> None:
        """Scroll down to signing and export once all is decided, and to the top of any other page."""
        stage, before = self._stage_of_work(), self._stage
        self._stage = stage
        if stage != before or (has_grown and stage[-1]):
            self._scroll_bar.setValue(self._scroll_bar.maximum() if stage[-1] else 0)

    @property
    def scene(self) -> Any:
        return self.slicer_app.scene

    @property
    def tool_names(self) -> list[str]:
        return list(TOOL_KEYS)

    def use_tool(self, name: str) -> None:
        self.tools.named[name].trigger()

    def choose_folder(self, title: str, start: Path | None) -> Path | None:
        chosen = QFileDialog.getExistingDirectory(self, title, str(start or ""))
        return Path(chosen) if chosen else None

    def choose_file(self, title: str, name_filter: str) -> Path | None:
        chosen, _ = QFileDialog.getOpenFileName(self, title, "", name_filter)
        return Path(chosen) if chosen else None

    def confirm(self, question: str) -> bool:
        buttons = QMessageBox.StandardButton
        return QMessageBox.question(self, "OncoDL", question, buttons.Yes | buttons.No, buttons.No) == buttons.Yes

    def prepare_models(self, packages: Sequence[str] = ()) -> bool:
        return True  # torch is installed with the app, and the worker names any other package that it lacks

    def attach_editor(self, shown: CaseScene | None) -> None:
        review = self.workspace.review
        self.tools.attach(shown)
        self.views.show_case(shown, review.image.volume if shown and review else None)

    def edit_segment(self, name: str | None) -> None:
        self.tools.edit_segment(name)
        review, selected = self.workspace.review, self.workspace.selected
        if name is None and review and selected:
            self.hint.setText(f"{selected} follows {review.records[selected].spec.recipe}. Edit those to change it.")

    def _read_out(self, point_mm: np.ndarray | None) -> None:
        review, shown, fusion = self.workspace.review, self.workspace.shown, self.workspace.fusing.fusion
        if point_mm is None or not (review and shown):
            self.readout.clear()
            return
        index = shown.view.native_index(point_mm)
        value = f"{review.image.volume.voxels[index]:.5g} {review.image.unit}" if index else ""
        position = f"LPS {', '.join(f'{mm:.1f}' for mm in point_mm)} mm"
        self.readout.setText("    ".join(filter(None, [value, fusion.readout(point_mm) if fusion else "", position])))

    def eventFilter(self, watched: Any, event: Any) -> bool:
        """Scrolling the sidebar must not change the series, or the destination, that passes under the mouse."""
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
        return bool(event.type() == QEvent.Type.Wheel)

    def dragEnterEvent(self, event: Any) -> None:
        urls = event.mimeData().urls()
        if len(urls) == 1 and urls[0].isLocalFile():
            event.acceptProposedAction()

    def dropEvent(self, event: Any) -> None:
        self.workspace.open_path(Path(event.mimeData().urls()[0].toLocalFile()))

    def closeEvent(self, event: Any) -> None:
        self.workspace.shut_down()
        self.views.finalize()
        event.accept()
