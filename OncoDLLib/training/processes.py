"""Training in several processes, as torchrun starts them. Alone, each of these does the plain thing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.device import Device, choose_device

Value = TypeVar("Value")


@contextmanager
def joined(wanted_device: str) -> Iterator[Device]:
    """Each process gets its own GPU."""
    device = choose_device(wanted_device)
    is_cuda = device.name.startswith("cuda")
    if is_cuda and _is_one_of_several():
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
    if ":" in device.name:
        torch.cuda.set_device(device.name)
    if not _is_one_of_several():
        yield device
        return
    distributed.init_process_group("nccl" if is_cuda and distributed.is_nccl_available() else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def refuse_several(what: str) -> None:
    if _is_one_of_several():
        raise OncoDLError(f"{what} runs in one process. Start it without torchrun.")


def rank() -> int:
    """Only the first process writes or prints."""
    return int(os.environ.get("RANK", 0)) if _is_one_of_several() else 0


def count() -> int:
    return distributed.get_world_size() if _is_joined() else 1


def from_the_first(make: Callable[[], Value]) -> Value:
    held = [make() if rank() == 0 or not _is_joined() else None]
    if _is_joined():
        distributed.broadcast_object_list(held)
    return held[0]  # type: ignore[return-value]


def summed(values: torch.Tensor) -> torch.Tensor:
    if _is_joined():
        distributed.all_reduce(values)
    return values


def _is_one_of_several() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _is_joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
