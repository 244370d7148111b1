"""Comparing two sets of contours, and linting one."""

from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.checking import THE_MODEL, THIS_CASE, SetChoice
from OncoDLLib.panels.table import Table
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.qa.comparison import COLUMNS

_SHOWN = ("Dice", "HD mm", "HD95 mm")


class ComparePanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace, self._checking = workspace, workspace.checking
        self._sets: list[SetChoice] = []
        self._faults: object = None
        self.widget = qt.QWidget(parent)
        self.reference, self.test = widgets.choice(self.widget), widgets.choice(self.widget)
        self.add_button = widgets.button(self.widget, "Add a set", "file", self._add)
        self.lint_button = widgets.button(self.widget, "Find slips", "islands", self._lint)
        self.compare_button = widgets.button(self.widget, "Compare", "contour", self._compare)
        self.verdict = widgets.label(self.widget, widgets.STEP_STYLE)
        self.list = Table(self.widget, 8, self._show_pair)
        self.details, self.notes = widgets.label(self.widget), widgets.label(self.widget)
        self.findings = qt.QListWidget(self.widget)
        self.findings.setWordWrap(True)
        self.findings.setFixedHeight(130)
        self.findings.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.findings.itemClicked.connect(self._show_fault)
        layout = widgets.column(self.widget)
        layout.addLayout(widgets.form({"Check": self.test, "Against": self.reference}))
        layout.addLayout(widgets.row(self.add_button, self.lint_button, self.compare_button))
        for widget in (self.findings, self.verdict, self.list.widget, self.details, self.notes):
            layout.addWidget(widget)

    def refresh(self) -> None:
        review, comparison, faults = self._workspace.review, self._checking.checks.comparison, self._checking.faults
        self.widget.setEnabled(review is not None and self._workspace.job is None)
        if self._sets != (sets := [*self._checking.sets, THE_MODEL]):
            self._sets = sets
            for widget in (self.reference, self.test):
                widgets.set_choices(widget, [one.title for one in sets])
            widgets.set_chosen(self.reference, max(len(sets) - 2, 1) if THIS_CASE in sets else len(sets) - 1)
        widgets.set_button(self.compare_button, enabled=len(sets) > 1, is_next_step=not comparison)
        pairs = comparison.pairs if comparison else {}
        self.list.show(["Structure", *_SHOWN], [[name, *map(pair.cell, _SHOWN)] for name, pair in pairs.items()])
        widgets.show_lines(self.verdict, comparison.verdict_lines if comparison else [])
        widgets.show_lines(self.notes, [comparison.title, *comparison.notes] if comparison else [])
        details = ["Click a row to go to its worst point."] * bool(pairs)
        if 0 <= self.list.row < len(pairs):
            pair = list(pairs.values())[self.list.row]
            others = "; ".join(f"{heading} {pair.cell(heading)}" for heading in COLUMNS if heading not in _SHOWN)
            details = [f"{pair.test_name} (yellow) against {pair.reference_name} (white): {others}."]
        widgets.show_lines(self.details, details)
        self.findings.setVisible(faults is not None)
        if faults is not self._faults:
            self._faults = faults
            self.findings.clear()
            self.findings.addItems([fault.text for fault in faults or []] or ["The lint found nothing."])

    def _chosen(self, widget: Any) -> SetChoice:
        return self._sets[widget.property("currentIndex")]

    def _add(self) -> None:
        if path := self._workspace.host.choose_file("Add an RTSTRUCT or a mask", "All files (*)"):
            self._checking.add_set(path)

    def _compare(self) -> None:
        self.list.select(-1)
        self._checking.compare(self._chosen(self.reference), self._chosen(self.test))

    def _lint(self) -> None:
        self._checking.lint(self._chosen(self.test))

    def _show_pair(self, row: int) -> None:
        if comparison := self._checking.checks.comparison:
            self._checking.show_worst_point(list(comparison.pairs)[row])

    def _show_fault(self) -> None:
        if faults := self._checking.faults:
            self._checking.show_fault(faults[self.findings.property("currentRow")])
