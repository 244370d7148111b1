"""The plan that came back: its DVH, its scorecard, and gamma against another."""

from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dose.gamma import Criteria
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.checking import SetChoice
from OncoDLLib.panels.table import Table
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.images import Source
from OncoDLLib.workflow.qa.plan_check import PlanCheck

_DEFAULT_METRICS = "Dmean D95 D0.03cc"


def _without_volume(cells: list[str]) -> list[str]:
    return [cells[0], *(cell.removesuffix(" Gy") for cell in cells[2:])]


class DosePanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace, self._checking = workspace, workspace.checking
        self._doses: list[Source] = []
        self._sets: list[SetChoice] = []
        self._plan: PlanCheck | None = None
        self.widget = qt.QWidget(parent)
        self.dose, self.structures = widgets.choice(self.widget), widgets.choice(self.widget)
        self.prescription = widgets.field(self.widget, "From the RT Plan, or such as 30 Gy in 10")
        self.add_button = widgets.button(self.widget, "Add a folder", "folder", self._add)
        self.evaluate_button = widgets.button(self.widget, "Evaluate", "contour", self._evaluate)
        self.results = qt.QWidget(self.widget)
        self.verdicts = widgets.label(self.results, widgets.STEP_STYLE)
        self.notes = widgets.label(self.results, widgets.WARNING_STYLE)
        self.plot = qt.QLabel(self.results)
        self.trial = widgets.choice(self.results, self.refresh)
        self.scores, self.values = Table(self.results, 10), Table(self.results, 8)
        self.source = widgets.label(self.results)
        self.metrics = widgets.field(self.results, _DEFAULT_METRICS, self.refresh)
        self.metrics.setToolTip("Such as Dmax, D2%, D0.03cc, V20Gy or V20Gy[cc]")
        self.isodoses = widgets.field(self.results, "Levels in Gy", self._show_isodoses)
        self.gamma, gamma = widgets.section(self.results, "Gamma")
        self.other_dose, self.region = widgets.choice(self.gamma), widgets.choice(self.gamma)
        self.percent = widgets.number(self.gamma, 3, 0.1, 20, " %")
        self.distance = widgets.number(self.gamma, 3, 0.1, 20, " mm")
        self.gamma_button = widgets.button(self.gamma, "Compare", "contour", self._compare)
        self.gamma_result = widgets.label(self.gamma)

        gamma.addLayout(widgets.form({"Against": self.other_dose, "Within": self.region}))
        gamma.addLayout(widgets.row(self.percent, self.distance, self.gamma_button))
        gamma.addWidget(self.gamma_result)
        results = widgets.column(self.results)
        for widget in (self.verdicts, self.notes, self.plot, self.trial, self.scores.widget, self.source):
            results.addWidget(widget)
        results.addLayout(widgets.form({"Isodoses": self.isodoses, "Metrics, Gy": self.metrics}))
        results.addWidget(self.values.widget)
        results.addWidget(self.gamma)
        layout = widgets.column(self.widget)
        layout.addLayout(widgets.form({"Dose": self.dose, "In": self.structures, "Prescription": self.prescription}))
        layout.addLayout(widgets.row(self.add_button, self.evaluate_button))
        layout.addWidget(self.results)

    def refresh(self) -> None:
        checks, review = self._checking.checks, self._workspace.review
        self.widget.setEnabled(review is not None and self._workspace.job is None)
        if self._doses != (doses := self._checking.doses):
            self._doses = doses
            self.prescription.setText("")  # it was another plan's
            for widget in (self.dose, self.other_dose):
                widgets.set_choices(widget, [f"{source.summary} ({source.paths[0].name})" for source in doses])
            widgets.set_chosen(self.other_dose, len(doses) - 1)
        if self._sets != (sets := self._checking.sets):
            self._sets = sets
            widgets.set_choices(self.structures, [one.title for one in sets])
        widgets.set_button(self.evaluate_button, enabled=bool(doses and sets), is_next_step=not checks.plan)
        widgets.set_button(self.add_button, enabled=True, is_next_step=not doses)
        self.results.setVisible(checks.plan is not None)
        if not (plan := checks.plan):
            self._plan = None
            return
        if plan is not self._plan:
            self._plan = plan
            widgets.show_drawing(self.plot, plan.plot())
            widgets.set_choices(self.trial, [result.trial.name for result in checks.scores])
            widgets.set_choices(self.region, ["Everywhere", *plan.histograms])
            self.isodoses.setText(" ".join(f"{gy:g}" for gy in self._workspace.fusing.isodoses_gy))
        widgets.show_lines(self.verdicts, [f"{result.trial.name}: {result.verdict}" for result in checks.scores])
        self.trial.setVisible(bool(checks.scores))
        chosen = checks.scores[self.trial.property("currentIndex")] if checks.scores else None
        cells = [score.cells for score in chosen.scores] if chosen else []
        rows = [[f"{structure} {metric}", value, verdict] for structure, metric, value, _, verdict in cells]
        self.scores.show(["Limit", "Value", "Verdict"], rows)
        for row, (*_, limit, _) in enumerate(cells):
            self.scores.widget.item(row, 1).setToolTip(f"Per protocol (acceptable): {limit}")
        widgets.show_lines(self.source, [chosen.trial.source] if chosen else [])
        notes = [*plan.notes, *checks.dose_notes]
        try:
            headings, rows = plan.table(widgets.words_in(self.metrics) or _DEFAULT_METRICS.split())
            self.values.show(_without_volume(headings), list(map(_without_volume, rows)))
        except OncoDLError as error:
            notes.append(str(error))
        widgets.show_lines(self.notes, notes)
        self.gamma.setVisible(len(doses) > 1)
        widgets.show_lines(self.gamma_result, checks.gamma_lines)

    def _add(self) -> None:
        if folder := self._workspace.host.choose_folder("Add this patient's dose and plan", None):
            self._workspace.fusing.add_folder(folder)

    def _evaluate(self) -> None:
        source, contours = (
            self._doses[self.dose.property("currentIndex")],
            self._sets[self.structures.property("currentIndex")],
        )
        self._checking.evaluate(source, contours, self.prescription.property("text"))

    def _show_isodoses(self) -> None:
        self._workspace.fusing.set_isodoses(widgets.words_in(self.isodoses))

    def _compare(self) -> None:
        within = self.region.property("currentText") if self.region.property("currentIndex") else None
        criteria = Criteria(self.percent.property("value"), self.distance.property("value"))
        self._checking.compare_doses(self._doses[self.other_dose.property("currentIndex")], criteria, within)
