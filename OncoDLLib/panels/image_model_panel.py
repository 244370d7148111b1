"""Predictions from the images, by this site's own models, with their saliency."""

from functools import partial
from typing import Any

import numpy as np

from OncoDLLib.panels import widgets
from OncoDLLib.panels.form_panel import ResultView
from OncoDLLib.panels.model_choice import ModelChoice
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.outcomes import image_case
from OncoDLLib.workflow.outcomes.case_forms import CaseForm

_SALIENCY_TIP = "Where a change in the image would move the score most. It shows neither tumour nor cause."


class ImageModelPanel:
    def __init__(self, workspace: Workspace, parent: Any, form: CaseForm) -> None:
        self._workspace = workspace
        self._tasks = [task for task, own in image_case.FORM_OF.items() if own is form]
        self._shown: object = None
        self._explained: list[str] = []  # the tasks with a saliency that is current
        self.widget, layout = widgets.section(parent, "From the images")
        self.model = ModelChoice(workspace, self.widget)
        self.predict_button = widgets.button(self.widget, "Predict", "contour", self._predict)
        self.saliency_button = widgets.button(self.widget, "Saliency", "", self._toggle_saliency)
        self.saliency_button.setToolTip(_SALIENCY_TIP)
        self.results = {task: ResultView(self.widget) for task in self._tasks}
        layout.addLayout(first_row := widgets.row(self.model.widget, self.predict_button, self.saliency_button))
        first_row.setStretch(0, 1)
        for view in self.results.values():
            for widget in (view.headline, *view.rest):
                layout.addWidget(widget)

    def refresh(self) -> None:
        workspace, review = self._workspace, self._workspace.review
        offered = site_models.offered(*self._tasks)
        kept = {
            task: one
            for task, one in (image_case.kept_results(review) if review else {}).items()
            if task in self._tasks
        }
        self.model.offer(offered)
        self.widget.setVisible(bool(offered or kept))
        is_idle, is_on = review is not None and workspace.job is None, workspace.fusing.shows("SALIENCY")
        widgets.set_button(self.predict_button, enabled=is_idle and bool(offered))
        if review and self._shown != (shown := (review, review.case.record)):
            self._shown, self._explained = (
                shown,
                [task for task, one in kept.items() if one.arrays and image_case.is_current(review, one)],
            )
            for task, view in self.results.items():
                view.show(image_case.shown_result(review, kept[task]) if task in kept else None)
        elif not review:
            self._shown, self._explained = None, []
            for view in self.results.values():
                view.show(None)
        widgets.set_button(
            self.saliency_button, enabled=is_idle and (is_on or bool(self._explained)), is_next_step=is_on
        )

    def _predict(self) -> None:
        workspace = self._workspace
        with workspace.action():
            workspace.fusing.uncover()
            if (
                (review := workspace.review)
                and (bundle := self.model.bundle)
                and workspace.host.prepare_models(bundle.card.packages)
            ):
                question = image_case.Question.of(review, workspace.fusing.fusion, bundle)
                call = partial(workspace.worker.call, "score_images")
                workspace.start(
                    "Starting the model",
                    lambda progress: question.answered(call, progress=progress),
                    lambda answered: answered.keep(review),
                )

    def _toggle_saliency(self) -> None:
        """Of the chosen model's question, if that has one."""
        workspace, chosen = self._workspace, self.model.bundle
        with workspace.action():
            if workspace.fusing.shows("SALIENCY"):
                workspace.fusing.uncover()
            elif (review := workspace.review) and self._explained:
                task = chosen.card.task if chosen and chosen.card.task in self._explained else self._explained[0]
                kept = image_case.kept_results(review)[task]
                if saliency := image_case.saliency_of(review, kept):
                    workspace.fusing.cover(
                        "Saliency, %",
                        saliency,
                        lambda: image_case.kept_results(review)[task] is kept and image_case.is_current(review, kept),
                    )
                    workspace.look_at(
                        saliency.grid.to_patient(np.unravel_index(saliency.voxels.argmax(), saliency.grid.shape))
                    )
                    workspace.tell(_SALIENCY_TIP)
