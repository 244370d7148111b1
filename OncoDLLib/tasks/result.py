"""What a contouring task returns."""

from dataclasses import dataclass

from OncoDLLib.core.mask import Mask


@dataclass(frozen=True)
class TaskResult:
    masks: dict[str, Mask]  # by structure name, on the image's grid
    flags: list[str]  # what the reviewer should look at
