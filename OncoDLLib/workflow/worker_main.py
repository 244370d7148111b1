"""The process that runs the models. It ends when its input closes, so it never outlives the window."""

import importlib
import os
import queue
import sys
import threading
from contextlib import suppress
from typing import BinaryIO

from OncoDLLib.core.errors import plain_message
from OncoDLLib.workflow import pipes
from OncoDLLib.workflow.worker import GREETING

JOBS = {
    "align": "OncoDLLib.core.alignment",
    "contour": "OncoDLLib.workflow.contouring",
    "lesion_at": "OncoDLLib.workflow.lesion_contouring",
    "map_lungs": "OncoDLLib.workflow.lung_mapping",
    "run_patient": "OncoDLLib.workflow.cohort_jobs",
    "score_images": "OncoDLLib.workflow.outcomes.image_scoring",
    "write_demo_patient": "OncoDLLib.workflow.demo",
}


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what libraries print must not land among the replies
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # on Windows, a library that looked at it would wait for our read
    waiting: queue.SimpleQueue[tuple] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    with suppress(BrokenPipeError, KeyboardInterrupt):
        replies.write(b"\n%s%d\n" % (GREETING, os.getpid()))
        replies.flush()
        with suppress(Exception):  # the first job meets the same error, and reports it
            importlib.import_module(JOBS[sys.argv[2]])
        while True:
            job, arguments, options = pipes.opened(*waiting.get())
            _answer(job, arguments, options, replies)
    os._exit(0)


def _listen(requests: BinaryIO, waiting: queue.SimpleQueue[tuple]) -> None:
    """Also during a job, which must not go on to write results that nobody is waiting for."""
    try:
        while True:
            waiting.put(pipes.sealed(requests))
    finally:
        os._exit(0)


def _answer(job: str, arguments: tuple[object, ...], options: dict[str, object], replies: BinaryIO) -> None:
    def send(kind: str, value: object) -> None:
        pipes.send((kind, value), replies)

    try:
        function = getattr(importlib.import_module(JOBS[job]), job)
        result = function(*arguments, **options, progress=lambda *report: send("progress", report))
    except Exception as error:
        send("error", plain_message(error))
    else:
        send("result", result)
