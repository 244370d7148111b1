"""The hippocampi, through the API, the worker and the command, beside hippodeep."""

import contextlib
import io
import itertools
import runpy
import shutil
import subprocess
import sys
from functools import partial
from unittest import mock

import numpy as np

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.volume import Volume
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.mask_folder import write_mask_folder
from OncoDLLib.workflow.worker import Worker
from Testing.benchmarks.timing import compare
from Testing.support.accuracy import labelled_scans
from Testing.support.data import dicom_case

# A process of its own, so that the peak is the command's and not this benchmark's.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
"""


def run(scratch, options):
    case = dicom_case("rt-headneck-ihero")
    volume, worker = open_image(case).volume, Worker()
    print(f"  Device: {contour(volume).model.device}")
    both = {"Through the API": lambda: contour(volume), "In the worker": lambda: worker.call("contour", volume)}
    compare("Planning CT, 142 slices, warm", both, rounds=15)
    thin = Grid.regular((850, 512, 512), volume.grid.origins_mm[0], volume.grid.mean_steps_mm * [[1 / 6], [1], [1]])
    large = Volume(np.repeat(volume.voxels, 6, axis=0)[:850], thin, "CT")
    compare("Its slices repeated to 850, warm worker", {"OncoDL": lambda: worker.call("contour", large)}, rounds=3)
    sizes = {"142 slices": volume, "850 slices": large}
    jobs = {name: partial(worker.call, "contour", one, "whole-brain") for name, one in sizes.items()}
    compare("The whole-brain protocol, warm worker", jobs, rounds=3)
    worker.stop()

    command = [sys.executable, "-m", "OncoDLLib.cli", "contour", str(case), "--out", str(scratch)]
    compare("The whole command", {"OncoDL": lambda: subprocess.run(command, check=True, capture_output=True)}, rounds=5)
    if sys.platform == "linux":
        print(f"    peak memory {float(subprocess.check_output([sys.executable, '-c', PEAK_MEMORY, *command])):.2f} GB")
    _beside_hippodeep(scratch, options.hippodeep)


def _beside_hippodeep(scratch, hippodeep):
    scans = [shutil.copyfile(scan, scratch / scan.name) for scan, *_ in labelled_scans()]
    our_scans, their_scans, folders = itertools.cycle(scans), itertools.cycle(scans), itertools.count()

    def ours():
        image = open_image(next(our_scans), modality="MR")
        write_mask_folder(image, contour(image.volume), scratch / str(next(folders)))

    contenders = {"OncoDL": ours}
    if hippodeep:
        import torch

        # It asks for four threads whatever the machine, which would slow both.
        with mock.patch.object(torch, "set_num_threads"), mock.patch.object(sys, "argv", ["", str(scans[0])]):
            main = runpy.run_path(str(hippodeep / "hippodeep.py"))["main"]

        def theirs():
            with (
                mock.patch.object(sys, "argv", ["", str(next(their_scans))]),
                contextlib.redirect_stdout(io.StringIO()),
            ):
                main()

        contenders["hippodeep"] = theirs
    compare("T1 MR, file to mask files, warm", contenders, rounds=12)
