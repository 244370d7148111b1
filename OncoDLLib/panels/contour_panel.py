"""The Contour button, and what to know about the model."""

from typing import Any

from OncoDLLib.models.bundle import Bundle
from OncoDLLib.panels import widgets
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.protocol import Protocol


class ContourPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._names = Protocol.names()
        protocols = [Protocol.named(name) for name in self._names]
        self._cards = [Bundle.open(protocol.model).card for protocol in protocols]
        self.widget, layout = widgets.section(parent, "Contour")
        self.protocol = widgets.choice(self.widget, self.refresh)
        widgets.set_choices(self.protocol, [protocol.title for protocol in protocols])
        widgets.set_chosen(self.protocol, self._names.index("hippocampus"))
        self.contour_button = widgets.button(self.widget, "Contour", "contour", self._contour)
        self.model = widgets.label(self.widget)
        layout.addLayout(widgets.row(self.protocol, self.contour_button))
        layout.addWidget(self.model)

    def refresh(self) -> None:
        review = self._workspace.review
        fusion = self._workspace.fusing.for_contouring
        self.contour_button.setText("Contour" + " on the MR" * bool(fusion))
        can_run = review is not None and self._workspace.job is None and (not fusion or fusion.alignment.approved)
        widgets.set_button(self.contour_button, enabled=can_run, is_next_step=bool(review and not review.records))
        card = self._cards[self.protocol.property("currentIndex")]
        self.model.setText(f"Model: {card.title}. {card.main_limit}")

    def _contour(self) -> None:
        self._workspace.contour(self._names[self.protocol.property("currentIndex")])
