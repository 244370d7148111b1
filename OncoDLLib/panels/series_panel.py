"""Opening a patient, and choosing among series."""

from typing import Any

from OncoDLLib.contours.gaps import missing_after
from OncoDLLib.core.image_files import IMAGE_SUFFIXES
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.images import Source


class SeriesPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._listed: list[Source] = []
        self.widget, layout = widgets.section(parent, "Images")
        self.folder_button = widgets.button(self.widget, "DICOM folder", "folder", self._open_folder)
        self.file_button = widgets.button(self.widget, "File", "file", self._open_file)
        self.demo_button = widgets.button(self.widget, "Sample", "head", self._open_demo)
        self.series_list = qt.QListWidget(self.widget)
        self.series_list.setWordWrap(True)
        self.series_list.setFixedHeight(260)
        self.series_list.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.series_list.itemClicked.connect(self._open_listed)
        self.series_list.itemActivated.connect(self._open_listed)
        self.notes = widgets.label(self.widget, widgets.WARNING_STYLE)
        self.series_choice = widgets.choice(self.widget, self._open_chosen)
        self.fill_gaps = widgets.switch(self.widget, "Interpolate the missing slices in the views", self._fill_gaps)
        self.fill_gaps.setToolTip("Nothing is edited or exported on an interpolated slice.")
        layout.addLayout(widgets.row(self.folder_button, self.file_button, self.demo_button))
        layout.addWidget(self.series_list)
        layout.addWidget(self.series_choice)
        layout.addWidget(self.notes)
        layout.addWidget(self.fill_gaps)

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
            widgets.set_choices(
                self.series_choice,
                [source.summary if self._is_one_patient() else str(source) for source in self._listed],
            )
        self.series_list.setVisible(has_choice and not review)
        self.series_choice.setVisible(has_choice and review is not None)
        for widget in (self.series_list, self.series_choice, self.fill_gaps):
            widget.setEnabled(is_idle)
        if is_idle and review and review.image.source in self._listed:
            widgets.set_chosen(self.series_choice, self._listed.index(review.image.source))
        widgets.show_lines(self.notes, review.notes if review else [])
        self.fill_gaps.setVisible(bool(review and missing_after(review.image.volume.grid).any()))
        self.fill_gaps.setChecked(workspace.fills_gaps)

    def _is_one_patient(self) -> bool:
        return len({str(source.patient) for source in self._listed}) == 1

    def _open_folder(self) -> None:
        if folder := self._workspace.host.choose_folder("Open a patient's DICOM folder", None):
            self._workspace.open_path(folder)

    def _open_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in IMAGE_SUFFIXES)
        if path := self._workspace.host.choose_file(
            "Open an image", f"Images ({patterns} *.dcm *.zip DICOMDIR);;All files (*)"
        ):
            self._workspace.open_path(path)

    def _open_demo(self) -> None:
        self._workspace.open_demo()

    def _open_listed(self) -> None:
        if not (self._workspace.job or self._workspace.review):  # a double click signals twice
            self._workspace.open_source(self._listed[self.series_list.property("currentRow")])

    def _open_chosen(self) -> None:
        self._workspace.open_source(self._listed[self.series_choice.property("currentIndex")])

    def _fill_gaps(self) -> None:
        self._workspace.fill_gaps(self.fill_gaps.isChecked())
