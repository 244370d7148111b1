"""The worklist."""

from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.table import Table
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.worklist import Entry, stage_of


class WorklistPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace, self._queue = workspace, workspace.queue
        self._listed: list[Entry] = []
        self.widget, layout = widgets.section(parent, "Worklist")
        self.list = Table(self.widget, 8, self._on_row)
        self.shows_signed = widgets.switch(self.widget, "Signed too", self.refresh)
        self.open_button = widgets.button(self.widget, "Open", "head", self._open)
        self.remove_button = widgets.button(self.widget, "Remove", "reject", self._remove)
        self.remove_button.setToolTip("Take it off the list. Its contours and history are kept.")
        self.list.widget.cellDoubleClicked.connect(self._open)
        layout.addWidget(self.list.widget)
        layout.addLayout(widgets.row(self.shows_signed, self.open_button, self.remove_button))

    def refresh(self) -> None:
        review, current, chosen = self._workspace.review, self._queue.current, self._chosen()
        self._listed = [
            entry
            for entry in self._queue.entries
            if entry.stage != "signed" or entry is current or self.shows_signed.isChecked()
        ]
        stages = [
            stage_of(review.case.record, entry.listing.image) if review and entry is current else entry.stage
            for entry in self._listed
        ]
        rows = [
            [
                f"{'> ' * (entry is current)}{entry.patient}" if entry.patient.id else entry.summary,
                f"{entry.listing.added.astimezone():%d %b}",
                stage,
            ]
            for entry, stage in zip(self._listed, stages, strict=True)
        ]
        self.list.show(["Patient", "Added", "State"], rows)
        self.list.select(next((row for row, one in enumerate(self._listed) if chosen and one.case == chosen.case), -1))
        self.widget.setVisible(bool(self._queue.entries))
        for widget in (self.open_button, self.remove_button):
            widget.setEnabled(self._workspace.job is None and self._chosen() is not None)

    def _chosen(self) -> Entry | None:
        return self._listed[self.list.row] if 0 <= self.list.row < len(self._listed) else None

    def _on_row(self, _: int) -> None:
        self.refresh()

    def _open(self) -> None:
        if entry := self._chosen():
            self._queue.open(entry)

    def _remove(self) -> None:
        if entry := self._chosen():
            self._queue.remove(entry)
