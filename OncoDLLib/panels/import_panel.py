"""Bringing in structures that another system drew, on this image or on the overlay."""

from typing import Any

from OncoDLLib.dicom.scan import StructureSetFile
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace


class ImportPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._sets: list[StructureSetFile] = []
        self._entries: list[tuple[StructureSetFile, int | None]] = []
        self.widget = qt.QWidget(parent)
        self.choice = widgets.choice(self.widget)
        self.import_button = widgets.button(self.widget, "Import", "file", self._take_in)
        widgets.column(self.widget).addLayout(row := widgets.row(self.choice, self.import_button))
        row.setStretch(0, 1)

    def refresh(self) -> None:
        review, fusion = self._workspace.review, self._workspace.fusing.fusion
        own = list(review.image.source.structure_sets) if review else []
        sets = own + [found for found in (fusion.overlay.source.structure_sets if fusion else ()) if found not in own]
        if sets != self._sets:
            self._sets = sets
            self._entries = [(found, index) for found in sets for index in (None, *range(len(found.roi_names)))]
            titles = [
                f"All of {found.label}{'' if found in own else ' (on the overlay)'}"
                if index is None
                else f"    {found.roi_names[index]}"
                for found, index in self._entries
            ]
            widgets.set_choices(self.choice, titles)
        self.widget.setVisible(bool(sets))
        self.widget.setEnabled(self._workspace.job is None)

    def _take_in(self) -> None:
        self._workspace.take_in(*self._entries[self.choice.property("currentIndex")])
