"""Choosing the processor, and the precision that is fastest on it."""

from dataclasses import dataclass

import torch

from OncoDLLib.core.errors import OncoDLError


@dataclass(frozen=True)
class Device:
    name: str
    dtype: torch.dtype
    tuned: bool = True  # BatchNorm folded and channels last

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
        return Device(name, torch.float16)
    # Emulated bf16 is slower than fp32.
    capabilities = torch.cpu.get_capabilities()
    return Device("cpu", torch.bfloat16 if capabilities.get("avx512_bf16") else torch.float32)
