"""Signing the review, its report, and going on to the next patient."""

import getpass
from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace


class SignPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self.widget = qt.QWidget(parent)
        self.reviewer = widgets.field(self.widget, getpass.getuser())
        self.reviewer.setToolTip("Your name. The system account is recorded too.")
        self.sign_button = widgets.button(self.widget, "Sign", "draw", self._sign)
        self.report_button = widgets.button(self.widget, "Report", "file", self._report)
        self.next_button = widgets.button(self.widget, "Next", "head", self._next)
        self.signed = widgets.label(self.widget, widgets.SUCCESS_STYLE)
        layout = widgets.column(self.widget)
        layout.addLayout(widgets.row(self.reviewer, self.sign_button, self.report_button, self.next_button))
        layout.addWidget(self.signed)

    def refresh(self) -> None:
        review, is_idle = self._workspace.review, self._workspace.job is None
        signed = review.sign_off if review else None
        is_decided = bool(review and review.names_in("accepted") and not review.names_in("proposed", "edited"))
        widgets.set_button(self.sign_button, enabled=is_idle and is_decided and not signed, is_next_step=is_decided)
        self.report_button.setEnabled(is_idle and bool(review and review.records))
        has_next = self._workspace.queue.neighbour(1) is not None
        widgets.set_button(
            self.next_button, enabled=is_idle and has_next, is_next_step=bool(signed and self._workspace.receipt)
        )
        widgets.show_lines(self.signed, [str(signed or "")])

    def _sign(self) -> None:
        self.reviewer.clearFocus()
        self._workspace.reviewing.sign(self.reviewer.property("text"))

    def _report(self) -> None:
        if folder := self._workspace.host.choose_folder("Write the report into which folder?", None):
            self._workspace.exporting.report(folder)

    def _next(self) -> None:
        self._workspace.queue.step(1)
