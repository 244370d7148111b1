"""Laying an MR, PET, SPECT or dose over the image, and judging the registration."""

from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.images import Source


class FusionPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace, self._fusing = workspace, workspace.fusing
        self._listed: list[Source] | None = None
        self._windows_of: object = None
        self.widget = qt.QWidget(parent)
        self.choice = widgets.choice(self.widget, self._lay_over)
        self.add_button = widgets.button(self.widget, "Add", "folder", self._add_folder)
        self.add_button.setToolTip("Add this patient's MR, PET or dose from another folder")
        self.controls = qt.QWidget(self.widget)
        self.opacity = widgets.slider(self.controls, 0, 100, self._display)
        self.opacity.setToolTip("Blend")
        self.checkerboard = qt.QCheckBox("Checkerboard", self.controls)
        self.checkerboard.toggled.connect(self._display)
        self.window_choice = widgets.choice(self.controls, self._set_window)
        self.alignment = widgets.label(self.controls)
        self.approve_button = widgets.button(self.controls, "Approve", "accept", self._approve)
        self.register_button = widgets.button(self.controls, "Register again", "redo", self._register)
        controls = widgets.column(self.controls)
        controls.addLayout(widgets.row(self.opacity, self.checkerboard, self.window_choice))
        controls.addWidget(self.alignment)
        controls.addLayout(widgets.row(self.approve_button, self.register_button))
        layout = widgets.column(self.widget)
        layout.addLayout(first_row := widgets.row(self.choice, self.add_button))
        first_row.setStretch(0, 1)
        layout.addWidget(self.controls)

    def refresh(self) -> None:
        review, fusion, overlay = self._workspace.review, self._fusing.fusion, self._fusing.overlay
        self.widget.setVisible(bool(review and review.image.source.series))
        self.widget.setEnabled(self._workspace.job is None)
        computed = [fusion.overlay.source] if fusion and not fusion.overlay.source.series else []
        if self._listed != (candidates := self._fusing.candidates + computed):
            self._listed = candidates
            widgets.set_choices(self.choice, ["No overlay", *(f"Overlay: {source.summary}" for source in candidates)])
        if not self._workspace.job:
            keys = [source.key for source in candidates]
            widgets.set_chosen(self.choice, keys.index(fusion.overlay.source.key) + 1 if fusion else 0)
        self.controls.setVisible(fusion is not None)
        widgets.set_value(self.opacity, round(100 * self._fusing.opacity))
        if fusion and overlay:
            if overlay is not self._windows_of:
                self._windows_of = overlay
                widgets.set_choices(self.window_choice, list(overlay.windows))
            is_approved = fusion.alignment.approved
            caution = "" if is_approved else "Not approved: check it in every view."
            widgets.show_lines(self.alignment, [f"Aligned by {fusion.alignment}.", caution, *fusion.overlay.notes])
            self.approve_button.setVisible(not is_approved)
            widgets.set_button(self.approve_button, enabled=True, is_next_step=True)
            self.register_button.setVisible(fusion.overlay.volume.modality != "RTDOSE" and not computed)

    def _lay_over(self) -> None:
        chosen = self.choice.property("currentIndex")
        self._fusing.lay_over(self._listed[chosen - 1] if self._listed and chosen > 0 else None)

    def _add_folder(self) -> None:
        if folder := self._workspace.host.choose_folder("Add this patient's other images", None):
            self._fusing.add_folder(folder)

    def _display(self) -> None:
        self._fusing.display(self.opacity.property("value") / 100, checkered=self.checkerboard.isChecked())

    def _set_window(self) -> None:
        if overlay := self._fusing.overlay:
            overlay.set_window(overlay.windows[self.window_choice.property("currentText")])
            self._fusing.draw_isodoses()
            self._workspace.notify()

    def _approve(self) -> None:
        self._fusing.approve()

    def _register(self) -> None:
        self._fusing.register()
