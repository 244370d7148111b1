"""Export of the accepted structures, to a folder or a planning system, and its receipt."""

from pathlib import Path
from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.export import FORMATS, ExportOptions
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.settings import Settings

_RECEIPT_PX = 190


class ExportPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._review: Review | None = None
        self._kinds: list[ExportOptions] = []
        self._destinations: list[str] = []
        self._last_folder: Path | None = None
        self.widget, layout = widgets.section(parent, "Sign and export")
        self.kind_choice = widgets.choice(self.widget, self.refresh)
        self.destination_choice = widgets.choice(self.widget, self.refresh)
        self.with_images = qt.QCheckBox("Send the images first", self.widget)
        self.echo_button = widgets.button(self.widget, "Test connection", "redo", self._echo)
        self.export_button = widgets.button(self.widget, "Export", "export", self._export)
        self.registration_button = widgets.button(
            self.widget, "Export the registration", "export", self._export_registration
        )
        self.settings_problem = widgets.label(self.widget, widgets.ERROR_STYLE)
        self.receipt = qt.QPlainTextEdit(self.widget)
        self.receipt.setReadOnly(True)
        self.receipt.setFixedHeight(_RECEIPT_PX)
        self.receipt.setStyleSheet(f"QPlainTextEdit {{ {widgets.SUCCESS_STYLE} }}")
        layout.addLayout(widgets.row(self.kind_choice, self.destination_choice))
        layout.addLayout(widgets.row(self.with_images, self.echo_button))
        for widget in (self.export_button, self.registration_button, self.settings_problem, self.receipt):
            layout.addWidget(widget)
        self._list_choices()

    def refresh(self) -> None:
        workspace, review, fusion = self._workspace, self._workspace.review, self._workspace.fusing.fusion
        if review is not self._review:
            self._review = review
            self._list_choices()
        is_idle, destination = workspace.job is None, self._destination()
        self.kind_choice.setVisible(review is not None)
        self.destination_choice.setVisible(bool(review and self._destinations))
        for widget in (self.with_images, self.echo_button):
            widget.setVisible(bool(review and destination))
            widget.setEnabled(is_idle)

        accepted = len(review.names_in("accepted")) if review else 0
        what = f" {accepted} accepted" if accepted else ""
        self.export_button.setText(
            (f"Send{what} to {destination}" if destination else f"Export{what}").replace("&", "&&")
        )
        is_next = bool(accepted and review and not review.names_in("proposed", "edited") and not workspace.receipt)
        widgets.set_button(self.export_button, enabled=accepted > 0 and is_idle, is_next_step=is_next)
        self.registration_button.setVisible(bool(fusion and fusion.alignment.approved and fusion.alignment.is_ours))
        self.registration_button.setEnabled(is_idle)
        if self.receipt.property("plainText") != (text := str(workspace.receipt or "")):
            self.receipt.setPlainText(text)
        self.receipt.setVisible(workspace.receipt is not None)

    def _list_choices(self) -> None:
        source = self._review.image.source if self._review else None
        is_dicom = bool(source and source.series)
        kinds = {
            title: ExportOptions(name) for name, title in FORMATS.items() if is_dicom or name in ("nifti", "seg.nrrd")
        }
        for base in source.structure_sets if source else ():
            kinds[f"Added to a copy of {base.label} ({base.path.name})"] = ExportOptions(add_to=base.path)
        self._kinds = list(kinds.values())
        widgets.set_choices(self.kind_choice, list(kinds))
        try:
            destinations, problem = list(Settings.of_this_site().destinations), ""
        except OncoDLError as error:
            destinations, problem = [], str(error)
        widgets.show_lines(self.settings_problem, [problem])
        if destinations != self._destinations:  # else the choice stays from patient to patient
            self._destinations = destinations
            widgets.set_choices(self.destination_choice, [*(f"To {name}" for name in destinations), "To a folder"])

    def _destination(self) -> str | None:
        chosen, is_dicom = (
            self.destination_choice.property("currentIndex"),
            self._kind().file_format in ("rtstruct", "seg"),
        )
        return self._destinations[chosen] if is_dicom and 0 <= chosen < len(self._destinations) else None

    def _kind(self) -> ExportOptions:
        return self._kinds[self.kind_choice.property("currentIndex")]

    def _folder(self) -> Path | None:
        folder = self._workspace.host.choose_folder("Export into which folder?", self._last_folder)
        self._last_folder = folder or self._last_folder
        return folder

    def _export(self) -> None:
        if destination := self._destination():
            self._workspace.exporting.send(destination, self._kind(), with_images=self.with_images.isChecked())
        elif folder := self._folder():
            self._workspace.exporting.export(folder, self._kind())

    def _export_registration(self) -> None:
        destination = self._destination()
        if destination or (folder := self._folder()):
            self._workspace.exporting.export_registration(None if destination else folder, destination)

    def _echo(self) -> None:
        if destination := self._destination():
            self._workspace.exporting.echo(destination)
