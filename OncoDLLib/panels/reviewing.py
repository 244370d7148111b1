"""The click-through review's part of the workspace: moving about, deciding, computed edits and signing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.scene import slice_views
from OncoDLLib.workflow import editing
from OncoDLLib.workflow.case_format import StoredMask
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.sign_off import sign
from OncoDLLib.workflow.uncertainty import least_certain_points_mm

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace

_DOUBT_COLOUR, _BEFORE_COLOUR = (255, 30, 30), (255, 255, 255)


class Reviewing:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.shows_doubt = self.shows_before = False
        self._guides: dict[str, tuple[object, StoredMask | None]] = {}
        self._doubt_visit: tuple[StoredMask | None, int] = None, 0

    def step_structure(self, step: int) -> None:
        if (review := self._workspace.review) and self._workspace.selected:
            names = list(review.records)
            self._workspace.select(names[(names.index(self._workspace.selected) + step) % len(names)])

    def step_slice(self, step: int) -> None:
        if (review := self._workspace.review) and (shown := self._workspace.shown):
            grid = review.image.volume.grid
            slice_views.step_slices(slice_views.view_of_slices(shown.scene, grid), grid, shown.view.grid, step)
            review.note_activity()

    def accept(self) -> None:
        """Then on to the next structure that awaits a decision."""
        self._change(Review.accept, moves_on=True)

    def reject(self) -> None:
        self._change(Review.reject, moves_on=True)

    def accept_all(self) -> None:
        self._change(lambda review, _: self._workspace.tell(" ".join(review.accept_all())), moves_on=True)

    def undo(self, *, redo: bool = False) -> None:
        self._change(lambda review, _: review.undo(redo=redo))

    def revert(self) -> None:
        self._change(editing.revert)

    def fill_between(self) -> None:
        self._change(editing.fill_between)

    def apply_margin(self, margin_mm: float) -> None:
        self._change(lambda review, name: editing.apply_margin(review, name, margin_mm))

    def combine(self, operation: str, other: str) -> None:
        self._change(lambda review, name: editing.combine(review, name, operation, other))

    def grade(self, grade: str) -> None:
        self._change(lambda review, name: review.annotate(name, grade=grade))

    def rename(self, new_name: str) -> None:
        self._change(lambda review, name: review.rename(name, new_name))

    def delete(self) -> None:
        if (selected := self._workspace.selected) and self._workspace.host.confirm("Delete the selected structure?"):
            self._change(lambda review, _: review.delete(selected))

    def add(self, name: str) -> None:
        with self._workspace.action():
            if (review := self._workspace.review) and self._workspace.can_act:
                self._workspace.show_structures(review.add(name))

    def sign(self, reviewer: str) -> None:
        with self._workspace.action():
            if (review := self._workspace.review) and self._workspace.can_act:
                sign(review, reviewer)

    def show_guides(self, *, doubt: bool, before: bool) -> None:
        with self._workspace.action():
            self.shows_doubt, self.shows_before = doubt, before

    def go_to_least_certain(self) -> None:
        """Each further call goes on to the next least certain slice."""
        with self._workspace.action():
            if (review := self._workspace.review) and (name := self._workspace.selected):
                if not (points_mm := least_certain_points_mm(review.doubt(name))):
                    raise OncoDLError(f"No network drew {name}, so it has no uncertainty to show.")
                doubt, (visited, rank) = review.records[name].doubt, self._doubt_visit
                rank = (rank + 1) % len(points_mm) if visited == doubt else 0
                self._doubt_visit, self.shows_doubt = (doubt, rank), True
                self._workspace.look_at(points_mm[rank])
                self._workspace.tell(f"{name}: least certain slice {rank + 1} of {len(points_mm)}.")

    def refresh_guides(self) -> None:
        review, shown, name = self._workspace.review, self._workspace.shown, self._workspace.selected
        if not (review and shown):
            return
        record = review.records[name] if name else None
        wanted = {
            "uncertain": (record.doubt if record and self.shows_doubt else None, _DOUBT_COLOUR),
            "before": (record.first_mask if record and self.shows_before else None, _BEFORE_COLOUR),
        }
        for guide, (stored, colour) in wanted.items():
            if self._guides.get(guide) != (shown.guide_node.GetID(), stored):
                self._guides[guide] = shown.guide_node.GetID(), stored
                mask = review.case.mask(stored, review.image.volume.grid) if stored else None
                shown.show_guide(guide, mask, colour, filled=guide == "uncertain")

    def forget_guides(self) -> None:
        self._guides.clear()

    def _change(self, change: Callable[[Review, str], str | None], *, moves_on: bool = False) -> None:
        """change may return the structure to select afterwards."""
        workspace = self._workspace
        with workspace.action():
            if not ((review := workspace.review) and (selected := workspace.selected) and workspace.can_act):
                return
            names, workspace.receipt = list(review.records), None
            touched = change(review, selected)
            waiting = review.names_in("proposed", "edited")
            if moves_on and waiting:
                later = [name for name in waiting if names.index(name) > names.index(selected)]
                workspace.show_structure((later or waiting)[0])
            elif names != list(review.records):
                workspace.show_structures(touched)
            elif touched and touched != selected:
                workspace.show_structure(touched)
