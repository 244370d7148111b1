"""Tumours on PET: the projection, the lesions with their uptake, and the click tool."""

from functools import partial
from typing import Any

from OncoDLLib.core.mask import Mask
from OncoDLLib.core.structure import Colour
from OncoDLLib.core.volume import Volume
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.jobs import Background
from OncoDLLib.panels.lesioning import Mode
from OncoDLLib.panels.model_choice import ModelChoice
from OncoDLLib.panels.table import Table
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.tasks.gtv.request import Method
from OncoDLLib.tasks.gtv.uptake import UPTAKE_HEADINGS, uptake_cells
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.lesions import KINDS
from OncoDLLib.workflow.projection import Projection

_METHODS = ("Network", "40 % of SUVmax", "50 % of SUVmax", "SUV 2.5", "SUV 4")
_MODES: dict[Mode, str] = {"new": "New lesion", "add": "Add", "remove": "Remove"}
_SLIDER_STEPS = 10
_NOT_YET = [""] * len(UPTAKE_HEADINGS)

_Measures = tuple[Projection, dict[Mask, list[str]], bytes]


def _measured(
    pet: Volume,
    projection: Projection | None,
    known: dict[Mask, list[str]],
    outlined: list[tuple[Mask, Colour]],
    masks: list[Mask],
) -> _Measures:
    projection = projection or Projection(pet)
    return projection, {mask: known.get(mask) or uptake_cells(mask, pet) for mask in masks}, projection.png(outlined)


class TumourPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace, self._lesioning = workspace, workspace.lesioning
        self._names: list[str] = []
        self._pet_of: object = None
        self._projection: Projection | None = None
        self._uptakes: dict[Mask, list[str]] = {}
        self._drawn: object = None
        self._measuring = Background(self._take_measures, workspace.action)
        self.widget = qt.QWidget(parent)
        self.picture = qt.QLabel(self.widget)
        self.picture.setAlignment(qt.Qt.AlignmentFlag.AlignCenter)
        self.method = widgets.choice(self.widget, self._adjust_method)
        widgets.set_choices(self.method, list(_METHODS))
        self.find_button = widgets.button(self.widget, "Find lesions", "contour", self._find)
        self.model = ModelChoice(workspace, self.widget)
        self.mode_buttons = {
            mode: widgets.button(self.widget, title, "", partial(self._pick, mode)) for mode, title in _MODES.items()
        }
        self.looseness = widgets.slider(self.widget, -_SLIDER_STEPS, _SLIDER_STEPS, self._adjust)
        self.looseness.setTracking(False)
        self.looseness.setPageStep(2)
        self.list = Table(self.widget, 6, self._select)
        self.mark_buttons = {
            kind: widgets.button(self.widget, kind, "", partial(self._lesioning.mark, kind)) for kind in KINDS
        }
        self.limit, self.flags = widgets.label(self.widget), widgets.label(self.widget, widgets.WARNING_STYLE)
        layout = widgets.column(self.widget)
        layout.addWidget(self.model.widget)
        layout.addLayout(widgets.row(self.method, self.find_button))
        layout.addLayout(widgets.row(*self.mode_buttons.values()))
        layout.addLayout(widgets.row(qt.QLabel("Tight", self.widget), self.looseness, qt.QLabel("Loose", self.widget)))
        layout.addWidget(self.list.widget)
        layout.addLayout(widgets.row(*self.mark_buttons.values()))
        for widget in (self.flags, self.picture, self.limit):
            layout.addWidget(widget)

    def refresh(self) -> None:
        workspace, review, pet = self._workspace, self._workspace.review, self._lesioning.pet
        if not (review and pet):
            self._forget()
            return
        self.model.offer(site_models.offered("gtv"), "The usual model")
        chosen = self.model.bundle  # clicks go to the usual network, unless the chosen one takes them too
        self._lesioning.model = chosen.folder if chosen and chosen.card.networks else None
        if self._pet_of is not (source := workspace.fusing.fusion or review.image):
            self._forget()
            self._pet_of = source
        self._names = [name for name, record in review.records.items() if record.spec.is_tumour]
        rows = [
            [name + " (rejected)" * (name not in review.names_kept), *self._uptakes.get(review.masks[name], _NOT_YET)]
            for name in self._names
        ]
        self.list.show(["Lesion", *UPTAKE_HEADINGS], rows, [review.records[name].spec.colour for name in self._names])
        record = review.records[workspace.selected] if workspace.selected in self._names else None
        self.list.select(self._names.index(record.name) if record else -1)
        outlined = [
            (review.masks[name], review.records[name].spec.colour) for name in self._names if name in review.names_kept
        ]
        if self._drawn != (wanted := (outlined, [review.masks[name] for name in self._names])):
            self._drawn = wanted
            self._measuring.start(partial(_measured, pet, self._projection, self._uptakes, *wanted))

        is_idle, model, request = workspace.job is None, record.model if record else None, self._lesioning.request
        can_find = is_idle and review.image.volume.modality == "CT"
        widgets.set_button(
            self.find_button, enabled=can_find, is_next_step=not self._names and not self._lesioning.mode
        )
        for mode, button in self.mode_buttons.items():
            widgets.set_button(
                button, enabled=mode == "new" or model is not None, is_next_step=mode == self._lesioning.mode
            )
        for button in self.mark_buttons.values():
            button.setEnabled(is_idle and record is not None)
        self.looseness.setEnabled(is_idle and model is not None)
        if is_idle and not self.looseness.isSliderDown():
            widgets.set_value(self.looseness, round(_SLIDER_STEPS * request.looseness) if request else 0)
        widgets.show_lines(self.flags, model.flags if model else [])
        widgets.show_lines(self.limit, [f"Model: {model.title}. {model.main_limit}"] if model else [])

    def _forget(self) -> None:
        self._measuring.abandon()
        self._pet_of, self._projection, self._uptakes, self._drawn = None, None, {}, None
        self.picture.clear()

    def _take_measures(self, found: _Measures) -> None:
        self._projection, self._uptakes, png = found
        widgets.show_picture(self.picture, png)
        self.refresh()

    def _find(self) -> None:
        self._workspace.contour("gtv", self.model.bundle)

    def _pick(self, mode: Mode) -> None:
        self._lesioning.pick(None if self._lesioning.mode == mode else mode)

    def _select(self, row: int) -> None:
        self._workspace.select(self._names[row])

    def _adjust_method(self) -> None:
        self._lesioning.method = Method.named(self.method.property("currentText"))
        if self.looseness.isEnabled():
            self._adjust()

    def _adjust(self) -> None:
        self._lesioning.adjust(looseness=self.looseness.property("value") / _SLIDER_STEPS)
