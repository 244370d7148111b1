"""Killed at random moments, out of disk, or without its source: nothing accepted is lost, and nothing is half done."""

import json
import random
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pydicom
import pytest

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError, plain_message
from OncoDLLib.core.patient import Patient
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.workflow.export import FORMATS, ExportOptions
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.worker import Worker, WorkerStoppedError
from Testing.support import commands
from Testing.support.data import ROOT, independent_faults, program
from Testing.support.geometry import phantom, two_balls
from Testing.support.servers import free_port, wait_until

LEFT, KILLS = "Hippocampus_L", 34


@pytest.mark.slow
def test_the_window_is_killed(qt_application, tmp_path):
    from Testing.support.busy_window import mask_for

    images = {name: phantom(tmp_path / name, patient=Patient(name, name)) for name in "AB"}
    grid, chance, turn = images["A"].volume.grid, random.Random(0), 0
    for image in images.values():
        with Review(image) as review:
            review.propose(two_balls(grid))
    for _ in range(KILLS):
        command = [sys.executable, "-m", "Testing.support.busy_window", tmp_path, str(turn + 1)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as window:
            finished = [window.stdout.readline()]
            time.sleep(chance.uniform(0, 1.5))
            assert window.poll() is None
            window.kill()
            turn = int([*finished, *window.stdout][-1])
        with Review(images[patient := "AB"[turn % 2]]) as review:
            assert review.masks[LEFT].same_voxels(mask_for(grid, patient, turn))
            assert review.records[LEFT].state == "accepted"
    exports = list((tmp_path / "exported").glob("RS_*"))
    for path in exports:
        found, patient = read_structure_set(path), path.name.split("_")[1]
        exported = found.mask(found.rois[0], images[patient].source.series)
        assert len(found.rois) == 4 and any(exported.same_voxels(mask_for(grid, patient, one)) for one in range(7))
    print(f"{turn} turns, {len(exports)} whole exports, {len(list(tmp_path.glob('exported/.*')))} hidden parts")
    assert len(exports) > KILLS


@pytest.mark.slow
def test_the_worker_is_killed(demo_folder):
    volume, worker, chance, stopped = open_image(demo_folder).volume, Worker(), random.Random(0), 0
    started = time.monotonic()
    wanted, cold_s = worker.call("contour", volume).masks[LEFT], time.monotonic() - started
    for _ in range(KILLS):
        worker.stop()
        (killer := threading.Timer(chance.uniform(0, cold_s), worker.start().kill)).start()
        try:
            assert worker.call("contour", volume).masks[LEFT].same_voxels(wanted)
        except WorkerStoppedError:
            stopped += 1
        killer.join()
    worker.stop()
    assert stopped > KILLS / 2 and worker.call("contour", volume).masks[LEFT].same_voxels(wanted)
    worker.stop()


@pytest.mark.slow
def test_the_listener_is_killed(demo_folder, tmp_path):
    volume, chance, inbox = open_image(demo_folder).volume, random.Random(0), tmp_path / "inbox"

    @contextmanager
    def listening_to(folder):
        options = "--out", inbox, "--allow", "SCANNER", "--port", (port := free_port()), "--quiet-seconds", 0
        with commands.start("listen", *options) as listener:
            assert "Listening" in listener.stdout.readline()
            sender = [program("storescu"), "-aet", "SCANNER", "-aec", "ONCODL", "127.0.0.1", str(port)]
            with subprocess.Popen(
                [*sender, *sorted(folder.iterdir())], stderr=subprocess.DEVNULL, env={"TCP_NODELAY": "1"}
            ) as sending:
                yield sending
                listener.kill()

    def results():
        return {path.parent: json.loads(path.read_text()) for path in inbox.glob("results/*/status.json")}

    def is_ready(patient):
        return any((one["patient_id"], one["status"]) == (patient, "ready") for one in results().values())

    def check():
        for folder, status in results().items():
            for path in folder.glob("*/*.dcm"):
                found = read_structure_set(path).dataset
                (frame,) = found.ReferencedFrameOfReferenceSequence
                slices = frame.RTReferencedStudySequence[0].RTReferencedSeriesSequence[0].ContourImageSequence
                assert found.PatientID == status["patient_id"] and len(slices) == volume.grid.shape[0]

    number = 0
    for _ in range(KILLS):
        number += is_ready(f"P{number}")
        if not (folder := tmp_path / f"P{number}").exists():
            write_simulated_series(volume, folder, Patient(folder.name, folder.name))
        with listening_to(folder):
            time.sleep(chance.choice([1, 10]) * chance.random())
        check()
    with listening_to(folder) as sending:
        assert sending.wait() == 0
        wait_until(lambda: is_ready(folder.name), 120)
    check()
    assert all(pydicom.dcmread(path).pixel_array.shape == (256, 256) for path in inbox.glob("received/*/*.dcm"))
    for result, status in results().items():
        (path,) = result.glob("*/*.dcm")
        assert independent_faults(path, tmp_path / status["patient_id"]) == []
    print(f"{len(results())} patients came through")


@contextmanager
def no_room_past(size_bytes):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_with_no_room_nothing_changes_and_nothing_is_left(review, tmp_path):
    review.accept(*review.records)
    accepted, errors = review.masks[LEFT], []
    acts = [lambda name=name: review.export(tmp_path / "out", ExportOptions(name)) for name in FORMATS]
    for act in (*acts, lambda: review.edit(LEFT, expand(accepted, 2))):
        with pytest.raises((OncoDLError, OSError)) as raised, no_room_past(100):
            act()
        errors.append(plain_message(raised.value))
    assert not list(tmp_path.glob("out/*")) and not [one for one in errors if "Unexpected" in one]
    review.close()
    with Review(review.image) as reopened:
        assert reopened.masks[LEFT].same_voxels(accepted) and reopened.records[LEFT].state == "accepted"


def test_the_work_is_saved_and_exported_after_its_source_is_removed(review, tmp_path):
    shutil.move(tmp_path / "CT", tmp_path / "elsewhere")
    review.edit(LEFT, edited := expand(review.masks[LEFT], 2))
    review.accept(*review.records)
    (path,) = review.export(tmp_path / "out").files
    assert independent_faults(path, tmp_path / "elsewhere") == []
    with pytest.raises(OncoDLError, match="no longer"):
        review.export(tmp_path / "seg", ExportOptions("seg"))
    review.close()
    with Review(open_image(tmp_path / "elsewhere")) as reopened:
        assert reopened.masks[LEFT].same_voxels(edited)


def test_another_patients_files_under_the_same_names_are_not_loaded(image, tmp_path):
    shutil.rmtree(tmp_path / "CT")
    phantom(tmp_path / "CT", patient=Patient("Other", "Other"))
    with pytest.raises(OncoDLError, match="no longer"):
        image.source.load()
