"""What the panels show and do. Every action reports its own errors, since Slicer would only print them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from OncoDLLib.contours.lint import lint
from OncoDLLib.core.errors import OncoDLError, plain_message
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.progress import Progress
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.scan import StructureSetFile
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.checking import Checking
from OncoDLLib.panels.exporting import Exporting
from OncoDLLib.panels.fusing import Fusing
from OncoDLLib.panels.host import Host
from OncoDLLib.panels.jobs import Job
from OncoDLLib.panels.lesioning import Lesioning
from OncoDLLib.panels.perfusing import Perfusing
from OncoDLLib.panels.reviewing import Reviewing
from OncoDLLib.panels.ruler import Ruler
from OncoDLLib.panels.work_queue import WorkQueue
from OncoDLLib.scene import slice_views
from OncoDLLib.scene.case_scene import CaseScene, ready_to_draw, ready_to_show
from OncoDLLib.workflow.case import case_path, packed_mask
from OncoDLLib.workflow.export import Receipt
from OncoDLLib.workflow.images import Image, Source, find_sources, obvious_source, pick_source
from OncoDLLib.workflow.lesions import take_proposal
from OncoDLLib.workflow.planning import propose
from OncoDLLib.workflow.protocol import Proposal, Protocol
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.settings import site_bundle
from OncoDLLib.workflow.transfer import take_in
from OncoDLLib.workflow.worker import Worker

_REVIEW_FIELD_MM = 150


def ready_to_take(proposal: Proposal) -> Proposal:
    """What would freeze the window, done ahead in the job's thread."""
    for mask in (*proposal.masks.values(), *proposal.doubts.values()):
        packed_mask(mask)
    lint({spec.name: proposal.masks[spec.name] for spec in proposal.specs if not spec.recipe})
    ready_to_draw(proposal.masks.values())
    return proposal


