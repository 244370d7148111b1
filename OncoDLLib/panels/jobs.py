"""Work that would freeze the window, run in a thread and watched by a timer."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from typing import Any

from OncoDLLib.core.progress import Progress
from OncoDLLib.panels.binding import qt

# In Slicer, Python threads run only while the main thread waits inside Python, so each tick waits a little.
_TICK_MS, _WAIT_S = 15, 0.012


class CancelledError(Exception):
    pass


class Job:
    """The work touches neither Qt nor MRML. on_tick is called on the main thread until and when it is done."""

    def __init__(
        self, step: str, work: Callable[[Progress], Any], on_tick: Callable[[], None], *, can_cancel: bool
    ) -> None:
        self.fraction, self.step, self.can_cancel, self.is_cancelled = 0.0, step, can_cancel, False
        self.outcome: Future[Any] = Future()
        self._on_tick, self._is_ticking = on_tick, True
        self._timer = qt.QTimer()
        self._timer.timeout.connect(self._tick)
        self._timer.start(_TICK_MS)
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def abandon(self) -> None:
        """No more ticks. Work that cannot be cancelled, such as an export, is waited for."""
        self.is_cancelled = True
        if self._is_ticking:
            self._is_ticking = False
            self._timer.stop()
            self._timer.deleteLater()  # in PythonQt its connection would keep this job, and its result, for good
        if not self.can_cancel:
            wait([self.outcome])

    def _run(self, work: Callable[[Progress], Any]) -> None:
        try:
            self.outcome.set_result(work(self._report))
        except Exception as error:
            self.outcome.set_exception(error)

    def _report(self, fraction: float, step: str) -> None:
        if self.is_cancelled:
            raise CancelledError
        self.fraction, self.step = fraction, step

    def _tick(self) -> None:
        wait([self.outcome], timeout=_WAIT_S)
        self._on_tick()


class Background:
    """Work for a display, which keeps nobody waiting. Only the latest that was started is answered."""

    def __init__(self, on_done: Callable[[Any], None], showing_errors: Callable[[], AbstractContextManager]) -> None:
        self._on_done, self._showing_errors = on_done, showing_errors
        self._job: Job | None = None

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def start(self, work: Callable[[], Any]) -> None:
        self.abandon()
        self._job = Job("", lambda _: work(), self._on_tick, can_cancel=True)

    def abandon(self) -> None:
        if self._job:
            self._job.abandon()
        self._job = None

    def _on_tick(self) -> None:
        if (job := self._job) and job.outcome.done():
            self.abandon()
            if error := job.outcome.exception():
                with self._showing_errors():
                    raise error
            else:
                self._on_done(job.outcome.result())
