"""How a PET became SUV, and the question when it could not."""

from typing import Any

from OncoDLLib.dicom.suv import QUESTIONS, MissingValueError
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.images import Image


class SuvPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self.widget = qt.QWidget(parent)
        self.used = widgets.label(self.widget)
        self.problem = widgets.label(self.widget, widgets.WARNING_STYLE)
        self.question = widgets.choice(self.widget)
        widgets.set_choices(self.question, [name.replace("_", " ") for name in QUESTIONS])
        self.answer = qt.QLineEdit(self.widget)
        self.answer.returnPressed.connect(self._use_answer)
        self.use_button = widgets.button(self.widget, "Use", "accept", self._use_answer)
        self.use_button.setToolTip("Use this value in place of the files'. An empty one goes back to theirs.")
        layout = widgets.column(self.widget)
        layout.addWidget(self.used)
        layout.addWidget(self.problem)
        layout.addLayout(widgets.row(self.question, self.answer, self.use_button))
        self._described: Image | None = None

    def refresh(self) -> None:
        pet = self._pet()
        self.widget.setVisible(pet is not None)
        self.widget.setEnabled(self._workspace.job is None)
        if pet and pet is not self._described:
            widgets.show_lines(self.used, pet.suv.lines if pet.suv else [])
            widgets.show_lines(self.problem, [f"Not SUV. {pet.suv_problem}"] if pet.suv_problem else [])
            if isinstance(pet.suv_problem, MissingValueError):
                widgets.set_chosen(self.question, list(QUESTIONS).index(pet.suv_problem.name))
            self.answer.clear()
        self._described = pet

    def _pet(self) -> Image | None:
        review, fusion = self._workspace.review, self._workspace.fusing.fusion
        images = (fusion.overlay if fusion else None, review.image if review else None)
        return next((image for image in images if image and (image.suv or image.suv_problem)), None)

    def _use_answer(self) -> None:
        if pet := self._pet():
            name = list(QUESTIONS)[self.question.property("currentIndex")]
            self._workspace.enter_suv_value(pet.source, name, self.answer.property("text"))
