"""Export of the accepted structures, and its receipt."""

from pathlib import Path
from typing import Any

from OncoDLLib.dicom.scan import StructureSetFile
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace

_RECEIPT_PX = 190


class ExportPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._bases: list[StructureSetFile] = []
        self._last_folder: Path | None = None
        self.widget, layout = widgets.section(parent, "4  Export")
        self.base_choice = qt.QComboBox(self.widget)
        self.base_choice.setSizeAdjustPolicy(qt.QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.export_button = widgets.button(self.widget, "Export", "export", self._export)
        self.receipt = qt.QPlainTextEdit(self.widget)
        self.receipt.setReadOnly(True)
        self.receipt.setFixedHeight(_RECEIPT_PX)
        self.receipt.setStyleSheet(f"QPlainTextEdit {{ {widgets.SUCCESS_STYLE} }}")
        for widget in (self.base_choice, self.export_button, self.receipt):
            layout.addWidget(widget)

    def refresh(self) -> None:
        workspace, review = self._workspace, self._workspace.review
        bases = list(review.image.source.structure_sets) if review else []
        if bases != self._bases:
            self._bases = bases
            self.base_choice.clear()
            copies = [f"Added to a copy of {base.label} ({base.path.name})" for base in bases]
            self.base_choice.addItems(["As a new structure set", *copies])
        self.base_choice.setVisible(bool(bases))

        accepted = len(review.names_in("accepted")) if review else 0
        kind = "NIfTI masks" if review and not review.image.source.series else "RTSTRUCT"
        self.export_button.setText(f"Export {accepted} accepted as {kind}" if accepted else f"Export {kind}")
        is_next = bool(review and not review.names_in("proposed", "edited") and not workspace.receipt)
        widgets.set_button(self.export_button, enabled=accepted > 0 and workspace.job is None, is_next_step=is_next)
        if self.receipt.property("plainText") != (text := str(workspace.receipt or "")):
            self.receipt.setPlainText(text)
        self.receipt.setVisible(workspace.receipt is not None)

    def _export(self) -> None:
        if folder := self._workspace.host.choose_folder("Export into which folder?", self._last_folder):
            self._last_folder = folder
            chosen = self.base_choice.property("currentIndex")
            self._workspace.export(folder, self._bases[chosen - 1].path if chosen > 0 else None)
