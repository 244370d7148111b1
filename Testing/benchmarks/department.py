"""Indexing, growth with size, conversion and registration."""

import itertools
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing

import numpy as np
from scipy.spatial.transform import Rotation

from OncoDLLib.core.alignment import align
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.rigid import IDENTITY, Rigid
from OncoDLLib.core.structure import Structure
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.index import Index
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.scan import files_under
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.fusion import known_alignment
from OncoDLLib.workflow.images import find_sources, open_image
from Testing.benchmarks.timing import compare
from Testing.support.accuracy import whole_head_scan
from Testing.support.data import dicom_case, program, shared
from Testing.support.geometry import PATIENT


def run(scratch, options):
    cases = [dicom_case(path.name.removesuffix(".tar.xz")) for path in shared("data/dicom").glob("*.tar.xz")]
    corpus = cases[0].parent
    numbers = itertools.count()

    def index(path):
        with closing(Index(path)) as opened:
            opened.update(corpus, processes=2)

    compare(
        f"Index {len(files_under(corpus))} real files",
        {"Rescan": lambda: index(scratch / "kept"), "First scan": lambda: index(scratch / f"{next(numbers)}.sqlite")},
    )
    _conversion(scratch, numbers)
    _growth(scratch)
    _registration()


def _conversion(scratch, numbers):
    case = dicom_case("rt-headneck-ihero")

    def ours():
        command = [sys.executable, "-m", "OncoDLLib.cli", "convert", case, "--out", scratch / str(next(numbers))]
        subprocess.run(command, check=True, capture_output=True)

    def plastimatch():
        command = ["convert", "--input", case / "CT", "--output-img", scratch / "ct.nii.gz"]
        subprocess.run([program("plastimatch"), *command], check=True, capture_output=True)
        command = ["convert", "--input", next((case / "StructureSet").iterdir()), "--referenced-ct", case / "CT"]
        command += ["--xor-contours", "--output-prefix", scratch / "masks", "--prefix-format", "nii.gz"]
        subprocess.run([program("plastimatch"), *command], check=True, capture_output=True)

    compare(
        "Convert a CT and 28 structures to .nii.gz, whole commands", {"OncoDL": ours, "plastimatch": plastimatch}, 3
    )


def _measured(title, job):
    job()
    start = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - start
    tracemalloc.start()
    job()
    print(f"  {title}: {seconds:.2f} s, peak {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB", flush=True)
    tracemalloc.stop()
    return result


def _growth(scratch):
    for count in (1500, 150):
        grid = Grid.regular((count, 512, 512), (0, 0, 0), np.eye(3)[::-1])
        write_simulated_series(
            Volume(np.ones(grid.shape, np.int16), grid, "CT"), folder := scratch / f"CT{count}", PATIENT
        )
        image = _measured(f"Load {count} simulated slices", lambda folder=folder: open_image(folder))
    grid, random = image.volume.grid, np.random.default_rng(0)
    ball = np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0) <= 20
    for count in (300, 30):
        balls = [Structure(str(n), Mask.of(grid, ball, random.integers(0, (100, 470, 470)))) for n in range(count)]
        receipt = _measured(
            f"Export {count} structures", lambda s=balls: export_structures(image, s, scratch, reviewed=True)
        )
        _measured(
            f"Read {count} structures",
            lambda r=receipt: [roi.mask(grid) for roi in read_structure_set(r.files[0]).rois],
        )


def _registration():
    ct = open_image(dicom_case("rt-headneck-ihero")).volume
    t1 = open_image(whole_head_scan()[0], modality="MR").volume
    pairs = {"Planning CT to itself": (ct, ct, IDENTITY), "T1 to itself": (t1, t1, IDENTITY)}
    for case, title in (("rt-ct-mr-pet-reg-ihero", "IHE-RO phantom"), ("pet-ct-mr-sts002", "Sarcoma study")):
        fixed, *others = find_sources(dicom_case(case))[:3]
        for moving in others:
            pairs[f"{title}, {moving.modality} to CT"] = (
                moving.load().volume,
                fixed.load().volume,
                known_alignment(moving, fixed).rigid,
            )
    random = np.random.default_rng(2027)
    for title, (moving, fixed, true) in pairs.items():
        results = []
        for _ in range(4):
            move = Rigid.of(
                Rotation.from_rotvec(random.uniform(-10, 10, 3), degrees=True).as_matrix(), random.uniform(-80, 80, 3)
            )
            start, centre_mm = time.perf_counter(), moving.grid.corners_mm().mean(0)
            error = move.then(align(move.volume(moving), fixed)).then(true.inverse())
            results.append(
                (np.linalg.norm(error.points(centre_mm) - centre_mm), error.degrees, time.perf_counter() - start)
            )
        print("  {}: at worst {:.2f} mm, {:.2f} degrees, {:.1f} s".format(title, *np.max(results, axis=0)), flush=True)
