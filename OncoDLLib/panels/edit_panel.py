"""New, renamed and deleted structures, computed edits, and what helps to judge a contour."""

from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.editing import COMBINATIONS, MOST_MARGIN_MM

_OPERATIONS = ["Fill between slices", "Grow by", "Shrink by", *(name.capitalize() for name in COMBINATIONS)]


class EditPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace, self._reviewing = workspace, workspace.reviewing
        self._others: list[str] = []
        self.widget, layout = widgets.section(parent, "Edit")
        self.doubt = widgets.switch(self.widget, "Uncertainty", self._show_guides)
        self.before = widgets.switch(self.widget, "Before", self._show_guides)
        self.worst_button = widgets.button(self.widget, "Least sure", "", self._reviewing.go_to_least_certain)
        self.revert_button = widgets.button(self.widget, "Revert", "", self._reviewing.revert)
        self.operation = widgets.choice(self.widget, self.refresh)
        self.margin = widgets.number(self.widget, 5, 0.1, MOST_MARGIN_MM, " mm")
        self.other = widgets.choice(self.widget)
        self.apply_button = widgets.button(self.widget, "Apply", "", self._apply)
        self.name = widgets.field(self.widget, "Name, such as GTV")
        self.new_button = widgets.button(self.widget, "New", "", self._add)
        self.rename_button = widgets.button(self.widget, "Rename", "", self._rename)
        self.delete_button = widgets.button(self.widget, "Delete", "", self._reviewing.delete)
        widgets.set_choices(self.operation, _OPERATIONS)
        layout.addLayout(widgets.row(self.doubt, self.before, self.worst_button, self.revert_button))
        layout.addLayout(widgets.row(self.operation, self.margin, self.other, self.apply_button))
        layout.addLayout(widgets.row(self.name, self.new_button, self.rename_button, self.delete_button))

    def refresh(self) -> None:
        review, selected = self._workspace.review, self._workspace.selected
        record = review.records[selected] if review and selected else None
        self.widget.setEnabled(review is not None and self._workspace.job is None)
        if self._others != (others := list(review.records) if review else []):
            self._others = others
            widgets.set_choices(self.other, others)
        operation = self.operation.property("currentText")
        self.margin.setVisible(operation.endswith(" by"))
        self.other.setVisible(operation.lower() in COMBINATIONS)
        self.doubt.setChecked(self._reviewing.shows_doubt)
        self.before.setChecked(self._reviewing.shows_before)
        is_drawn = bool(record and not record.spec.recipe)
        self.apply_button.setEnabled(is_drawn)
        self.revert_button.setEnabled(is_drawn and bool(record and record.is_edited))
        self.worst_button.setEnabled(bool(record and record.doubt))
        for widget in (self.rename_button, self.delete_button):
            widget.setEnabled(record is not None)

    def _show_guides(self) -> None:
        self._reviewing.show_guides(doubt=self.doubt.isChecked(), before=self.before.isChecked())

    def _apply(self) -> None:
        operation = self.operation.property("currentText").lower()
        if operation in COMBINATIONS:
            self._reviewing.combine(operation, self._others[self.other.property("currentIndex")])
        elif operation.endswith(" by"):
            self._reviewing.apply_margin(self.margin.property("value") * (1 if operation == "grow by" else -1))
        else:
            self._reviewing.fill_between()

    def _add(self) -> None:
        self._reviewing.add(self.name.property("text"))
        self._clear_name()

    def _rename(self) -> None:
        self._reviewing.rename(self.name.property("text"))
        self._clear_name()

    def _clear_name(self) -> None:
        if not self._workspace.error:
            self.name.setText("")
            self.name.clearFocus()
