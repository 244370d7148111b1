"""Each recipe's networks at the paper's size, on noise: on a GPU their throughput and its use, on a CPU one step
on one sample."""

import resource
import threading
import time

import numpy as np
import torch

from OncoDLLib.models.device import choose_device
from OncoDLLib.models.recipe import OUTCOME_TASKS, Recipe
from OncoDLLib.tasks.learned.fields import margin_of
from OncoDLLib.training import loop
from OncoDLLib.training.learners.batches import Sample
from OncoDLLib.training.learners.learner import Example, Run
from OncoDLLib.training.learners.network import NetworkLearner
from Testing.support.cohorts import stand_in_weights

PATIENTS, WARM_UP_S, TIMED_S = 120, 3, 6


class EnoughError(Exception):
    pass


def run(scratch, options):
    device, loop.REPORT_S = choose_device(), 0 if choose_device().name == "cpu" else 1
    for recipe in (one for one in map(Recipe.named, options.recipe or Recipe.names()) if one.method == "network"):
        if device.name == "cpu":  # the ResNets' own batches take over 24 GB in fp32
            recipe = recipe.changed(batch_size=1)
        if recipe.pretrain_epochs:
            measure(recipe, "pre-training", device, scratch)
        measure(recipe.changed(pretrain_epochs=min(recipe.pretrain_epochs, 1)), "", device, scratch)


def examples_for(recipe, count):
    random, shape = np.random.default_rng(0), np.array(recipe.field) + 2 * margin_of(recipe)
    shape[0] += 99 * (recipe.centre == "body")
    images = random.random((len(recipe.channels) * (1 + (recipe.centre == "kidneys")), *shape)).astype(np.float16)
    structures = 0 if recipe.task in OUTCOME_TASKS else 1 + (recipe.task == "hippocampus")
    truth = np.array([images[0] > 0.99, images[0] < 0.01][:structures], np.float16).reshape(-1, *shape)
    sample = Sample(images, truth, (True,) * structures, (3.0,))
    for number in range(count):
        outcomes = {"hpv": number % 2, "aua": number % 5, "pfs_event": number % 2, "pfs_days": 500 + 20 * number}
        yield Example(str(number), str(number), sample, outcomes | {"age": random.uniform(40, 80)})


def measure(recipe, phase, device, scratch):
    """Validation between epochs counts towards the time."""
    marks, uses, is_done = [], [], threading.Event()

    def progress(fraction, text):
        if ("pre-training" in text) == bool(phase):
            marks.append((time.perf_counter(), int(text.partition("step ")[2].partition(",")[0])))
            if device.name == "cpu" or marks[-1][0] - marks[0][0] > WARM_UP_S + TIMED_S:
                raise EnoughError

    def watch():
        while device.name != "cpu" and not is_done.wait(0.05):
            uses.append((time.perf_counter(), torch.cuda.utilization()))

    weights = stand_in_weights(recipe, scratch / "weights.safetensors")
    learner = NetworkLearner(recipe, Run(device, 0, scratch, print, progress), weights)
    started, title = time.perf_counter(), f"{recipe.name} {phase}"
    threading.Thread(target=watch).start()
    try:
        learner.fit(
            list(examples_for(recipe, 5 * max(recipe.folds, 2) if device.name == "cpu" else PATIENTS)),
            [],
            scratch / "model",
            "",
        )
    except EnoughError:
        pass
    finally:
        is_done.set()
    if device.name == "cpu":
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"  {title:32} to the end of a step {marks[0][0] - started:5.0f} s, most memory so far {peak_gb:.1f} GB",
            flush=True,
        )
        return
    (first_s, first), *_, (last_s, last) = (one for one in marks if one[0] > marks[0][0] + WARM_UP_S)
    rate, busy = (
        (last - first) * recipe.batch_size / (last_s - first_s),
        np.mean([use for at, use in uses if at > first_s]),
    )
    peak_gb = torch.cuda.max_memory_allocated() / 1e9
    print(f"  {title:32} {rate:6.1f} samples a second, GPU busy {busy:3.0f} %, {peak_gb:4.1f} GB", flush=True)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
