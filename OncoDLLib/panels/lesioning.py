"""The lesion tool's part of the workspace: clicks, the slider, and marking."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.volume import Volume
from OncoDLLib.panels.binding import qt
from OncoDLLib.scene.clicks import Clicks
from OncoDLLib.tasks.gtv.request import LesionRequest, Method
from OncoDLLib.tasks.gtv.uptake import hottest_point_mm
from OncoDLLib.workflow import lesions
from OncoDLLib.workflow.protocol import Proposal, StructureSpec

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace

Mode = Literal["new", "add", "remove"]


class Lesioning:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.method = Method()
        self.model: Path | None = None
        self._mode: Mode = "new"
        self._requests: dict[str, LesionRequest] = {}
        self._clicks: dict[bool, Clicks] = {}  # by whether they are inside
        self._shown: object = None
        self._clicked: list[np.ndarray] = []
        # A click is dealt with once the view has finished with it, and any earlier one has been answered.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._on_timer)

    @property
    def pet(self) -> Volume | None:
        """For looking at, whether or not its registration is approved."""
        review, fusion = self._workspace.review, self._workspace.fusing.fusion
        if review and review.image.volume.modality == "PT":
            return None if review.image.suv_problem else review.image.volume
        return fusion.volume if fusion and fusion.overlay.suv else None

    @property
    def mode(self) -> Mode | None:
        return self._mode if any(clicks.is_placing for clicks in self._clicks.values()) else None

    @property
    def request(self) -> LesionRequest | None:
        return self._requests.get(self._workspace.selected or "")

    def pick(self, mode: Mode | None) -> None:
        """What a click in the views does from now on."""
        with self._workspace.action():
            self.stop()
            if mode and (review := self._workspace.review) and self._workspace.host.prepare_models():
                lesions.pet_for(review.image, self._workspace.fusing.fusion)
                self._workspace.host.use_tool("Navigate")
                self._place(mode)
                self._workspace.page = "Tumour"

    def stop(self) -> None:
        for clicks in self._clicks.values():
            clicks.stop()

    def adjust(self, *, looseness: float) -> None:
        with self._workspace.action():
            self._run(replace(self._selected_request(), looseness=looseness, method=self.method), is_new=False)

    def mark(self, kind: str) -> None:
        workspace = self._workspace
        with workspace.action():
            if (review := workspace.review) and (name := workspace.selected) and workspace.can_act:
                self.stop()
                renamed = lesions.mark(review, name, kind)
                if name in self._requests:
                    self._requests[renamed] = self._requests.pop(name)
                unmarked = [one for one in review.names_kept if review.records[one].spec.is_unmarked]
                workspace.show_structures(unmarked[0] if unmarked else renamed, page="Tumour" if unmarked else "Review")

    def refresh(self) -> None:
        review = self._workspace.review
        self._requests = {name: one for name, one in self._requests.items() if review and name in review.records}
        if self._clicks and self._shown != (request := self.request) and not (self._workspace.job or self._clicked):
            self._shown = request
            self._clicks[True].show(request.inside_mm if request else ())
            self._clicks[False].show(request.outside_mm if request else ())

    def forget_clicks(self) -> None:
        self._requests = {}

    def close(self) -> None:
        self._timer.stop()
        for clicks in self._clicks.values():
            clicks.close()
        self._clicks, self._requests, self._clicked, self._shown = {}, {}, [], None

    def _place(self, mode: Mode) -> None:
        colours = {True: (60, 255, 90), False: (60, 160, 255)}
        self._clicks = self._clicks or {
            key: Clicks(self._workspace.host.scene, colour, self._on_click) for key, colour in colours.items()
        }
        self._mode = mode
        self._clicks[mode != "remove"].start()

    def _on_click(self, point_mm: np.ndarray) -> None:
        self._clicked.append(point_mm)
        self._timer.start(0)

    def _on_timer(self) -> None:
        if self._workspace.job:
            self._timer.start(20)
        elif self._clicked:
            with self._workspace.action():
                x, y, z = self._clicked.pop(0).tolist()
                self._shown = "a click that may not be kept"
                self._take_click((x, y, z))
            self._timer.start(0)

    def _take_click(self, point_mm: tuple[float, float, float]) -> None:
        if self._mode == "new":
            self._run(LesionRequest((point_mm,), method=self.method), is_new=True)
        elif self._mode == "add":
            request = self._selected_request()
            self._run(replace(request, inside_mm=(*request.inside_mm, point_mm)), is_new=False)
        else:
            request = self._selected_request()
            self._run(replace(request, outside_mm=(*request.outside_mm, point_mm)), is_new=False)

    def _selected_request(self) -> LesionRequest:
        """For a lesion whose clicks are not known, its hottest point stands for them."""
        review, name = self._workspace.review, self._workspace.selected
        if not (review and name and review.records[name].spec.is_tumour and review.records[name].model):
            raise OncoDLError("Select a lesion that was contoured on the PET, or click on a new one.")
        pet = lesions.pet_for(review.image, self._workspace.fusing.fusion)
        return self.request or LesionRequest((hottest_point_mm(review.first_mask(name), pet),), method=self.method)

    def _run(self, request: LesionRequest, *, is_new: bool) -> None:
        workspace, review, fusion = self._workspace, self._workspace.review, self._workspace.fusing.fusion
        assert review
        spec: StructureSpec = lesions.new_lesion(review) if is_new else review.records[workspace.selected or ""].spec

        def done(proposal: Proposal) -> None:
            self._requests[spec.name], workspace.receipt = request, None
            if is_new:
                review.propose(proposal)
                workspace.show_structures(spec.name, page="Tumour", centre=False)
                self._place("add")
            else:
                review.redraw(proposal)

        call = partial(workspace.worker.call, "lesion_at", model=self.model)
        workspace.start(
            "Contouring the lesion",
            lambda progress: lesions.propose_at(call, review.image, fusion, request, spec, progress=progress),
            done,
        )
