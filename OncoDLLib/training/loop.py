"""The training loop."""

import importlib.util
import io
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import replace_file
from OncoDLLib.models.device import Device
from OncoDLLib.training import processes
from OncoDLLib.training.schedules import Budget, Epochs

REPORT_S, SAVE_S = 5.0, 120.0
_WORTH_COMPILING_S, _WORTH_COMPILING_STEPS = 180, 3000

Batch = tuple[Any, Any]
"""The network's input, or a tuple of them; and whatever the loss compares its output with."""

Report = Callable[[float, int, float], None]
"""Takes the fraction done, the steps and the recent loss."""


@dataclass(frozen=True)
class Validating:
    epochs: Epochs
    batches: Callable[[], Iterable[Batch]]  # this process's share
    report: Callable[[int, float, float], None]  # takes the steps, the loss and the rate


@dataclass
class _Position:
    steps: int = 0
    losses: list[float] = field(default_factory=list)  # of each epoch's validation
    best: dict[str, Tensor] | None = None
    is_done: bool = False


def fit(
    network: nn.Module,
    next_batch: Callable[[int], Batch],
    loss_of: Callable[[Tensor, Any], Tensor],
    *,
    budget: Budget,
    peak_rate: float,
    device: Device,
    report: Report,
    seed: int,
    save: Callable[[int], None] = lambda steps: None,
    validating: Validating | None = None,
    checkpoint: Path | None = None,
) -> None:
    """AdamW with a cosine schedule; or, validating, Adam by epochs, which leaves the network at its best one.

    Each step is seeded by its number, so going on from a checkpoint gives what an unbroken run would.
    """
    kind = torch.device(device.name).type
    torch.backends.cudnn.benchmark = True
    trained = [one for one in network.parameters() if one.requires_grad]
    optimiser = torch.optim.AdamW(trained, peak_rate, weight_decay=0 if validating else 0.02, fused=kind == "cuda")
    scaler = torch.amp.GradScaler(kind, enabled=kind == "cuda" and not device.has_bf16)
    kept: dict[str, Any] = {"network": network, "optimiser": optimiser, "scaler": scaler}
    at = _resumed(checkpoint, kept)
    precision = torch.float16 if scaler.is_enabled() else torch.bfloat16
    mixed = {"device_type": kind, "dtype": precision, "enabled": kind == "cuda" or device.has_bf16}
    shared = nn.parallel.DistributedDataParallel(network) if processes.count() > 1 else network

    def loss_on(batch: Batch, runner: nn.Module = shared) -> Tensor:
        with torch.autocast(**mixed):  # type: ignore[arg-type]
            outputs = runner(*_inputs(batch))
        return loss_of(outputs.float(), batch[1])

    is_long = budget.seconds >= _WORTH_COMPILING_S and budget.steps >= _WORTH_COMPILING_STEPS
    can_compile = kind == "cuda" and importlib.util.find_spec("triton")  # which Windows lacks
    step_loss = torch.compile(loss_on) if can_compile and is_long and not validating else loss_on
    started = reported = saved = time.monotonic()
    fraction, recent = at.steps / budget.steps, []
    while not at.is_done:
        if not validating:
            optimiser.param_groups[0]["lr"] = peak_rate * budget.cosine_share(at.steps, fraction)
        torch.manual_seed(int(np.random.SeedSequence([seed, at.steps, processes.rank()]).generate_state(1)[0]))
        loss = step_loss(next_batch(at.steps))
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(trained, 1.0)
        scaler.step(optimiser)
        scaler.update()
        recent.append(loss.detach())
        at.steps, now = at.steps + 1, time.monotonic()
        fraction = min(max(at.steps / budget.steps, (now - started) / budget.seconds), 1)
        if validating and at.steps % validating.epochs.steps == 0:
            _validate(network, lambda batch: loss_on(batch, network), validating, at)
            optimiser.param_groups[0]["lr"] = rate = peak_rate * validating.epochs.share(at.losses)
            validating.report(at.steps, at.losses[-1], rate)
            fraction = 1 if validating.epochs.should_stop(at.losses) else fraction
        at.is_done = fraction == 1
        if at.is_done or now - reported > REPORT_S:
            report(fraction, at.steps, _finite(torch.stack(recent).mean().item()))
            reported, recent = now, []
            if at.is_done or now - saved > SAVE_S:
                save(at.steps)
                _keep(checkpoint, at, kept)
                saved = now
    if at.best:
        network.load_state_dict(at.best)


def reporter(say: Callable[[str], None], title: str) -> Report:
    return lambda fraction, steps, loss: say(f"{title}: {fraction:.0%}, step {steps}, loss {loss:.3f}")


def saved_weights(network: nn.Module) -> bytes:
    """Kernels in half precision, which halves the file and changes no contour."""
    state = network.state_dict()
    return safetensors.torch.save(
        {key: (one.half() if one.ndim > 1 else one).contiguous().cpu() for key, one in state.items()}
    )


def _inputs(batch: Batch) -> tuple[Tensor, ...]:
    return batch[0] if isinstance(batch[0], tuple) else (batch[0],)


def _copied(network: nn.Module) -> dict[str, Tensor]:
    return {key: one.detach().clone() for key, one in network.state_dict().items()}


@torch.no_grad()
def _validate(network: nn.Module, loss_on: Callable[[Batch], Tensor], validating: Validating, at: _Position) -> None:
    network.eval()
    totals = torch.zeros(2, device=next(network.parameters()).device)
    for batch in validating.batches():
        totals[0] += loss_on(batch) * len(_inputs(batch)[0])
        totals[1] += len(_inputs(batch)[0])
    network.train()
    loss, count = processes.summed(totals).tolist()
    if _finite(loss / count) < min(at.losses, default=math.inf):
        at.best = _copied(network)
    at.losses.append(loss / count)


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise OncoDLError("Training became unstable. Give it a lower learning rate.")
    return loss


def _resumed(checkpoint: Path | None, kept: dict[str, Any]) -> _Position:
    contents = processes.from_the_first(lambda: checkpoint.read_bytes() if checkpoint and checkpoint.exists() else b"")
    if not contents:
        return _Position()
    stored = torch.load(io.BytesIO(contents), "cpu", weights_only=True)
    for name, state in stored["states"].items():
        kept[name].load_state_dict(state)
    return _Position(**stored["position"])


def _keep(checkpoint: Path | None, at: _Position, kept: dict[str, Any]) -> None:
    if checkpoint and processes.rank() == 0:
        states = {name: one.state_dict() for name, one in kept.items() if name == "network" or not at.is_done}
        torch.save({"states": states, "position": asdict(at)}, contents := io.BytesIO())
        replace_file(checkpoint, contents.getvalue())
