import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.worker import Worker


@pytest.fixture
def worker():
    started = Worker()
    yield started
    started.stop()


def test_the_worker_stays_warm_reports_progress_and_survives_a_refusal(worker, demo_folder, image):
    steps = []
    proposal = worker.call("contour", open_image(demo_folder).volume, progress=lambda *step: steps.append(step))
    pid = worker.pid
    assert proposal.masks["Hippocampi"].volume_ml > 5 and len(steps) > 3 and steps == sorted(steps)
    with pytest.raises(OncoDLError, match="not a head scan"):
        worker.call("contour", image.volume)
    assert worker.pid == pid


def test_its_death_is_reported_and_the_next_call_starts_another(worker, demo_folder):
    volume = open_image(demo_folder).volume
    with pytest.raises(OncoDLError, match="process stopped"):
        worker.call(
            "contour", volume, progress=lambda fraction, _: fraction == 0.1 and os.kill(worker.pid, signal.SIGTERM)
        )
    assert worker.call("contour", volume).masks


def test_it_ends_when_the_window_is_gone(worker):
    process = worker.start()
    process.stdin.close()
    assert process.wait(60) == 0


def test_behind_a_talkative_launcher_the_interpreter_itself_is_stopped(tmp_path, image):
    if sys.platform == "win32":
        pytest.skip("the stand-in for Slicer's launcher is a shell script")
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\nprintf "banner"\n"{sys.executable}" "$@"\ntrue\n')
    launcher.chmod(0o755)
    worker = Worker(str(launcher))
    with pytest.raises(OncoDLError, match="not a head scan"):
        worker.call("contour", image.volume)
    process = worker.start()
    assert worker.pid != process.pid
    worker.stop()
    assert process.stdout.read() == b""  # returns only once every process that holds the pipe has ended


def test_starting_from_several_threads_at_once_gives_one_process():
    worker = Worker(warm_for="align")
    with ThreadPoolExecutor(6) as pool:
        processes = set(pool.map(lambda _: worker.start(), range(6)))
    worker.stop()
    assert len(processes) == 1
