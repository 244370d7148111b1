"""Synthetic perfusion and ventilation: mapping them, the well-perfused lung, and dose or SPECT against them."""

from functools import partial
from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.model_choice import ModelChoice
from OncoDLLib.panels.table import Table
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.tasks.lung.function import SHARE_HEADINGS
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.lung_function import KINDS

_PICTURE_PX = 340


class LungPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace, self._perfusing = workspace, workspace.perfusing
        self._titles: list[list[str]] = [[], []]
        self._drawn = b""
        self.widget = qt.QWidget(parent)
        self.phases = widgets.choice(self.widget)
        self.add_button = widgets.button(self.widget, "Add", "folder", self._add)
        self.add_button.setToolTip("Add this patient's 4DCT, other phase, SPECT or dose")
        self.map_button = widgets.button(self.widget, "Map synthetic perfusion", "contour", self._map)
        self.model = ModelChoice(workspace, self.widget)
        self.results = qt.QWidget(self.widget)
        self.limit = widgets.label(self.results, widgets.WARNING_STYLE)
        self.show_buttons = {
            kind: widgets.button(self.results, kind.capitalize(), "", partial(self._perfusing.show, kind))
            for kind in KINDS
        }
        self.opacity, self.threshold = (widgets.slider(self.results, 0, 100, self._display) for _ in range(2))
        self.percentile = widgets.number(self.results, 50, 1, 99, " %")
        self.percentile.setDecimals(0)
        self.contour_button = widgets.button(self.results, "Contour", "contour", self._contour)
        self.shares = Table(self.results, 4)
        self.reference = widgets.choice(self.results)
        self.compare_button = widgets.button(self.results, "Compare", "", self._compare)
        self.findings, self.picture, self.facts = (
            widgets.label(self.results, widgets.STEP_STYLE),
            qt.QLabel(self.results),
            widgets.label(self.results),
        )

        results, title = widgets.column(self.results), qt.QLabel
        results.addWidget(self.limit)
        results.addLayout(widgets.row(*self.show_buttons.values()))
        results.addLayout(widgets.row(title("Opacity"), self.opacity, title("Threshold"), self.threshold))
        results.addLayout(widgets.row(title("Above the percentile"), self.percentile, self.contour_button))
        results.addWidget(self.shares.widget)
        results.addLayout(widgets.row(self.reference, self.compare_button))
        for widget in (self.findings, self.picture, self.facts):
            results.addWidget(widget)
        layout = widgets.column(self.widget)
        layout.addLayout(first_row := widgets.row(self.phases, self.add_button))
        first_row.setStretch(0, 1)
        layout.addWidget(self.model.widget)
        layout.addWidget(self.map_button)
        layout.addWidget(self.results)

    def refresh(self) -> None:
        perfusing, fusing = self._perfusing, self._workspace.fusing
        titles = [list(perfusing.phase_choices), [one.summary for one in perfusing.references]]
        if titles != self._titles:
            self._titles = titles
            widgets.set_choices(self.phases, titles[0] or ["Add a 4DCT, or the other phase"])
            widgets.set_choices(self.reference, titles[1] or ["No dose or SPECT"])
        self.model.offer(site_models.offered("perfusion"), "The change of mass")
        self.widget.setEnabled(self._workspace.job is None)
        widgets.set_button(self.map_button, enabled=bool(titles[0]), is_next_step=perfusing.function is None)
        self.results.setVisible(perfusing.function is not None)
        if not (perfusing.function and perfusing.model):
            return
        shown = fusing.fusion.overlay.volume.modality.lower() if fusing.fusion else ""
        for kind, button in self.show_buttons.items():
            widgets.set_button(button, enabled=True, is_next_step=kind == shown)
        widgets.set_value(self.opacity, round(100 * fusing.opacity))
        widgets.set_value(self.threshold, round(100 * fusing.overlay.threshold) if fusing.overlay else 0)
        self.compare_button.setEnabled(bool(titles[1]))
        widgets.show_lines(self.limit, [perfusing.model.main_limit, *perfusing.model.flags])
        self.shares.show(SHARE_HEADINGS, perfusing.function.shares)
        widgets.show_lines(self.findings, [line for check in perfusing.checks.values() for line in check.lines])
        widgets.show_lines(self.facts, perfusing.function.mapped.facts)
        png = perfusing.checks["NM"].png if "NM" in perfusing.checks else b""
        self.picture.setVisible(bool(png))
        if png and png != self._drawn:
            self._drawn = png
            widgets.show_picture(self.picture, png, width_px=_PICTURE_PX)

    def _add(self) -> None:
        host, review = self._workspace.host, self._workspace.review
        if review and not (review.image.source.series or review.image.source.phases):
            if path := host.choose_file("The other phase", "Images (*.nii *.nii.gz *.nrrd *.mha)"):
                self._perfusing.add_phase_file(path)
        elif folder := host.choose_folder("Add this patient's other images", None):
            self._workspace.fusing.add_folder(folder, lay_over=False)

    def _map(self) -> None:
        phases = list(self._perfusing.phase_choices.values())[self.phases.property("currentIndex")]
        self._perfusing.map(phases, self.percentile.property("value"), self.model.folder)

    def _contour(self) -> None:
        self._perfusing.contour(self.percentile.property("value"))

    def _compare(self) -> None:
        self._perfusing.compare(self._perfusing.references[self.reference.property("currentIndex")])

    def _display(self) -> None:
        fusing = self._workspace.fusing
        fusing.display(self.opacity.property("value") / 100, checkered=fusing.is_checkered)
        if fusing.overlay:
            fusing.overlay.set_threshold(self.threshold.property("value") / 100)
