"""The training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor, nn

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.device import Device

_WARM_UP_STEPS, _REPORT_S, _SAVE_S = 60, 5, 120
_WORTH_COMPILING_S, _WORTH_COMPILING_STEPS = 180, 3000


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first. Only a number of steps is reproducible."""

    steps: float = math.inf
    seconds: float = math.inf


def fit(
    network: nn.Module,
    next_batch: Callable[[], tuple[Tensor, Tensor]],
    loss_of: Callable[[Tensor, Tensor], Tensor],
    *,
    budget: Budget,
    peak_rate: float,
    device: Device,
    report: Callable[[float, int, float], None],
    save: Callable[[int], None],
) -> None:
    """AdamW with a cosine schedule. report gets the fraction done, steps and recent loss; save gets the steps."""
    kind = torch.device(device.name).type
    torch.backends.cudnn.benchmark = True
    optimiser = torch.optim.AdamW(network.parameters(), peak_rate, weight_decay=0.02, fused=kind == "cuda")
    has_bf16 = kind == "cuda" or device.dtype == torch.bfloat16

    def loss_on(inputs: Tensor, truth: Tensor) -> Tensor:
        with torch.autocast(kind, torch.bfloat16, enabled=has_bf16):
            outputs = network(inputs)
        return loss_of(outputs.float(), truth)

    is_long = budget.seconds >= _WORTH_COMPILING_S and budget.steps >= _WORTH_COMPILING_STEPS
    step_loss = torch.compile(loss_on) if kind == "cuda" and is_long else loss_on
    started = reported = saved = time.monotonic()
    steps, fraction, recent = 0, 0.0, []
    while fraction < 1:
        warmth = min((steps + 1) / min(_WARM_UP_STEPS, budget.steps / 10), 1)
        optimiser.param_groups[0]["lr"] = peak_rate * warmth * (1 + math.cos(math.pi * fraction)) / 2
        loss = step_loss(*next_batch())
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        recent.append(loss.detach())
        steps, now = steps + 1, time.monotonic()
        fraction = min(max(steps / budget.steps, (now - started) / budget.seconds), 1)
        if fraction == 1 or now - reported > _REPORT_S:
            if not math.isfinite(mean_loss := torch.stack(recent).mean().item()):
                raise OncoDLError("Training became unstable. Resume it with a lower --learning-rate.")
            report(fraction, steps, mean_loss)
            reported, recent = now, []
            if fraction == 1 or now - saved > _SAVE_S:
                save(steps)
                saved = now


def reporter(say: Callable[[str], None], title: str) -> Callable[[float, int, float], None]:
    return lambda fraction, steps, loss: say(f"{title}: {fraction:.0%}, step {steps}, loss {loss:.3f}")


def saved_weights(network: nn.Module) -> bytes:
    """Kernels in half precision, which halves the file and changes no contour."""
    state = network.state_dict()
    return safetensors.torch.save(
        {key: (one.half() if one.ndim > 1 else one).contiguous().cpu() for key, one in state.items()}
    )
