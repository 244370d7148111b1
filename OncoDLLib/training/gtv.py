"""Training the lesion network on simulated and real tumours, and cross-validating it."""

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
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
from OncoDLLib.training.lesion_patches import LesionPatches, Tumour
from OncoDLLib.training.loop import Budget, fit, reporter, saved_weights
from OncoDLLib.training.losses import dice_and_cross_entropy

RANDOM_CLICKS = 3
_SIZES_ML = {"under 100 mL": (0, 100), "100 to 500 mL": (100, 500), "over 500 mL": (500, np.inf)}
_FIRST_RATE, _LATER_RATE = 4e-3, 1.5e-3


def train_gtv(
    cases: Path,
    out: Path,
    *,
    simulated_steps: int,
    steps: int,
    folds: int,
    leave_out: Sequence[str] = (),
    seed: int = 0,
    device: str = "auto",
    say: Callable[[str], None] = print,
) -> Bundle:
    """First on simulated lesions alone. From there, each fold and the final network add real tumours."""
    refuse_to_overwrite(out / "card.json")
    folders = [path for path in sorted(cases.iterdir()) if path.is_dir()]
    if unknown := set(leave_out) - {folder.name for folder in folders}:
        raise OncoDLError(f"{cases} has no folder {unknown.pop()} to leave out.")
    tumours = [Tumour.read(folder) for folder in folders if folder.name not in leave_out]
    if len(tumours) < max(folds, 1):
        raise OncoDLError(f"{cases} should hold a folder for each of at least {max(folds, 1)} patients.")
    tumours.sort(key=lambda one: one.mask.volume_ml)  # so that each fold has every size
    card, on = Bundle.open("gtv").card, choose_device(device)
    shape = card.networks["lesion"]
    torch.manual_seed(seed)
    start = UNet(CHANNELS, shape.widths, len(shape.classes)).to(on.name, memory_format=on.memory_format)  # type: ignore[call-overload]
    _train(start, LesionPatches([], seed), simulated_steps, _FIRST_RATE, on, reporter(say, "simulated"))

    def trained_on(own: Sequence[Tumour], title: str) -> bytes:
        _train(network := deepcopy(start), LesionPatches(own, seed + 1), steps, _LATER_RATE, on, reporter(say, title))
        return saved_weights(network)

    scores = np.zeros((len(tumours), 2))
    for fold in range(folds if folds > 1 else 0):
        weights = trained_on([one for index, one in enumerate(tumours) if index % folds != fold], f"fold {fold + 1}")
        scores[fold::folds] = [click_scores(one, Segmenter(shape, weights, on)) for one in tumours[fold::folds]]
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
    Bundle.save(out, card.model_copy(update=changes), {"lesion": trained_on(tumours, "final")})
    return Bundle.open(out.resolve())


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


def _train(
    network: UNet,
    patches: LesionPatches,
    steps: int,
    rate: float,
    device: Device,
    report: Callable[[float, int, float], None],
) -> None:
    workers = 0 if device.name == "cpu" else (os.cpu_count() or 1) - 1  # simulating takes longer than a GPU's step
    batches = iter(DataLoader(patches, batch_size=None, sampler=range(steps), num_workers=workers))

    def batch() -> tuple[Tensor, Tensor]:
        inputs, truth = (one.to(device.name) for one in next(batches))
        return inputs.contiguous(memory_format=device.memory_format), truth

    loss = partial(dice_and_cross_entropy, by_patch=True)
    fit(network, batch, loss, budget=Budget(steps), peak_rate=rate, device=device, report=report, save=lambda _: None)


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