class Workspace:
    def __init__(self, host: Host, worker: Worker) -> None:
        self.host, self.worker = host, worker
        self.listeners: list[Callable[[], None]] = []
        self.show_progress: Callable[[], None] = lambda: None
        self.sources: list[Source] = []
        self.review: Review | None = None
        self.shown: CaseScene | None = None
        self.selected: str | None = None
        self.job: Job | None = None
        self.receipt: Receipt | None = None
        self.error = self.notice = ""
        self.fills_gaps = False
        self.chosen_models: dict[tuple[str, ...], int] = {}
        self.page, self._wanted_window = "Patient", ""
        self.savers: list[Callable[[], None]] = []  # for what is being typed, ahead of each action
        self.fusing, self.exporting, self.reviewing = Fusing(self), Exporting(self), Reviewing(self)
        self.checking, self.lesioning, self.queue = Checking(self), Lesioning(self), WorkQueue(self)
        self.perfusing, self.ruler = Perfusing(self), Ruler(self)
        self._on_job_done: Callable[[Any], None] | None = None
        # A tool changes a segment in several steps; the result is read once control is back in the event loop.
        self._edit_timer = qt.QTimer()
        self._edit_timer.setSingleShot(True)
        self._edit_timer.timeout.connect(self._on_edit_timer)
        self._has_unread_edits = False

    def open_path(self, path: Path, *, series: str | None = None, modality: str | None = None) -> None:
        def offer(sources: list[Source]) -> None:
            self._offer(sources, pick_source(sources, series=series, modality=modality) if series or modality else None)

        self.start("Looking for images", lambda progress: find_sources(path, progress), offer)

    def open_demo(self) -> None:
        def find(progress: Progress) -> list[Source]:
            folder = data_folder() / "demo"
            if not any(folder.glob("*.dcm")):
                self.worker.call("write_demo_patient", folder, progress=progress)
            return find_sources(folder, progress)

        with self.action():
            if self.host.prepare_models():
                self.open_found(find)

    def open_found(self, find: Callable[[Progress], list[Source]], first_file: Path | None = None) -> None:
        """Open what find returns, or offer the choice. The open patient stays until it has found something."""

        def offer(sources: list[Source]) -> None:
            meant = [source for source in sources if source.series and first_file in source.paths]
            self._offer(sources, meant[0] if len(meant) == 1 else None)

        self.start("Looking for images", find, offer)

    def open_source(self, source: Source, suv_values: dict[str, str] | None = None) -> None:
        self.start(
            "Loading the images",
            lambda _: ready_to_show(source.load(suv_values)),
            lambda image: self.show(image, self.sources, suv_values),
        )

    def enter_suv_value(self, source: Source, name: str, value: str) -> None:
        with self.action():
            if self.review and self.can_act:
                values = {
                    key: typed
                    for key, typed in (self.review.suv_values(source) | {name: value}).items()
                    if typed.strip()
                }
                self.review.save_suv_values(source, values)
                if source is self.review.image.source:
                    self.open_source(source, values)
                else:
                    self.fusing.lay_over(source)

    def fill_gaps(self, wanted: bool) -> None:
        with self.action():
            if self.review and self.shown and self.can_act:
                self._close_scene()
                self.fills_gaps = wanted
                self._open_scene(self.review)

    def take_in(self, found: StructureSetFile, index: int | None) -> None:
        """Add one ROI of a set on the image or on the overlay, or with no index all of them."""
        if not (review := self.review):
            return
        fusion = None if found in review.image.source.structure_sets else self.fusing.fusion

        def work(_: Progress) -> list[str]:
            structure_set = read_structure_set(found.path)
            return take_in(
                review, structure_set, structure_set.rois if index is None else [structure_set.rois[index]], fusion
            )

        self.start("Reading the structures", work, lambda names: self.show_structures(names[0]), can_cancel=False)

    def tell(self, notice: str) -> None:
        """Shown in place of the next step, until the next action."""
        self.notice = notice

    def contour(self, protocol: str = "hippocampus", model: Bundle | None = None) -> None:
        with self.action():
            if not self.review or self.job:
                return
            self.fusing.uncover()
            question = "Contouring again replaces the structures that you have edited or decided on. Go on?"
            if self.review.work_replaced_by(protocol) and not self.host.confirm(question):
                return
            if self.host.prepare_models(site_bundle(Protocol.named(protocol).model, model).card.packages):
                image, fusion = self.review.image, self.fusing.for_contouring(protocol)
                self.start(
                    "Starting the model",
                    lambda progress: ready_to_take(
                        propose(
                            partial(self.worker.call, "contour"),
                            image,
                            fusion,
                            protocol,
                            method=self.lesioning.method,
                            model=model and model.folder,
                            progress=progress,
                        )
                    ),
                    self._take_proposal,
                )

    def cancel(self) -> None:
        if self.job and self.job.can_cancel:
            self.job.is_cancelled = True
            self.worker.interrupt()

    def select(self, name: str, *, centre: bool = True) -> None:
        with self.action():
            self.show_structure(name, centre=centre)

    def reset_views(self) -> None:
        if self.shown:
            grid = self.shown.view.grid
            slice_views.show_volume(self.host.scene, self.shown.volume_node)
            self.fusing.display(self.fusing.opacity, checkered=self.fusing.is_checkered)
            slice_views.centre_views(
                self.host.scene, grid, grid.corners_mm().mean(0), max(grid.shape * grid.spacing_mm)
            )

    def close(self) -> None:
        """Save and put away the patient, and drop any job."""
        if job := self.job:
            self.cancel()
            job.abandon()
            self.job = None
        self.save()
        self._close_review()
        self.sources = []
        self.checking.drop_if_stale()
        self.notify()

    def shut_down(self) -> None:
        self.close()
        self.queue.shut_down()
        self.worker.stop()

    @contextmanager
    def action(self) -> Iterator[None]:
        """Edits are saved first, so that an action never acts on anything but what is on screen."""
        self.error = self.notice = ""
        with self._errors_shown():
            self._save_edits()
        with self._errors_shown():
            yield
        with self._errors_shown():
            if self.shown and not self._is_case_in_use:
                self.shown.refresh(self.selected)  # which also takes back an edit that could not be saved
                self.reviewing.refresh_guides()
                self.fusing.refresh()
                self.lesioning.refresh()
                self.perfusing.refresh()
            self.checking.drop_if_stale()
        self.notify()

    @contextmanager
    def _errors_shown(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = self.error or plain_message(error)

    @property
    def _is_case_in_use(self) -> bool:
        """An export or import has the case in its thread. Edits made meanwhile are saved as it ends."""
        return bool(self.job and not self.job.can_cancel)

    @property
    def can_act(self) -> bool:
        """Not while busy, nor straight after an edit failed to save: the user would be deciding on something else."""
        return not (self.job or self.error)

    def notify(self) -> None:
        for listener in self.listeners:
            listener()

    def start(
        self, step: str, work: Callable[[Progress], Any], on_done: Callable[[Any], None], *, can_cancel: bool = True
    ) -> None:
        with self.action():
            if self.job:
                self.error = f"Still busy: {self.job.step.lower()}. Wait for it, or cancel it."
            elif self.can_act:
                self.job, self._on_job_done = Job(step, work, self._on_job_tick, can_cancel=can_cancel), on_done

    def _on_job_tick(self) -> None:
        job, on_done = self.job, self._on_job_done
        if not (job and on_done and job.outcome.done()):
            self.show_progress()  # refreshing every panel this often would take a core from the job
            return
        was_cancelled, self.job = job.is_cancelled, None
        job.abandon()
        with self.action():
            if not was_cancelled:
                on_done(job.outcome.result())

    def _offer(self, sources: list[Source], chosen: Source | None) -> None:
        if not sources:
            raise OncoDLError("That is not a 3D image.")
        self._close_review()
        self.sources = sources
        if chosen := chosen or obvious_source(sources):
            self.open_source(chosen)

    def show(self, image: Image, sources: list[Source], suv_values: dict[str, str] | None = None) -> None:
        """If another patient's case will not open, this one stays."""
        if self.review and self.review.case.path == case_path(image):
            self._close_review()
        review = Review(image)
        try:
            self._close_review()
            self.sources = sources
            review.enlist(sources)
            self._open_scene(review)
        except BaseException:
            self._close_review()
            review.close()
            raise
        self.queue.on_opened()
        if suv_values is None and (entered := review.suv_values(image.source)):
            self.open_source(image.source, entered)
        else:
            self.fusing.lay_over_own_pet()

    def _open_scene(self, review: Review) -> None:
        self.shown = CaseScene(self.host.scene, review, self._on_scene_edited, fill_gaps=self.fills_gaps)
        self.review, self._wanted_window = review, ""
        self.reset_views()
        self.fusing.draw_isodoses()
        self.show_structures()

    def _take_proposal(self, proposal: Proposal) -> None:
        if self.review:
            is_lesions = proposal.specs[0].is_unmarked
            take_proposal(self.review, proposal)
            self.lesioning.forget_clicks()
            self.receipt = None
            first = next(spec.name for spec in proposal.specs if spec.name in self.review.records)
            self.show_structures(first, page="Tumour" if is_lesions else "Review")

    def show_structures(self, first: str | None = None, *, page: str = "Review", centre: bool = True) -> None:
        """Call when the list of structures has changed."""
        assert self.review and self.shown
        self.selected, self.page = None, page if self.review.records else "Patient"
        self.shown.refresh()
        self.host.attach_editor(self.shown)
        if name := first or next(iter(self.review.names_in("proposed", "edited") or self.review.records), None):
            self.show_structure(name, centre=centre)

    def show_structure(self, name: str, *, centre: bool = True) -> None:
        if self.review and self.shown:
            self.selected, mask, spec = name, self.review.masks[name], self.review.records[name].spec
            self.host.edit_segment(None if spec.recipe else name)
            if spec.window != self._wanted_window:  # so the user's own choice lasts among like structures
                self._wanted_window = spec.window
                self.shown.set_window(spec.window)
            if centre and not mask.is_empty:
                self.look_at(mask.inner_point_mm, around=mask)

    def look_at(self, point_mm: np.ndarray, around: Mask | None = None) -> None:
        """With a mask, zoom so that all of it can be seen."""
        if self.shown:
            across_mm = (
                max(_REVIEW_FIELD_MM, 1.2 * max(around.voxels.shape * around.grid.spacing_mm)) if around else None
            )
            slice_views.centre_views(self.host.scene, self.shown.view.grid, point_mm, across_mm)

    def _on_scene_edited(self) -> None:
        self._has_unread_edits = True
        self._edit_timer.start(0)

    def _on_edit_timer(self) -> None:
        if self._has_unread_edits:
            self.save()

    def save(self) -> None:
        with self.action():
            pass

    def _save_edits(self) -> None:
        if not (self.review and self.shown) or self._is_case_in_use:
            return
        self.review.note_activity()
        for saver in self.savers:
            saver()
        if not self._has_unread_edits:
            return
        self._has_unread_edits = False
        for name, mask in self.shown.take_edits().items():
            self.review.edit(name, mask)
            self.receipt = None

    def _close_scene(self) -> None:
        self._edit_timer.stop()
        self.lesioning.close()
        self.ruler.close()
        self._has_unread_edits = False
        if self.shown:
            self.host.attach_editor(None)
            self.shown.close()
        self.reviewing.forget_guides()
        self.shown = None

    def _close_review(self) -> None:
        self.fusing.close()
        self.checking.close()
        self.perfusing.close()
        self._close_scene()
        if self.review:
            self.review.close()
        self.review = self.selected = self.receipt = None
        self.fills_gaps, self.page = False, "Patient"
