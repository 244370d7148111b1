"""Choosing the processor, and the precision that is fastest on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from OncoDLLib.core.errors import OncoDLError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Device:
    name: str
    dtype: torch.dtype
    tuned: bool = True  # BatchNorm folded and channels last

    @property
    def memory_format(self) -> torch.memory_format:
        # Apple MPS has no channels-last 3D convolution.
        return torch.channels_last_3d if self.tuned and self.name != "mps" else torch.contiguous_format

    @property
    def has_bf16(self) -> bool:
        if self.name.startswith("cuda"):
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return self.dtype == torch.bfloat16

    def __str__(self) -> str:
        return f"{self.name}, {str(self.dtype).removeprefix('torch.')}"


REFERENCE_DEVICE = Device("cpu", torch.float32, tuned=False)


def choose_device(wanted: str = "auto") -> Device:
    """For "auto", the first there is of CUDA, Apple MPS and the CPU. "reference" is the untuned fp32 CPU path."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    available = ["cuda"] * bool(gpus) + gpus + ["mps"] * torch.backends.mps.is_available() + ["cpu", "reference"]
    name = available[0] if wanted.lower() == "auto" else wanted.lower()
    if name not in available:
        raise OncoDLError(f"This machine has no device {wanted!r}. Choose from: auto, {', '.join(available)}.")
    if name == "reference":
        return REFERENCE_DEVICE
    if name != "cpu":
        return Device(name, torch.float32 if name == "mps" else torch.float16)  # MPS has no transposed 3D fp16
    # Emulated bf16 is slower than fp32.
    capabilities = torch.cpu.get_capabilities()
    return Device("cpu", torch.bfloat16 if capabilities.get("avx512_bf16") else torch.float32)


def run_with_cpu_fallback(job: Callable[[Device], Result], wanted: str = "auto") -> tuple[Result, Device]:
    """The job's result and the device that made it. A GPU that is full, or cannot run the job, hands it to the CPU."""
    device = choose_device(wanted)
    try:
        return job(device), device
    except RuntimeError:  # out of memory, or an operator or card that this build of torch lacks
        if device.name == "cpu":
            raise
    device = choose_device("cpu")
    return job(device), device
