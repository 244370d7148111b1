"""The panels, in the order of the work."""

from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.contour_panel import ContourPanel
from OncoDLLib.panels.export_panel import ExportPanel
from OncoDLLib.panels.fusion_panel import FusionPanel
from OncoDLLib.panels.import_panel import ImportPanel
from OncoDLLib.panels.series_panel import SeriesPanel
from OncoDLLib.panels.status_panel import StatusPanel
from OncoDLLib.panels.structures_panel import StructuresPanel
from OncoDLLib.panels.suv_panel import SuvPanel
from OncoDLLib.panels.workspace import Workspace


class MainPanel:
    """The host places status.widget where it stays in sight, and widget, which may scroll, below it."""

    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self.widget = qt.QWidget(parent)
        self.status = StatusPanel(workspace, parent)
        self.series = SeriesPanel(workspace, self.widget)
        self.contour = ContourPanel(workspace, self.widget)
        self.structures = StructuresPanel(workspace, self.widget)
        self.export = ExportPanel(workspace, self.widget)
        self.fusion = FusionPanel(workspace, self.series.widget)
        self.suv = SuvPanel(workspace, self.series.widget)
        self.imports = ImportPanel(workspace, self.contour.widget)
        for step, part in ((self.series, self.fusion), (self.series, self.suv), (self.contour, self.imports)):
            step.widget.layout().addWidget(part.widget)
        self.column = widgets.column(self.widget)
        for section in (self.series, self.contour, self.structures, self.export):
            self.column.addWidget(section.widget)
        self.column.addStretch(1)
        workspace.listeners.append(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        for panel in (
            self.status,
            self.series,
            self.fusion,
            self.suv,
            self.contour,
            self.imports,
            self.structures,
            self.export,
        ):
            panel.refresh()
