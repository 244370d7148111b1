"""The overlay's part of the workspace: choosing it, registering it and approving that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.plots import ticks
from OncoDLLib.core.progress import Progress
from OncoDLLib.core.rigid import Rigid
from OncoDLLib.core.volume import Volume
from OncoDLLib.scene.overlay import Overlay
from OncoDLLib.workflow.case_alignments import alignment_of, save_alignment
from OncoDLLib.workflow.fusion import COMPUTED, SHARED_FRAME, Alignment, Fusion, refuse_other_patient
from OncoDLLib.workflow.images import Image, Source, find_sources
from OncoDLLib.workflow.protocol import Protocol

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace

_MOST_ISODOSES = 12


class Fusing:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.fusion: Fusion | None = None
        self.overlay: Overlay | None = None
        self.opacity, self.is_checkered = 0.5, False
        self.isodoses_gy: list[float] = []
        self._covered: tuple[Fusion | None, Callable[[], bool]] | None = None

    @property
    def candidates(self) -> list[Source]:
        """The open patient's other images."""
        if not (review := self._workspace.review):
            return []
        own = review.image.source
        others = (one for one in self._workspace.sources if one.series and one.key != own.key)
        return [one for one in others if one.patient.id == own.patient.id]

    def for_contouring(self, protocol: str) -> Fusion | None:
        """The overlay, if it is what the protocol's model looks at."""
        is_wanted = self.fusion and self.fusion.overlay.volume.modality == Protocol.named(protocol).overlay
        return self.fusion if is_wanted else None

    def lay_over_own_pet(self) -> None:
        """A PET/CT opens fused."""
        if (review := self._workspace.review) and review.image.volume.modality == "CT":
            own, pets = review.image.source.series, [one for one in self.candidates if one.modality == "PT"]
            if len(pets) == 1 and own and pets[0].series and pets[0].series.frame_uid == own.frame_uid:
                self.lay_over(pets[0])

    def add_folder(self, folder: Path, *, lay_over: bool = True) -> None:
        def add(found: list[Source]) -> None:
            assert self._workspace.review
            for source in found:
                refuse_other_patient(source, self._workspace.review.image.source)
            known = {source.key for source in self._workspace.sources}
            self._workspace.sources = [*self._workspace.sources, *(one for one in found if one.key not in known)]
            self._workspace.review.enlist(self._workspace.sources)
            if len(found) == 1 and lay_over:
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
                save_alignment(self._workspace.review, approved)
                self.fusion = approved

    def display(self, opacity: float, *, checkered: bool) -> None:
        self.opacity, self.is_checkered = opacity, checkered
        if self.overlay:
            self.overlay.show(opacity, checkered=checkered)

    def show_aligned(self, image: Image) -> None:
        """An image that is known to share the frame of reference."""
        self._use(Fusion(image, SHARED_FRAME))

    def show_computed(self, title: str, volume: Volume) -> None:
        self.show_aligned(Image(Source(title, Patient(), title, volume.modality, []), volume))

    def cover(self, title: str, volume: Volume, is_current: Callable[[], bool]) -> None:
        """Shown in place of the overlay, until it is uncovered or is no longer current."""
        self.uncover()
        beneath = self.fusion
        self.show_computed(title, volume)
        self._covered = beneath, is_current

    def uncover(self) -> None:
        if covered := self._covered:
            self.close()
            if covered[0]:
                self._use(covered[0])

    def refresh(self) -> None:
        if self._covered and not self._covered[1]():
            self.uncover()

    def shows(self, modality: str) -> bool:
        return bool(self.fusion and self.fusion.overlay.volume.modality == modality)

    def set_isodoses(self, typed: list[str]) -> None:
        with self._workspace.action():
            try:
                self.isodoses_gy = [
                    float(word.replace(",", ".")) for word in typed[:_MOST_ISODOSES] if word.lower() != "gy"
                ]
            except ValueError as error:
                raise OncoDLError("Give the isodose levels as numbers in Gy, with spaces between them.") from error
            self.draw_isodoses()

    def draw_isodoses(self) -> None:
        """Each line has the wash's colour at its level."""
        if not (shown := self._workspace.shown):
            return
        shown.isodoses.clear()
        if self.fusion and self.overlay and self.fusion.overlay.volume.modality == "RTDOSE":
            colours = self.overlay.colours
            for gy in self.isodoses_gy:
                place = np.clip(gy / self.overlay.window.width, 0, 1) if np.isfinite(gy) else 0
                shown.isodoses.show_level(
                    f"{gy:g} Gy", self.fusion.volume, gy, colours[round(place * (len(colours) - 1))]
                )

    def close(self) -> None:
        if self.overlay:
            self.overlay.close()
        self.fusion = self.overlay = self._covered = None
        self.draw_isodoses()

    def _loaded(self, overlay: Image) -> None:
        assert self._workspace.review
        if alignment := alignment_of(self._workspace.review, overlay):
            self._use(Fusion(overlay, alignment))
        else:
            self.register(overlay)

    def _use(self, fusion: Fusion) -> None:
        self.close()
        self.overlay, self.fusion = Overlay(self._workspace.host.scene, fusion), fusion
        self.display(self.opacity, checkered=self.is_checkered)
        if fusion.overlay.volume.modality == "PT" and self._workspace.shown:
            self._workspace.shown.set_window("Soft tissue")
        if fusion.overlay.volume.modality == "RTDOSE":
            self.isodoses_gy = [gy for gy in ticks(0, float(fusion.overlay.volume.voxels.max())) if gy > 0]
            self.draw_isodoses()
