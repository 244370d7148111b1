"""The Contour button, and what to know about the model."""

from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.bundle import SHIPPED_BUNDLES, Bundle
from OncoDLLib.panels import widgets
from OncoDLLib.panels.model_choice import ModelChoice
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.protocol import Protocol
from OncoDLLib.workflow.settings import site_bundle


def _described(name: str, chosen: Bundle | None = None) -> str:
    try:
        card = site_bundle(name, chosen).card
    except OncoDLError as error:
        return str(error)
    return f"Model: {card.title}. {card.main_limit}"


class ContourPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._names: list[str] = []
        self._had_pet = False
        models = {Protocol.named(name).model for name in Protocol.names()}
        self._usual = {model: _described(model) for model in models if (SHIPPED_BUNDLES / model).exists()}
        self.widget, layout = widgets.section(parent, "Contour")
        self.protocol = widgets.choice(self.widget, self.refresh)
        self.contour_button = widgets.button(self.widget, "Contour", "contour", self._contour)
        self.model_choice = ModelChoice(workspace, self.widget)
        self.model = widgets.label(self.widget)
        layout.addLayout(widgets.row(self.protocol, self.contour_button))
        layout.addWidget(self.model_choice.widget)
        layout.addWidget(self.model)

    def refresh(self) -> None:
        review, has_pet = self._workspace.review, self._workspace.lesioning.pet is not None
        protocols = {name: Protocol.named(name) for name in Protocol.names()}
        chosen = self._chosen if self._names else "hippocampus"
        names = [name for name, one in protocols.items() if one.model in self._usual or site_models.offered_for(one)]
        if self._names != names:
            self._names = names
            widgets.set_choices(self.protocol, [protocols[name].title for name in names])
        if has_pet != self._had_pet and (has_pet or chosen == "gtv"):
            chosen = "gtv" if has_pet else "hippocampus"
        widgets.set_chosen(self.protocol, names.index(chosen if chosen in names else "hippocampus"))
        self._had_pet, protocol = has_pet, protocols[self._chosen]
        model = protocol.model
        self.model_choice.offer(site_models.offered_for(protocol), "The usual model" * (model in self._usual))
        fusion = self._workspace.fusing.for_contouring(self._chosen)
        self.contour_button.setText("Contour" + " on the MR" * bool(fusion and fusion.overlay.volume.modality == "MR"))
        can_run = review is not None and self._workspace.job is None and (not fusion or fusion.alignment.approved)
        widgets.set_button(self.contour_button, enabled=can_run, is_next_step=bool(review and not review.records))
        self.model.setText(_described(model, own) if (own := self.model_choice.bundle) else self._usual[model])

    @property
    def _chosen(self) -> str:
        return self._names[self.protocol.property("currentIndex")]

    def _contour(self) -> None:
        self._workspace.contour(self._chosen, self.model_choice.bundle)
