"""The worklist's part of the workspace. The next patient's images are loaded while this one is reviewed."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.jobs import Background
from OncoDLLib.scene.case_scene import ready_to_show
from OncoDLLib.workflow.images import Image, Source
from OncoDLLib.workflow.worklist import Entry, Worklist

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace

_POLL_MS = 3000


@dataclass(frozen=True)
class _Loaded:
    version: object
    sources: list[Source]
    image: Image


class WorkQueue:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._worklist = workspace, Worklist()
        self.entries: list[Entry] = []
        self.loaded: _Loaded | None = None
        self._tried: Entry | None = None  # for loading ahead, which is not repeated if it fails
        self._passed: Path | None = None  # a case that was asked for, so that one that will not open can be passed
        self._looking = Background(self._take, lambda: suppress(Exception))  # opening the patient reports the cause
        self._timer = qt.QTimer()
        self._timer.timeout.connect(self.look)
        self._timer.start(_POLL_MS)
        self.look()

    @property
    def current(self) -> Entry | None:
        path = self._workspace.review.case.path if self._workspace.review else None
        return next((entry for entry in self.entries if entry.case == path), None)

    def neighbour(self, step: int) -> Entry | None:
        """Forwards, the next that is not signed; backwards, any."""
        current, order = self.current, self.entries[::step]
        place = next((index for index, entry in enumerate(order) if entry.case == self._passed), None)
        place = order.index(current) if place is None and current else place
        onwards = order if place is None else order[place + 1 :] + order[: place + 1]
        return next((one for one in onwards if one is not current and (step < 0 or one.stage != "signed")), None)

    def step(self, step: int) -> None:
        if entry := self.neighbour(step):
            self.open(entry)
        else:
            with self._workspace.action():
                self._workspace.tell("No other patient on the worklist awaits review.")

    def open(self, entry: Entry) -> None:
        def load(progress: Progress) -> _Loaded:
            return ahead if ahead and ahead.version == _version(entry) else _load(entry, progress)

        def show(loaded: _Loaded) -> None:
            self._workspace.show(loaded.image, loaded.sources)

        ahead, self._passed = self.loaded, entry.case
        self._workspace.start("Loading the images", load, show)

    def remove(self, entry: Entry) -> None:
        with self._workspace.action():
            if (review := self._workspace.review) and entry is self.current:
                review.unlist()
            else:
                entry.remove()
            self.entries = [one for one in self.entries if one is not entry]

    def on_opened(self) -> None:
        self._passed = None
        self.look()

    def look(self) -> None:
        if not self._looking.is_busy:
            self._looking.start(self._worklist.entries)

    def shut_down(self) -> None:
        self._timer.stop()
        self._looking.abandon()

    def _take(self, found: _Loaded | list[Entry]) -> None:
        if isinstance(found, _Loaded):
            self.loaded = found
        else:
            if found != self.entries:
                self.entries = found
                self._workspace.notify()
            if self.current and not self._workspace.job and (entry := self.neighbour(1)) and entry != self._tried:
                self._tried, self.loaded = entry, None
                self._looking.start(lambda: _load(entry, no_progress))


def _load(entry: Entry, progress: Progress) -> _Loaded:
    version = _version(entry)
    sources, source = entry.find(progress)
    return _Loaded(version, sources, ready_to_show(source.load()))


def _version(entry: Entry) -> object:
    files = [
        (path, status.st_mtime_ns, status.st_size) for path in entry.files if path.exists() and (status := path.stat())
    ]
    return entry.case, entry.listing.source_key, files
