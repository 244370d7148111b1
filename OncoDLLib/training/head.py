"""Training the head networks on scans simulated from label maps, into a model bundle."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import image_suffix, read_image_file
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle, Measurement, ModelCard
from OncoDLLib.models.device import Device, choose_device
from OncoDLLib.models.unet import UNet
from OncoDLLib.training.anatomy import head_anatomy
from OncoDLLib.training.head_patches import LESSONS, HeadPatches
from OncoDLLib.training.loop import fit, reporter, saved_weights
from OncoDLLib.training.losses import dice_and_cross_entropy
from OncoDLLib.training.orbits import with_orbits
from OncoDLLib.training.processes import refuse_several
from OncoDLLib.training.schedules import Budget

MOST_LABEL_MAPS = 200
_ORBIT_VARIANTS_WANTED = 76
_PEAK_RATES = {True: 3e-3, False: 1e-3}  # by whether it is from scratch
_UNMEASURED = "These weights were trained on site, and their accuracy has not been measured."


def train_head(
    label_maps: Path,
    out: Path,
    *,
    networks: Sequence[str] = tuple(LESSONS),
    budget: Budget,
    start: str | Path = "head",
    from_scratch: bool = False,
    resume: bool = False,
    learning_rate: float | None = None,
    seed: int = 0,
    device: str = "auto",
    say: Callable[[str], None] = print,
) -> Bundle:
    """Each network gets the whole budget. The bundle in out is usable, and can be resumed, from its first save."""
    refuse_several("oncodl train head")
    if unknown := set(networks) - LESSONS.keys():
        raise OncoDLError(f"There is no network {unknown.pop()!r}. Choose from: {', '.join(LESSONS)}.")
    if not resume and out.exists() and any(out.iterdir()):
        raise OncoDLError(f"{out} is not empty. Choose another folder, or add --resume to train its model further.")
    bundle, on = Bundle.open(out.resolve() if resume else start), choose_device(device)
    if resume and not bundle.card.version.endswith("+site"):
        raise OncoDLError(f"{out} was not made by oncodl train. Give it as --from, with a new folder as --out.")
    if missing := set(networks) - bundle.card.networks.keys():
        raise OncoDLError(f"The model {bundle.card.title} has no network {missing.pop()!r}.")
    anatomies = _anatomies(label_maps, say)
    for name in networks:
        patches = HeadPatches(_with_orbits(anatomies, name, seed), LESSONS[name], bundle.card.networks[name], on.name)
        torch.manual_seed(seed)
        weights = {one: bundle.weights(one) for one in bundle.card.networks}
        card = bundle.card.networks[name]
        network = UNet(2, card.widths, len(card.classes)) if from_scratch else UNet.trained(card.widths, weights[name])
        layout = on.memory_format
        network.to(on.name, memory_format=layout)  # type: ignore[call-overload]
        note = (
            f"{name}: {'trained' if from_scratch else 'trained further'} on {len(anatomies)} label map(s), seed {seed}"
        )
        fit(
            network,
            partial(_batch, patches, torch.Generator(on.name).manual_seed(seed), on),
            dice_and_cross_entropy,
            budget=budget,
            peak_rate=learning_rate or _PEAK_RATES[from_scratch] * (0.2 if on.name == "cpu" else 1),
            device=on,
            report=reporter(say, name),
            seed=seed,
            save=partial(_save, bundle.card, weights, out, name, network, note),
        )
        bundle = Bundle.open(out.resolve())
    return bundle


def _anatomies(folder: Path, say: Callable[[str], None]) -> list[Volume]:
    def anatomy(path: Path) -> Volume | None:
        try:
            return head_anatomy(read_image_file(path))
        except OncoDLError as error:
            say(f"Left out {path.name}: {str(error).rstrip('.')}.")
            return None

    paths = [path for path in sorted(folder.iterdir()) if image_suffix(path) and not path.name.startswith(".")]
    if len(paths) > MOST_LABEL_MAPS:
        raise OncoDLError(f"{folder} holds {len(paths)} label maps; the limit is {MOST_LABEL_MAPS}.")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        anatomies = [one for one in pool.map(anatomy, paths) if one]
    if not anatomies:
        raise OncoDLError(f"{folder} holds no whole-head label map with FreeSurfer and SAMSEG numbers.")
    return anatomies


def _with_orbits(anatomies: list[Volume], network: str, seed: int) -> list[Volume]:
    copies = int(np.clip(_ORBIT_VARIANTS_WANTED // len(anatomies), 1, 4)) if LESSONS[network].around_orbits else 1
    randoms = np.random.default_rng(seed).spawn(copies * len(anatomies))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(with_orbits, anatomies * copies, randoms))


@torch.no_grad()
def _batch(patches: HeadPatches, generator: torch.Generator, device: Device, _step: int) -> tuple[Tensor, Tensor]:
    inputs, truth = patches(generator, most=1 if device.name == "cpu" else None)
    return inputs.contiguous(memory_format=device.memory_format), truth


def _save(
    card: ModelCard, weights: dict[str, bytes], out: Path, name: str, network: UNet, note: str, steps: int
) -> None:
    changes = {
        "version": card.version.removesuffix("+site") + "+site",
        "training_data": f"{card.training_data} Then {note}, {steps} steps.",
        "main_limit": f"{_UNMEASURED} The hippocampus is the anatomical one, about twice the RTOG 0933 contour.",
        "structure_limits": dict.fromkeys(card.structure_limits, _UNMEASURED),
        "results": (Measurement(data="Real scans", result="Not measured"),),
    }
    Bundle.save(out, card.model_copy(update=changes), weights | {name: saved_weights(network)})
