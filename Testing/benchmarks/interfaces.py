"""Each feature from files to its result, through each interface, on a usual input and on one ten times larger.

Each run is a fresh process. The API's time leaves out imports, and the panels' the start of the window and its worker.
"""

import csv
import itertools
import os
import sys
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.transfer import transfer_structures
from Testing.benchmarks.features import COMMANDS
from Testing.support.breathing import Breath, write_4dct
from Testing.support.data import ROOT, dicom_case, shared
from Testing.support.display import virtual_display
from Testing.support.doses import write_dose
from Testing.support.files import rewrite
from Testing.support.pet import head_and_neck_pet, write_pet_ct

_run_number = itertools.count()


def run(scratch, options):
    with virtual_display():
        from qtpy.QtWidgets import QApplication

        keeps_the_display_open = QApplication.instance() or QApplication([])
        for scale in (1, 10):
            write_inputs(folder := scratch / f"x{scale}", scale)
            for feature, arguments in COMMANDS.items():
                ours = [sys.executable, "-m", "Testing.benchmarks.features", feature]
                commands = {
                    "API": [*ours, "api"],
                    "command": [sys.executable, "-m", "OncoDLLib.cli", *arguments.split()],
                }
                commands |= {} if feature == "predict" else {"panels": [*ours, "panels"]}
                cells = (f"{name} {measured(command, folder)}" for name, command in commands.items())
                print(f"  {feature:12} x{scale:<2}", *cells, sep="   ", flush=True)
        assert keeps_the_display_open


def measured(command, folder):
    """Its seconds, and the most memory that it and its workers held together."""
    own = folder / f"run{next(_run_number)}"
    environment = os.environ | {"ONCODL_HOME": str(own), "PYTHONPATH": str(ROOT)}
    command, started, peak_bytes = [one.replace("OUT", str(own)) for one in command], time.perf_counter(), 0
    with (folder / "printed").open("w+") as printed:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=printed)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, sum(one.memory_info().rss for one in (process, *process.children(True))))
            time.sleep(0.05)
        printed.seek(0)
        seconds = time.perf_counter() - started if "OncoDLLib.cli" in command else float(printed.read() or "nan")
    return "failed" if process.returncode else f"{seconds:5.1f} s, {peak_bytes / 1e9:.1f} GB"


def in_thinner_slices(volume, scale):
    steps_mm = volume.grid.mean_steps_mm / [[scale], [1], [1]]
    voxels, origin_mm = volume.voxels.repeat(scale, 0), volume.grid.origins_mm[0] - (scale - 1) / 2 * steps_mm[0]
    return replace(volume, voxels=voxels, grid=Grid.regular(voxels.shape, origin_mm, steps_mm))


def write_inputs(folder, scale):
    real = open_image(dicom_case("rt-headneck-ihero"))
    same = {key: real.source.series.header.get(key) for key in ("StudyInstanceUID", "FrameOfReferenceUID")}
    write_pet_ct(folder / "pet", head_and_neck_pet(1)[0])
    for path in (folder / "pet/CT").iterdir():
        path.unlink()
    for path in write_simulated_series(in_thinner_slices(real.volume, scale), folder / "head", real.source.patient):
        rewrite(path, **same)
        os.link(path, folder / "pet/CT" / path.name)
    head = open_image(folder / "head")
    organs = transfer_structures(real.source.structure_sets[0].path, [], head)[0]
    for name in ("a", "b"):
        export_structures(head, organs, folder, reviewed=True).files[0].rename(folder / f"head/{name}.dcm")
    side = round(100 * scale ** (1 / 3))
    grid = Grid.centred((side,) * 3, real.volume.grid.corners_mm().mean(0), np.eye(3)[::-1] * 450 / side)
    write_dose(folder / "head/dose.dcm", head.source.series, Volume(np.indices(grid.shape).sum(0) * 20 / side, grid))

    breath = Breath(200)
    breath.exhale, breath.inhale = (in_thinner_slices(one, scale) for one in (breath.exhale, breath.inhale))
    write_4dct(folder / "4dct", breath)
    with shared("data/cohorts/head_neck_harmonised.csv").open(newline="") as file:
        headings, *rows = csv.reader(file)
    rows = [row for row in rows if row[headings.index("site")] == "oropharynx"]
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([headings, *itertools.islice(itertools.cycle(rows), 10_000 * scale)])
