"""The choice of a clinical question, and its form."""

from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.form_panel import FormPanel
from OncoDLLib.panels.image_model_panel import ImageModelPanel
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.outcomes.forms import FORMS, forms_begun


class PredictPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._of: object = None
        self.widget = qt.QWidget(parent)
        self.question = widgets.choice(self.widget, self.refresh)
        widgets.set_choices(self.question, [name.capitalize() for name in FORMS])
        self.forms = {name: FormPanel(workspace, self.widget, form) for name, form in FORMS.items()}
        self.image_models = {
            name: ImageModelPanel(workspace, self.forms[name].widget, form) for name, form in FORMS.items()
        }
        for name, form in self.forms.items():
            form.widget.layout().insertWidget(1, self.image_models[name].widget)
        layout = widgets.column(self.widget)
        for widget in (self.question, *(form.widget for form in self.forms.values())):
            layout.addWidget(widget)

    def refresh(self) -> None:
        if (review := self._workspace.review) is not self._of and review and (begun := forms_begun(review)):
            widgets.set_chosen(self.question, list(FORMS).index(begun[0].name))
        self._of = review
        for index, form in enumerate(self.forms.values()):
            form.widget.setVisible(index == self.question.property("currentIndex"))
            form.refresh()
        for panel in self.image_models.values():
            panel.refresh()
