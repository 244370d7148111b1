"""Opening a patient, and choosing among series."""

from typing import Any

from OncoDLLib.core.image_files import IMAGE_SUFFIXES
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.images import Source


class SeriesPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._listed: list[Source] = []
        self.widget, layout = widgets.section(parent, "1  Images")
        self.folder_button = widgets.button(self.widget, "DICOM folder", "folder", self._open_folder)
        self.file_button = widgets.button(self.widget, "File", "file", self._open_file)
        self.demo_button = widgets.button(self.widget, "Sample", "head", self._open_demo)
        self.series_list = qt.QListWidget(self.widget)
        self.series_list.setWordWrap(True)
        self.series_list.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.series_list.itemClicked.connect(self._open_listed)
        self.series_list.itemActivated.connect(self._open_listed)
        self.notes = widgets.label(self.widget, widgets.WARNING_STYLE)
        layout.addLayout(widgets.row(self.folder_button, self.file_button, self.demo_button))
        layout.addWidget(self.series_list)
        layout.addWidget(self.notes)

    def refresh(self) -> None:
        workspace, review = self._workspace, self._workspace.review
        is_idle, has_choice = workspace.job is None, len(workspace.sources) > 1
        widgets.set_button(self.folder_button, enabled=is_idle, is_next_step=not (review or has_choice))
        self.file_button.setEnabled(is_idle)
        self.demo_button.setEnabled(is_idle)
        if self._listed != workspace.sources:
            self._listed = list(workspace.sources)
            self.series_list.clear()
            self.series_list.addItems([str(source) for source in self._listed])
        self.series_list.setVisible(has_choice)
        self.series_list.setEnabled(is_idle)
        self.series_list.setFixedHeight(84 if review else 220)
        if is_idle and review and review.image.source in self._listed:
            self.series_list.setCurrentRow(self._listed.index(review.image.source))
        widgets.show_lines(self.notes, review.notes if review else [])

    def _open_folder(self) -> None:
        if folder := self._workspace.host.choose_folder("Open a patient's DICOM folder", None):
            self._workspace.open_path(folder)

    def _open_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in IMAGE_SUFFIXES)
        if path := self._workspace.host.choose_file("Open an image", f"Images ({patterns} *.dcm);;All files (*)"):
            self._workspace.open_path(path)

    def _open_demo(self) -> None:
        self._workspace.open_demo()

    def _open_listed(self) -> None:
        source, review = self._listed[self.series_list.property("currentRow")], self._workspace.review
        if not self._workspace.job and (review is None or review.image.source is not source):
            self._workspace.open_source(source)
