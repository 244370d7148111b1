"""A clinical form, and the predictions that follow from it."""

from functools import partial
from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.outcomes.case_forms import CaseForm, Result

_HEADLINE_STYLE = widgets.STEP_STYLE + "font-weight: 600;"
_MOST_RESULTS = 2


class FormPanel:
    def __init__(self, workspace: Workspace, parent: Any, form: CaseForm) -> None:
        self._workspace, self._form = workspace, form
        self._shown: object = None
        self._texts: dict[str, str] = {}
        self._of: object = None
        self.widget = qt.QWidget(parent)
        self.fields: dict[str, Any] = {}
        grid = qt.QGridLayout()
        grid.setVerticalSpacing(1)
        for index, name in enumerate(form.shown):
            field, enter, is_choice = form.form.fields[name], partial(self._enter, name), form.is_choice(name)
            self.fields[name] = widget = (
                widgets.choice(self.widget, enter) if is_choice else widgets.field(self.widget, "", enter)
            )
            if is_choice:
                widget.setMinimumContentsLength(3)
            title = widgets.label(self.widget, "font-size: 8pt;")
            title.setText(field.label)
            row, column = divmod(index, 3)
            grid.addWidget(title, 2 * row, column)
            grid.addWidget(widget, 2 * row + 1, column)
            grid.setColumnStretch(column, 1)
        self.table_button = widgets.button(self.widget, "From a table", "file", self._fill)
        self.ruler_button = widgets.button(self.widget, "Ruler", "", self._measure)
        self.ruler_button.setVisible(bool(form.ruler_field))
        row, column = divmod(len(form.shown), 3)
        grid.addLayout(widgets.row(self.ruler_button, self.table_button), 2 * row + 1, column, 1, 3 - column)
        self.notes = widgets.label(self.widget, widgets.WARNING_STYLE)
        self.results = [ResultView(self.widget) for _ in range(_MOST_RESULTS)]
        layout = widgets.column(self.widget)
        layout.addLayout(grid)
        for widget in (
            self.notes,
            *(view.headline for view in self.results),
            *(one for view in self.results[::-1] for one in view.rest),
        ):
            layout.addWidget(widget)

    def refresh(self) -> None:
        review = self._workspace.review
        self.widget.setEnabled(review is not None and self._workspace.job is None)
        measured, notes = self._form.measure(review) if review else ({}, [])
        texts = self._form.texts(review) if review else {}
        contours = review.names_kept if review and self._form.contour_field else []
        if self._shown == (shown := (review, texts, notes, contours)):
            return
        for name, widget in self.fields.items():
            text, choices = texts.get(name, ""), self._form.form.fields[name].choices or contours
            widget.setEnabled(name not in measured)
            if self._form.is_choice(name):
                titles = list(dict.fromkeys(["", *choices, text]))
                widgets.set_choices(widget, titles)
                widgets.set_chosen(widget, titles.index(text))
            elif review is not self._of or text != self._texts.get(name, ""):
                widget.setText(text)
        self._shown, self._texts, self._of = shown, texts, review
        answers = self._form.answers(review) if review else None
        widgets.show_lines(self.notes, answers.notes if answers else [])
        for index, view in enumerate(self.results):
            view.show(answers.results[index] if answers and index < len(answers.results) else None)

    def _enter(self, name: str) -> None:
        text = self.fields[name].property("currentText" if self._form.is_choice(name) else "text")
        if text != self._texts.get(name, "") and (review := self._workspace.review) and review is self._of:
            with self._workspace.action():
                self._shown = self._of = None  # so that a refused value goes back to what is stored
                self._form.enter(review, {name: text})

    def _measure(self) -> None:
        self._workspace.ruler.measure(self._take_length)

    def _take_length(self, length_mm: float) -> None:
        if review := self._workspace.review:
            self._form.enter(review, {self._form.ruler_field: f"{length_mm / 10:.1f}", self._form.contour_field: ""})

    def _fill(self) -> None:
        if table := self._workspace.host.choose_file(
            "A table with this patient's row", "Tables (*.csv *.tsv *.txt *.xlsx *.xls *.json)"
        ):
            with self._workspace.action():
                if review := self._workspace.review:
                    self._form.fill_from(review, table)


class ResultView:
    def __init__(self, parent: Any) -> None:
        self.headline, self.drawing = widgets.label(parent, _HEADLINE_STYLE), qt.QLabel(parent)
        self.details = widgets.label(parent)
        self.rest = [self.drawing, self.details]

    def show(self, result: Result | None) -> None:
        widgets.show_lines(self.headline, [result.headline] if result else [])
        widgets.show_lines(
            self.details, [f"{result.title}:", *result.lines, result.model] if result and result.model else []
        )
        self.drawing.setVisible(bool(result and result.drawing is not None))
        if result and result.drawing is not None:
            widgets.show_drawing(self.drawing, result.drawing)
