"""The window's side of the process that runs the models."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import OncoDLLib
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.workflow import pipes

GREETING = b"oncodl worker "
_PIPE_BYTES = 1 << 20  # Linux only; a larger pipe passes an image sooner


class WorkerStoppedError(OncoDLError):
    pass


class Worker:
    """Starts on first use and stays warm. Messages are pickles on its pipes, so no image touches the disk."""

    def __init__(self, python: str = sys.executable, *, warm_for: str = "contour", threads: int | None = None) -> None:
        self._warm_for, self._threads = warm_for, threads
        self._python = python
        self._process: subprocess.Popen[bytes] | None = None
        self._one_call, self._one_start = threading.Lock(), threading.Lock()
        self.pid: int | None = None  # the interpreter's own; Slicer and Windows venvs start it through a launcher

    def start(self) -> subprocess.Popen[bytes]:
        """Start it now, so that torch is loaded by the time it is needed."""
        with self._one_start:  # the window warms it up while a job's thread may be calling it
            return self._started()

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            # Slicer does not put an extension's folder on PYTHONPATH. -P keeps the working folder off sys.path.
            root = str(Path(OncoDLLib.__file__).parents[1])
            launch = "import sys; sys.path.append(sys.argv[1]); import OncoDLLib.workflow.worker_main as m; m.serve()"
            self._process = subprocess.Popen(
                [self._python, "-P", "-c", launch, root, self._warm_for],
                env=os.environ | ({"OMP_NUM_THREADS": str(self._threads)} if self._threads else {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pipesize=_PIPE_BYTES,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        return self._process

    def call(self, job: str, *arguments: object, progress: Progress = no_progress, **options: object) -> Any:
        """Run one of worker_main.JOBS and wait for it. An exception from progress stops the worker."""
        with self._one_call:
            try:
                progress(0, "Starting the model")
                kind, value = self._exchange(self.start(), (job, arguments, options), progress)
            except (EOFError, OSError, pickle.UnpicklingError, ValueError) as error:
                self.stop()
                raise WorkerStoppedError("The model's process stopped. Your work is saved; try again.") from error
            except BaseException:
                self.stop()
                raise
        if kind == "error":
            raise OncoDLError(value)
        return value

    def interrupt(self) -> None:
        """End the call in progress, if there is one."""
        if self._one_call.locked():
            self.stop()

    def stop(self) -> None:
        process, pid, self._process, self.pid = self._process, self.pid, None, None
        if process is None:
            return
        if pid and process.poll() is None:
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)
        process.kill()
        process.wait()
        with suppress(OSError):
            assert process.stdin
            process.stdin.close()  # ends an interpreter that has outlived its launcher

    def _exchange(self, process: subprocess.Popen[bytes], request: object, progress: Progress) -> tuple[str, Any]:
        assert process.stdin and process.stdout
        while self.pid is None:  # a launcher may print before the worker does
            line = process.stdout.readline()
            if not line:
                raise EOFError
            if line.startswith(GREETING):
                self.pid = int(line.removeprefix(GREETING))
        pipes.send(request, process.stdin)
        while (reply := pipes.receive(process.stdout))[0] == "progress":
            progress(*reply[1])
        return reply
