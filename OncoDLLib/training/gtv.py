"""Training the lesion network on simulated and real tumours, and cross-validating it."""

import os
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.core.statistics import bootstrap_interval
from OncoDLLib.models.bundle import Bundle, Measurement
from OncoDLLib.models.device import Device, choose_device
from OncoDLLib.models.inference import Segmenter
from OncoDLLib.models.unet import UNet
from OncoDLLib.tasks.gtv.lesion import contour_lesion
from OncoDLLib.tasks.gtv.preprocessing import CHANNELS
from OncoDLLib.tasks.gtv.request import LesionRequest
from OncoDLLib.training import processes
from OncoDLLib.training.lesion_patches import LesionPatches, Tumour
from OncoDLLib.training.loop import Report, fit, reporter, saved_weights
from OncoDLLib.training.losses import dice_and_cross_entropy
from OncoDLLib.training.schedules import Budget

RANDOM_CLICKS = 3
_SIZES_ML = {"under 100 mL": (0, 100), "100 to 500 mL": (100, 500), "over 500 mL": (500, np.inf)}
_FIRST_RATE, _LATER_RATE = 4e-3, 1.5e-3


def train_gtv(
    patients: Sequence[Sequence[Tumour]],
    out: Path,
    *,
    simulated_steps: int,
    steps: int,
    folds: int,
    seed: int = 0,
    device: str = "auto",
    say: Callable[[str], None] = print,
) -> Bundle:
    """First on simulated lesions alone. From there, each fold and the final network add real tumours."""
    processes.refuse_several("oncodl train gtv")
    refuse_to_overwrite(out / "card.json")
    if len(patients) < max(folds, 1):
        raise OncoDLError(f"It takes at least {max(folds, 1)} patients, each with a PET in SUV and a GTV.")
    by_size = sorted(patients, key=lambda own: own[0].mask.volume_ml)  # so that each fold has every size
    tumours = [one for own in by_size for one in own]
    fold_of = np.array([index % max(folds, 1) for index, own in enumerate(by_size) for _ in own])
    card, on = Bundle.open("gtv").card, choose_device(device)
    shape = card.networks["lesion"]
    torch.manual_seed(seed)
    start = UNet(CHANNELS, shape.widths, len(shape.classes)).to(on.name, memory_format=on.memory_format)  # type: ignore[call-overload]
    train_on_lesions(start, LesionPatches([], seed), simulated_steps, _FIRST_RATE, on, reporter(say, "simulated"))

    def trained_on(own: Sequence[Tumour], title: str) -> bytes:
        train_on_lesions(
            network := deepcopy(start), LesionPatches(own, seed + 1), steps, _LATER_RATE, on, reporter(say, title)
        )
        return saved_weights(network)

    scores = np.zeros((len(tumours), 2))
    for fold in range(folds if folds > 1 else 0):
        network = Segmenter(shape, trained_on([*compress(tumours, fold_of != fold)], f"fold {fold + 1}"), on)
        scores[fold_of == fold] = [click_scores(one, network) for one in compress(tumours, fold_of == fold)]
    changes = {
        "version": "site",
        "training_data": f"{simulated_steps} steps on simulated lesions, then {steps} on those and {len(tumours)} real "
        "tumours, "
        f"seed {seed}.",
        "main_limit": f"It was trained on site, on {len(tumours)} real tumours; see its card.",
        "results": tuple(_results(tumours, scores, folds))
        if folds > 1
        else (Measurement(data="Real scans", result="Not measured"),),
    }
    return Bundle.save(out, card.model_copy(update=changes), {"lesion": trained_on(tumours, "final")})


def click_scores(tumour: Tumour, network: Segmenter) -> tuple[float, float]:
    """Dice from one click at the hottest voxel, and its mean over seeded random clicks inside. A refusal scores 0."""

    def score(point_mm: np.ndarray) -> float:
        try:
            return dice(
                contour_lesion(tumour.pet, tumour.pet.grid, LesionRequest((tuple(point_mm),)), network).mask,
                tumour.mask,
            )
        except OncoDLError:
            return 0.0

    clicks_mm = np.random.default_rng(0).choice(tumour.mask.points_mm(), RANDOM_CLICKS)
    return score(tumour.hottest_mm), float(np.mean(list(map(score, clicks_mm))))


def train_on_lesions(
    network: UNet,
    patches: LesionPatches,
    steps: int,
    rate: float,
    device: Device,
    report: Report,
    checkpoint: Path | None = None,
) -> None:
    # Simulating takes longer than a GPU's step.
    workers = 0 if device.name == "cpu" else ((os.cpu_count() or 1) - 1) // processes.count()
    loader: Iterator[tuple[Tensor, Tensor]] | None = None

    def batch(step: int) -> tuple[Tensor, Tensor]:
        nonlocal loader
        count = processes.count()
        own = range(step * count + processes.rank(), steps * count, count)
        loader = loader or iter(
            DataLoader(patches, None, sampler=own, num_workers=workers, generator=torch.Generator())
        )
        inputs, truth = (one.to(device.name) for one in next(loader))
        return inputs.contiguous(memory_format=device.memory_format), truth

    fit(
        network,
        batch,
        partial(dice_and_cross_entropy, by_patch=True),
        budget=Budget(steps),
        peak_rate=rate,
        device=device,
        report=report,
        seed=patches.seed,
        checkpoint=checkpoint,
    )


def _results(tumours: Sequence[Tumour], scores: np.ndarray, folds: int) -> list[Measurement]:
    volumes_ml, results = np.array([one.mask.volume_ml for one in tumours]), []
    for title, (low, high) in {"all": (0, np.inf), **_SIZES_ML}.items():
        if len(own := scores[(volumes_ml >= low) & (volumes_ml < high)]):
            hottest, anywhere = (
                "{:.3f} ({:.2f} to {:.2f})".format(one.mean(), *bootstrap_interval(np.mean, one)) for one in own.T
            )
            result = f"Mean Dice {hottest} from a click at the hottest voxel, and {anywhere} from random clicks inside"
            results.append(
                Measurement(data=f"{len(own)} real tumours, {title}, {folds}-fold cross-validated", result=result)
            )
    return results
