"""Running an imported segmenter over a whole image, a patch at a time, as nnU-Net and MONAI each do."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import combinations, product

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.convolutions import use_onednn
from OncoDLLib.models.device import Device
from OncoDLLib.models.import_plan import ImportPlan
from OncoDLLib.models.networks.catalogue import placed
from OncoDLLib.models.networks.imported import imported_network

_SIGMA_SHARE = 1 / 8
_SURELY_EMPTY = -3.0  # as log odds: under 5 %


@torch.inference_mode()
def tiled_logits(channels: Tensor, bundle: Bundle, device: Device, report: Callable[[float], None]) -> Tensor:
    """A patch in which no network sees a lesion is not looked at again in the mirror."""
    plan = bundle.card.imported
    assert plan
    networks = _ready(plan.model_dump_json(), tuple(bundle.member_weights()), device)
    shape = channels.shape[1:]
    short = [max(side - size, 0) for side, size in zip(plan.patch, shape, strict=True)]
    edges = [edge for one in short[::-1] for edge in (one // 2, one - one // 2)]
    channels = functional.pad(channels[None], edges, plan.padding)[0]
    starts = [_starts(size, side, plan) for size, side in zip(channels.shape[1:], plan.patch, strict=True)]
    mirrors = [axes for count in (1, 2, 3) for axes in combinations([2 + one for one in plan.mirror_axes], count)]
    weight, corners = _weight(plan), list(product(*starts))
    total, weights = None, torch.zeros(channels.shape[1:])
    for done, corner in enumerate(corners):
        report(done / len(corners))
        box = tuple(slice(start, start + side) for start, side in zip(corner, plan.patch, strict=True))
        patch = channels[:, *box][None].to(device.name).to(device.dtype, memory_format=device.memory_format)
        answers = [_logits(network, patch) for network in networks]
        logits, count = sum(answers[1:], answers[0]), len(answers)
        if mirrors and any(lesion_odds(one[0], plan).max() > _SURELY_EMPTY for one in answers):
            for axes, network in product(mirrors, networks):
                logits, count = logits + _logits(network, patch.flip(axes)).flip(axes), count + 1
        total = torch.zeros(logits.shape[1], *weights.shape) if total is None else total
        total[:, *box] += (logits[0] / count).cpu() * weight
        weights[box] += weight
    assert total is not None
    return total.div_(weights)[:, *(slice(one // 2, one // 2 + size) for one, size in zip(short, shape, strict=True))]


def lesion_odds(logits: Tensor, plan: ImportPlan) -> Tensor:
    """For each kind of lesion, its log odds against the likeliest other class."""
    if plan.sigmoid:
        return logits[list(plan.lesions)]
    rivals = ([one for other, one in enumerate(logits) if other != kind] for kind in plan.lesions)
    return logits[list(plan.lesions)] - torch.stack([reduce(torch.maximum, one) for one in rivals])


def _logits(network: nn.Module, patch: Tensor) -> Tensor:
    return network(patch).float()


def _starts(size: int, side: int, plan: ImportPlan) -> list[int]:
    if plan.origin == "MONAI":
        return [*range(0, size - side, max(int(side * (1 - plan.overlap)), 1)), size - side]
    steps = math.ceil((size - side) / (side * (1 - plan.overlap)))
    return [round((size - side) * step / max(steps, 1)) for step in range(steps + 1)]


def _weight(plan: ImportPlan) -> Tensor:
    if not plan.gaussian:
        return torch.ones(plan.patch)
    k, j, i = (
        torch.exp(-0.5 * ((torch.arange(side) - middle) / (side * _SIGMA_SHARE)) ** 2)
        for side in plan.patch
        for middle in [(side - 1) / 2 if plan.origin == "MONAI" else side // 2]
    )
    return (k[:, None, None] * j[:, None] * i).clamp(min=1e-3 if plan.origin == "MONAI" else 1e-8)


@lru_cache(maxsize=1)
def _ready(plan_json: str, weights: Sequence[bytes], device: Device) -> list[nn.Module]:
    networks = [imported_network(ImportPlan.model_validate_json(plan_json)) for _ in weights]
    for network, contents in zip(networks, weights, strict=True):
        network.load_state_dict(safetensors.torch.load(contents))
    return [use_onednn(placed(network.eval().to(device.dtype), device), device) for network in networks]
