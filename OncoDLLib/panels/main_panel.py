"""The panels, on pages in the order of the work."""

from itertools import chain
from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.compare_panel import ComparePanel
from OncoDLLib.panels.contour_panel import ContourPanel
from OncoDLLib.panels.dose_panel import DosePanel
from OncoDLLib.panels.edit_panel import EditPanel
from OncoDLLib.panels.export_panel import ExportPanel
from OncoDLLib.panels.fusion_panel import FusionPanel
from OncoDLLib.panels.import_panel import ImportPanel
from OncoDLLib.panels.lung_panel import LungPanel
from OncoDLLib.panels.predict_panel import PredictPanel
from OncoDLLib.panels.series_panel import SeriesPanel
from OncoDLLib.panels.sign_panel import SignPanel
from OncoDLLib.panels.status_panel import StatusPanel
from OncoDLLib.panels.structures_panel import StructuresPanel
from OncoDLLib.panels.suv_panel import SuvPanel
from OncoDLLib.panels.tumour_panel import TumourPanel
from OncoDLLib.panels.worklist_panel import WorklistPanel
from OncoDLLib.panels.workspace import Workspace


class MainPanel:
    """The host places status.widget where it stays in sight, and widget, which may scroll, below it."""

    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self.widget = qt.QWidget(parent)
        self.status = StatusPanel(workspace, parent)
        self.series = SeriesPanel(workspace, self.widget)
        self.contour = ContourPanel(workspace, self.widget)
        self.worklist = WorklistPanel(workspace, self.widget)
        self.structures = StructuresPanel(workspace, self.widget)
        self.edit = EditPanel(workspace, self.widget)
        self.export = ExportPanel(workspace, self.widget)
        self.compare = ComparePanel(workspace, self.widget)
        self.dose = DosePanel(workspace, self.widget)
        self.tumour = TumourPanel(workspace, self.widget)
        self.lungs = LungPanel(workspace, self.widget)
        self.predict = PredictPanel(workspace, self.widget)
        self.fusion = FusionPanel(workspace, self.series.widget)
        self.suv = SuvPanel(workspace, self.series.widget)
        self.imports = ImportPanel(workspace, self.contour.widget)
        self.sign = SignPanel(workspace, self.export.widget)
        for step, part in ((self.series, self.fusion), (self.series, self.suv), (self.contour, self.imports)):
            step.widget.layout().addWidget(part.widget)
        self.export.widget.layout().insertWidget(0, self.sign.widget)
        on_pages: dict[str, list[Any]] = {
            "Patient": [self.series, self.contour, self.worklist],
            "Tumour": [self.tumour],
            "Lungs": [self.lungs],
            "Review": [self.structures, self.edit, self.export],
            "Compare": [self.compare],
            "Dose": [self.dose],
            "Predict": [self.predict],
        }
        self._panels = [self.status, *chain(*on_pages.values()), self.fusion, self.suv, self.imports, self.sign]

        # Not a QTabWidget, which would be as tall as its tallest page.
        self.tabs = qt.QTabBar(self.status.widget)
        self.tabs.setDrawBase(False)
        self.tabs.setElideMode(qt.Qt.TextElideMode.ElideRight)
        self.tabs.setUsesScrollButtons(False)
        self.tabs.setFocusPolicy(qt.Qt.FocusPolicy.TabFocus)
        self.status.widget.layout().addWidget(self.tabs)
        self.pages, column = {}, widgets.column(self.widget)
        for title, panels in on_pages.items():
            self.tabs.addTab(title)
            self.pages[title] = page = qt.QWidget(self.widget)
            layout = widgets.column(page)
            for panel in panels:
                layout.addWidget(panel.widget)
            column.addWidget(page)
        column.addStretch(1)
        self.tabs.currentChanged.connect(self._turn_page)
        workspace.listeners.append(self.refresh)
        workspace.show_progress = self.status.refresh
        self.refresh()

    def refresh(self) -> None:
        applies = {"Tumour": self._workspace.lesioning.pet is not None, "Lungs": self._workspace.perfusing.applies}
        if not applies.get(self._workspace.page, True):
            self._workspace.page = "Review"
        self.tabs.blockSignals(True)
        for title, is_shown in applies.items():
            if self.tabs.isTabVisible(index := list(self.pages).index(title)) != is_shown:
                self.tabs.setTabVisible(index, is_shown)  # a call that changes nothing cancels Qt's pending layout
        self.tabs.setCurrentIndex(list(self.pages).index(self._workspace.page))
        self.tabs.blockSignals(False)
        for title, page in sorted(self.pages.items(), key=lambda item: item[0] == self._workspace.page):
            page.setVisible(title == self._workspace.page)
        for panel in self._panels:
            panel.refresh()

    def _turn_page(self) -> None:
        self._workspace.page = list(self.pages)[self.tabs.property("currentIndex")]
        self.refresh()
