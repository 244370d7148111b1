"""The structure list, and the decisions on it."""

from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.table import Table
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.case_alignments import stale_flags
from OncoDLLib.workflow.case_format import GRADES, StructureRecord
from OncoDLLib.workflow.review import Review

_HEADINGS = ["Structure", "Volume", "State"]


class StructuresPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace, reviewing = workspace, workspace.reviewing
        self._listed: list[StructureRecord] = []
        self._flags: list[str] = []
        self._commented: tuple[Review | None, str | None] = None, None
        self.widget = qt.QWidget(parent)
        self.list = Table(self.widget, 9, self._select)
        self.accept_button = widgets.button(self.widget, "Accept", "accept", reviewing.accept)
        self.reject_button = widgets.button(self.widget, "Reject", "reject", reviewing.reject)
        self.accept_all_button = widgets.button(self.widget, "Accept all", "accept_all", reviewing.accept_all)
        self.grade = widgets.choice(self.widget, self._grade)
        widgets.set_choices(self.grade, ["No grade", *(f"{grade}: {text}" for grade, text in GRADES.items())])
        self.comment = widgets.field(self.widget, "Comment", self._comment)
        self.limit = widgets.label(self.widget)
        self.flags = widgets.label(self.widget, widgets.WARNING_STYLE)
        layout = widgets.column(self.widget)
        layout.addWidget(self.list.widget)
        layout.addLayout(widgets.row(self.accept_button, self.reject_button, self.accept_all_button))
        layout.addLayout(widgets.row(self.grade, self.comment))
        layout.addWidget(self.limit)
        layout.addWidget(self.flags)
        workspace.savers.append(self._save_comment)

    def refresh(self) -> None:
        workspace, review = self._workspace, self._workspace.review
        records = review.records if review else {}
        if self._listed != list(records.values()):
            self._listed, self._flags = list(records.values()), review.flags if review else []
            rows = [
                [name, f"{review.masks[name].volume_ml:.2f} mL", review.state_shown(name)] for name in records if review
            ]
            self.list.show(_HEADINGS, rows, [record.spec.colour for record in self._listed])
        record = records.get(workspace.selected or "")
        if record:
            self.list.select(list(records).index(record.name))
        widgets.show_lines(
            self.flags, [*(stale_flags(review, workspace.fusing.fusion) if review else []), *self._flags]
        )
        model = record.model if record else None
        drawn_on = f" Drawn on {model.drawn_on}." if model and model.drawn_on else ""
        widgets.show_lines(self.limit, [f"Model: {model.title}. {model.main_limit}{drawn_on}"] if model else [])

        is_idle, state = workspace.job is None, record.state if record else None
        is_waiting = state in ("proposed", "edited")
        widgets.set_button(
            self.accept_button, enabled=is_idle and state not in (None, "accepted"), is_next_step=is_waiting
        )
        self.reject_button.setEnabled(is_idle and state not in (None, "rejected"))
        self.accept_all_button.setEnabled(is_idle and bool(review and review.names_in("proposed", "edited")))
        for widget in (self.grade, self.comment):
            widget.setEnabled(is_idle and record is not None)
        widgets.set_chosen(self.grade, int(record.grade or 0) if record else 0)
        if self._commented != (review, workspace.selected):
            self._commented = review, workspace.selected
            self.comment.setText(record.comment if record else "")

    def _select(self, row: int) -> None:
        self._workspace.select(self._listed[row].name)

    def _grade(self) -> None:
        self._workspace.reviewing.grade(str(self.grade.property("currentIndex") or ""))

    def _comment(self) -> None:
        self.comment.clearFocus()  # so that single keys work again
        self._workspace.save()

    def _save_comment(self) -> None:
        review, name = self._commented
        if review and review is self._workspace.review and name and name in review.records:
            review.annotate(name, comment=self.comment.property("text"))
