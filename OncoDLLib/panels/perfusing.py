"""Lung function's part of the workspace."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.progress import Progress
from OncoDLLib.tasks.lung.anatomy import SIDES
from OncoDLLib.tasks.lung.function import LungFunction
from OncoDLLib.workflow import lung_function
from OncoDLLib.workflow.case_alignments import alignment_of
from OncoDLLib.workflow.fusion import Fusion
from OncoDLLib.workflow.images import Image, Source, find_sources, pick_source
from OncoDLLib.workflow.lung_function import LungCheck, MappedLungs
from OncoDLLib.workflow.protocol import ModelUse, Proposal

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace


class Perfusing:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.function: LungFunction | None = None
        self.model: ModelUse | None = None
        self.checks: dict[str, LungCheck] = {}  # by modality
        self._added: list[Source] = []
        self._made_from: object = None

    @property
    def phase_choices(self) -> dict[str, list[Source]]:
        """Each 4DCT, and each other CT as a pair with the open one."""
        review = self._workspace.review
        if not (review and (own := review.image.source).modality == "CT"):
            return {}
        theirs = [one for one in self._workspace.sources if one.patient.id == own.patient.id]
        scans = {
            f"4DCT of {len(one.phases)} phases, from {one.phases[0].summary}": lung_function.phases_of(one, theirs)
            for one in theirs
            if one.phases
        }
        phases = [phase for scan in scans.values() for phase in scan]
        singles = [
            one
            for one in (*self._added, *self._workspace.fusing.candidates)
            if one.modality == "CT" and one not in phases
        ]
        return scans | {f"This CT and {one.summary}": [own, one] for one in singles}

    @property
    def references(self) -> list[Source]:
        return [one for one in self._workspace.fusing.candidates if one.modality in ("NM", "PT", "RTDOSE")]

    @property
    def applies(self) -> bool:
        review = self._workspace.review
        return bool(review and (SIDES[0] in review.records or self.phase_choices))

    def add_phase_file(self, path: Path) -> None:
        with self._workspace.action():
            self._added.insert(0, pick_source(find_sources(path), modality="CT"))

    def map(self, phases: Sequence[Source], percentile: float, model: Path | None = None) -> None:
        workspace = self._workspace

        def work(image: Image, progress: Progress) -> MappedLungs:
            exhale, inhale = lung_function.exhale_and_inhale(phases, progress)
            call = partial(workspace.worker.call, "map_lungs", model=model)
            return lung_function.map_onto(call, exhale, inhale, image, progress=progress)[-1]

        def done(found: MappedLungs) -> None:
            assert workspace.review
            lung_function.keep(workspace.review, found)
            workspace.show_structures(page="Lungs")
            self.refresh()
            self.show("perfusion")
            self.contour(percentile)

        with workspace.action():
            if workspace.review and workspace.host.prepare_models():
                workspace.start("Reading the phases", partial(work, workspace.review.image), done)

    def show(self, kind: str) -> None:
        with self._workspace.action():
            self._show(kind)

    def contour(self, percentile: float) -> None:
        workspace, function, model = self._workspace, self.function, self.model

        def done(proposal: Proposal) -> None:
            assert workspace.review
            lung_function.take_well_perfused(workspace.review, proposal)
            workspace.receipt = None
            workspace.show_structures(proposal.specs[0].name, page="Lungs")

        if function and model:
            workspace.start("Contouring", lambda _: lung_function.well_perfused(function, model, percentile), done)

    def compare(self, source: Source) -> None:
        """With a dose, or with a SPECT, which is first registered and approved if nothing aligns it."""
        workspace, review, function = self._workspace, self._workspace.review, self.function
        if not (review and function):
            return

        def work(_: Progress) -> LungCheck | None:
            other = source.load(review.suv_values(source))
            if source.modality == "RTDOSE":
                return lung_function.dose_check(function, review.image, other)
            alignment = alignment_of(review, other)
            return (
                lung_function.spect_check(function, review.image, Fusion(other, alignment))
                if alignment and alignment.approved
                else None
            )

        def done(check: LungCheck | None) -> None:
            if check is None:
                workspace.page = "Patient"
                workspace.fusing.lay_over(source)
            elif function is self.function:
                self.checks["RTDOSE" if source.modality == "RTDOSE" else "NM"] = check

        workspace.start("Comparing", work, done)

    def refresh(self) -> None:
        """The figures and the overlay follow the lungs' contours."""
        review, fusing = self._workspace.review, self._workspace.fusing
        result = review and lung_function.kept_result(review)
        lungs = [review.masks[name] for name in SIDES if name in review.names_kept] if review and result else []
        if self._made_from == (result, lungs):
            return
        self._made_from, self.function, self.model, self.checks = (result, lungs), None, None, {}
        kind = fusing.fusion.overlay.volume.modality.lower() if fusing.fusion else ""
        if kind in lung_function.KINDS:
            fusing.close()
        if review and result:
            try:
                self.function, self.model = lung_function.kept_function(review)
            except OncoDLError as error:
                self._workspace.tell(str(error))
        if kind in lung_function.KINDS:
            self._show(kind)

    def _show(self, kind: str) -> None:
        if function := self.function:
            title = f"Synthetic {kind}, {function.mapped.unit_of(kind)}"
            self._workspace.fusing.show_computed(title, function.shown(getattr(function.mapped, kind)))

    def close(self) -> None:
        self._added, self._made_from, self.function, self.model, self.checks = [], None, None, None, {}
