"""The export's part of the workspace."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from OncoDLLib.core.files import data_folder, safe_name
from OncoDLLib.core.progress import Progress
from OncoDLLib.workflow.export import ExportOptions, Receipt, export_registration
from OncoDLLib.workflow.reports.case_report import write_case_report
from OncoDLLib.workflow.settings import Settings

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace


class Exporting:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def export(self, folder: Path, options: ExportOptions | None = None) -> None:
        if review := self._workspace.review:
            self._start("Exporting", lambda _: review.export(folder, _for_this_site(options)))

    def send(self, destination: str, options: ExportOptions, *, with_images: bool) -> None:
        def work(progress: Progress) -> Receipt:
            review = self._workspace.review
            assert review
            if series := review.image.source.series if with_images else None:
                series.refuse_if_replaced()
            receipt = review.export(_outbox(), _for_this_site(options))
            return self._sent(receipt, series.paths if series else [], destination, progress)

        self._start("Sending", work)

    def export_registration(self, folder: Path | None, destination: str | None) -> None:
        review, fusion = self._workspace.review, self._workspace.fusing.fusion

        def work(progress: Progress) -> Receipt:
            assert review and fusion
            receipt = export_registration(review.image, fusion, folder or _outbox())
            return self._sent(receipt, [], destination, progress) if destination else receipt

        self._start("Exporting", work)

    def report(self, folder: Path) -> None:
        if review := self._workspace.review:
            fusion = self._workspace.fusing.fusion
            checks = replace(
                self._workspace.checking.checks,
                pet=self._workspace.lesioning.pet if not fusion or fusion.alignment.approved else None,
                lungs=list(self._workspace.perfusing.checks.values()),
            )
            name = f"report_{safe_name(review.image.source.patient.id)}_{datetime.now():%Y%m%d-%H%M%S}.html"
            self._workspace.start(
                "Writing the report",
                lambda _: f"Wrote {write_case_report(review, folder / name, checks)}",
                self._workspace.tell,
                can_cancel=False,
            )

    def echo(self, destination: str) -> None:
        def work(_: Progress) -> str:
            from OncoDLLib.workflow.sending import check_connection

            return check_connection(destination, Settings.of_this_site())

        self._workspace.start("Testing the connection", work, self._workspace.tell)

    def _sent(self, receipt: Receipt, images: list[Path], destination: str, progress: Progress) -> Receipt:
        from OncoDLLib.workflow.sending import send_files

        assert self._workspace.review
        case = self._workspace.review.case
        sent = send_files([*images, *receipt.files], destination, Settings.of_this_site(), progress=progress)
        case.save(case.record, "send", files=[str(path) for path in receipt.files], receipt=list(sent.notes))
        return replace(receipt, source="\n".join([*sent.notes, receipt.source]))

    def _start(self, step: str, work: Callable[[Progress], Receipt]) -> None:
        if review := self._workspace.review:
            self._workspace.receipt = None
            self._workspace.start(
                step, work, lambda receipt: self._done(receipt, review.masks is masks), can_cancel=False
            )
            masks = review.masks

    def _done(self, receipt: Receipt, is_unchanged: bool) -> None:
        if not is_unchanged:
            receipt.notes.insert(0, "You edited a structure during the export. The file holds it as it was accepted.")
        self._workspace.receipt = receipt


def _for_this_site(options: ExportOptions | None) -> ExportOptions:
    return replace(options or ExportOptions(), keyholes=Settings.of_this_site().keyholes)


def _outbox() -> Path:
    """A copy of everything that is sent stays here."""
    return data_folder() / "sent"
