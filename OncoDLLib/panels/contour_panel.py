"""The Contour button, and what to know about the model."""

from typing import Any

from OncoDLLib.models.bundle import Bundle
from OncoDLLib.panels import widgets
from OncoDLLib.panels.workspace import PROTOCOL, Workspace
from OncoDLLib.workflow.protocol import Protocol


class ContourPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        protocol = Protocol.named(PROTOCOL)
        self._title = f"Contour {protocol.title.lower()}"
        self._card = Bundle.open(protocol.model).card
        self.widget, layout = widgets.section(parent, "2  Contour")
        self.contour_button = widgets.button(self.widget, self._title, "contour", self._contour)
        self.model = widgets.label(self.widget)
        layout.addWidget(self.contour_button)
        layout.addWidget(self.model)

    def refresh(self) -> None:
        review = self._workspace.review
        fusion = self._workspace.fusing.for_contouring
        self.contour_button.setText(self._title + " on the MR" * bool(fusion))
        can_run = review is not None and self._workspace.job is None and (not fusion or fusion.alignment.approved)
        widgets.set_button(self.contour_button, enabled=can_run, is_next_step=bool(review and not review.records))
        used = [record.model for record in review.records.values() if record.model] if review else []
        model = used[0] if used else self._card
        drawn_on = f" Drawn on {used[0].drawn_on}." if used and used[0].drawn_on else ""
        self.model.setText(f"Model: {model.title}. {model.main_limit}{drawn_on}")

    def _contour(self) -> None:
        self._workspace.contour()
