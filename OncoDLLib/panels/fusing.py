"""The overlay's part of the workspace: choosing it, registering it and approving that."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.progress import Progress
from OncoDLLib.core.rigid import Rigid
from OncoDLLib.scene.overlay import Overlay
from OncoDLLib.workflow.fusion import COMPUTED, Alignment, Fusion, refuse_other_patient
from OncoDLLib.workflow.images import Image, Source, find_sources

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace


class Fusing:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.fusion: Fusion | None = None
        self.overlay: Overlay | None = None
        self.opacity, self.is_checkered = 0.5, False

    @property
    def candidates(self) -> list[Source]:
        """The open patient's other images."""
        if not (review := self._workspace.review):
            return []
        own = review.image.source
        others = (one for one in self._workspace.sources if one.series and one.key != own.key)
        return [one for one in others if one.patient.id == own.patient.id]

    @property
    def for_contouring(self) -> Fusion | None:
        """An MR over another image is what the model looks at."""
        return self.fusion if self.fusion and self.fusion.overlay.volume.modality == "MR" else None

    def add_folder(self, folder: Path) -> None:
        def add(found: list[Source]) -> None:
            assert self._workspace.review
            for source in found:
                refuse_other_patient(source, self._workspace.review.image.source)
            known = {source.key for source in self._workspace.sources}
            self._workspace.sources = [*self._workspace.sources, *(one for one in found if one.key not in known)]
            if len(found) == 1:
                self.lay_over(next(one for one in self._workspace.sources if one.key == found[0].key))

        self._workspace.start("Looking for images", lambda progress: find_sources(folder, progress), add)

    def lay_over(self, source: Source | None) -> None:
        with self._workspace.action():
            self.close()
            if source and (review := self._workspace.review):
                refuse_other_patient(source, review.image.source)
                values = review.suv_values(source)
                self._workspace.start(
                    "Loading the overlay", lambda _: source.load(values).fingerprinted(), self._loaded
                )

    def register(self, overlay: Image | None = None) -> None:
        review, overlay = self._workspace.review, overlay or (self.fusion.overlay if self.fusion else None)
        if not (review and overlay):
            return

        def work(progress: Progress) -> Rigid:
            if overlay.volume.modality == "RTDOSE":
                raise OncoDLError("This dose is in another frame of reference. Open the CT that it was calculated on.")
            return self._workspace.worker.call("align", overlay.volume, review.image.volume, progress=progress)

        self._workspace.start(
            "Registering", work, lambda rigid: self._use(Fusion(overlay, Alignment(rigid, COMPUTED, False)))
        )

    def approve(self) -> None:
        with self._workspace.action():
            if self._workspace.review and self.fusion and not self._workspace.job:
                approved = replace(self.fusion, alignment=replace(self.fusion.alignment, approved=True))
                self._workspace.review.save_alignment(approved)
                self.fusion = approved

    def display(self, opacity: float, *, checkered: bool) -> None:
        self.opacity, self.is_checkered = opacity, checkered
        if self.overlay:
            self.overlay.show(opacity, checkered=checkered)

    def close(self) -> None:
        if self.overlay:
            self.overlay.close()
        self.fusion = self.overlay = None

    def _loaded(self, overlay: Image) -> None:
        assert self._workspace.review
        if alignment := self._workspace.review.alignment_of(overlay):
            self._use(Fusion(overlay, alignment))
        else:
            self.register(overlay)

    def _use(self, fusion: Fusion) -> None:
        self.close()
        self.overlay, self.fusion = Overlay(self._workspace.host.scene, fusion), fusion
        self.display(self.opacity, checkered=self.is_checkered)
