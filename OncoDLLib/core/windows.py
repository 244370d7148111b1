"""Grey-level windows for display."""

from typing import NamedTuple

import numpy as np

from OncoDLLib.core.volume import Volume


class Window(NamedTuple):
    width: float
    level: float


CT_WINDOWS = {
    "Brain": Window(80, 40),
    "Soft tissue": Window(400, 40),
    "Bone": Window(1800, 400),
    "Lung": Window(1500, -600),
}


def windows_for(volume: Volume, *, is_suv: bool = False) -> dict[str, Window]:
    """The presets that suit an image, the default first."""
    if volume.modality == "CT":
        return CT_WINDOWS
    if volume.modality == "MR":
        low, high = np.percentile(volume.voxels[::2, ::4, ::4], [0.5, 99.7]).tolist()
        return {"Automatic": _from_to(low, high)}
    highest = float(volume.voxels.max())
    by_suv = {f"SUV 0 to {top}": _from_to(0, top) for top in (5, 10, 20)} if is_suv else {}
    return by_suv | {"Up to the maximum": _from_to(0, highest), "Up to a quarter": _from_to(0, highest / 4)}


def _from_to(low: float, high: float) -> Window:
    return Window(max(high - low, 1e-6), (high + low) / 2)
