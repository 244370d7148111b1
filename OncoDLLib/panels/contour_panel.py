"""The Contour button, and what to know about the model."""

from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.panels import widgets
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.protocol import Protocol
from OncoDLLib.workflow.settings import site_bundle


def _described(model: str) -> str:
    try:
        card = site_bundle(model).card
    except OncoDLError as error:
        return str(error)
    return f"Model: {card.title}. {card.main_limit}"


class ContourPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._names, self._had_pet = Protocol.names(), False
        protocols = [Protocol.named(name) for name in self._names]
        self._models = [_described(protocol.model) for protocol in protocols]
        self.widget, layout = widgets.section(parent, "Contour")
        self.protocol = widgets.choice(self.widget, self.refresh)
        widgets.set_choices(self.protocol, [protocol.title for protocol in protocols])
        widgets.set_chosen(self.protocol, self._names.index("hippocampus"))
        self.contour_button = widgets.button(self.widget, "Contour", "contour", self._contour)
        self.model = widgets.label(self.widget)
        layout.addLayout(widgets.row(self.protocol, self.contour_button))
        layout.addWidget(self.model)

    def refresh(self) -> None:
        review, has_pet = self._workspace.review, self._workspace.lesioning.pet is not None
        if has_pet != self._had_pet and (has_pet or self._names[self.protocol.property("currentIndex")] == "gtv"):
            widgets.set_chosen(self.protocol, self._names.index("gtv" if has_pet else "hippocampus"))
        self._had_pet = has_pet
        fusion = self._workspace.fusing.for_contouring(self._names[self.protocol.property("currentIndex")])
        self.contour_button.setText("Contour" + " on the MR" * bool(fusion and fusion.overlay.volume.modality == "MR"))
        can_run = review is not None and self._workspace.job is None and (not fusion or fusion.alignment.approved)
        widgets.set_button(self.contour_button, enabled=can_run, is_next_step=bool(review and not review.records))
        self.model.setText(self._models[self.protocol.property("currentIndex")])

    def _contour(self) -> None:
        self._workspace.contour(self._names[self.protocol.property("currentIndex")])
