"""Finding and contouring lesions on PET, and scoring tables."""

import csv
import itertools
import time

import numpy as np

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample_mask
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import choose_device
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.tasks.gtv.request import LesionRequest
from OncoDLLib.training.gtv import click_scores
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.outcomes.head_neck_case import HEAD_AND_NECK
from OncoDLLib.workflow.protocol import StructureSpec
from OncoDLLib.workflow.worker import Worker
from Testing.benchmarks.timing import compare
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case, shared
from Testing.support.pet import detection_counts, head_and_neck_pet, real_tumour

REPORTED_SEEDS = range(100, 130)


def run(scratch, options):
    ct = open_image(dicom_case("rt-headneck-ihero")).volume
    real_case()
    detection(ct, REPORTED_SEEDS)
    click_time(ct)
    tables(scratch)


def real_case(model="gtv"):
    tumour = real_tumour("pet_hgj001")
    scores = click_scores(tumour, ready_segmenter(Bundle.open(model), "lesion", choose_device()))
    print(
        "  The real head and neck tumour: Dice {:.3f} from the hottest voxel, {:.3f} from random clicks".format(*scores)
    )
    near = tumour.pet.grid.box_around(tumour.mask.points_mm(), 3)
    start = [side.start for side in near]
    best = max(
        dice(Mask.of(tumour.pet.grid, tumour.pet.voxels[near] > suv, start), tumour.mask)
        for suv in np.arange(1, 9, 0.05)
    )
    print(f"    the best of all thresholds, chosen with the answer in view: {best:.3f}")


def detection(ct, seeds, model=None):
    counts, scores, seconds = [], [], []
    for seed in seeds:
        (pet, lesions), started = head_and_neck_pet(seed), time.perf_counter()
        try:
            proposed = list(contour(pet, "gtv", onto=ct, model=model).masks.values())
        except OncoDLError:
            proposed = []
        seconds.append(time.perf_counter() - started)
        counts.append((len(lesions), *detection_counts(proposed, lesions)))
        scores += [max((dice(resample_mask(truth, ct.grid), one) for one in proposed), default=0) for truth in lesions]
    total, found, false = np.transpose(counts)
    print(f"  {len(counts)} simulated PETs on the real CT: {found.sum()} of {total.sum()} lesions found")
    print(f"    false proposals a scan: mean {false.mean():.2f}, most {false.max()}")
    print(f"    mean Dice {np.mean(scores):.3f}; median {np.median(seconds):.2f} s a scan")


def click_time(ct):
    (pet, (small, *_)), large, worker = head_and_neck_pet(0), real_tumour("STS_009"), Worker()

    def click(pet, grid, point_mm):
        request = LesionRequest((tuple(point_mm),))
        return lambda: worker.call("lesion_at", request.surroundings(pet), grid, request, StructureSpec.lesion(1))

    clicks = {
        f"{small.volume_ml:.0f} mL, onto the planning CT": click(pet, ct.grid, small.inner_point_mm),
        f"{large.mask.volume_ml:.0f} mL, on the PET": click(large.pet, large.pet.grid, large.hottest_mm),
    }
    compare("One click, warm worker", clicks)
    worker.stop()


def tables(scratch):
    with shared("data/cohorts/head_neck_harmonised.csv").open(newline="") as file:
        headings, *rows = csv.reader(file)
    rows, outs = [row for row in rows if row[headings.index("site")] == "oropharynx"], itertools.count()
    for count in (10_000, 100_000):
        with (table := scratch / f"{count}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([headings, *itertools.islice(itertools.cycle(rows), count)])
        commands = {
            task: lambda task=task, table=table: oncodl(
                "predict", task, table, "--out", scratch / f"{next(outs)}_out.csv"
            )
            for task in ("hpv", "pfs")
        }
        compare(f"oncodl predict, {count:,} rows", commands, rounds=2)
    form = {"site": "tonsil", "tnm_edition": "8", "t": "T2", "n": "N1", "age": "58", "gtvp_ml": "12"}
    compare("Both predictions for one patient", {"OncoDL": lambda: HEAD_AND_NECK.evaluate(form)})
