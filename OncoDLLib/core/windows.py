"""Windows and colour scales for display."""

from typing import NamedTuple

import numpy as np

from OncoDLLib.core.structure import Colour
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


_HEAT = {0: (0, 0, 0), 0.35: (200, 0, 0), 0.7: (255, 200, 0), 1: (255, 255, 255)}
_RAINBOW = {0: (30, 40, 255), 0.3: (0, 220, 255), 0.55: (30, 220, 40), 0.8: (255, 230, 0), 1: (255, 20, 20)}
_PASS_AND_FAIL = {0: (20, 90, 200), 0.5: (150, 220, 255), 0.501: (255, 170, 0), 1: (255, 0, 0)}
_COLOUR_STOPS = {"PT": _HEAT, "NM": _HEAT, "GAMMA": _PASS_AND_FAIL}


def windows_for(volume: Volume, *, is_suv: bool = False) -> dict[str, Window]:
    """The presets that suit an image, the default first."""
    if volume.modality == "CT":
        return CT_WINDOWS
    if volume.modality == "MR":
        low, high = np.percentile(volume.voxels[::2, ::4, ::4], [0.5, 99.7]).tolist()
        return {"Automatic": _from_to(low, high)}
    if volume.modality == "GAMMA":
        return {"0 to 2": _from_to(0, 2)}
    highest = float(volume.voxels.max())
    by_suv = {f"SUV 0 to {top}": _from_to(0, top) for top in (5, 10, 20)} if is_suv else {}
    return by_suv | {"Up to the maximum": _from_to(0, highest), "Up to a quarter": _from_to(0, highest / 4)}


def colour_scale(modality: str) -> list[Colour]:
    """256 colours across a window; none for anatomy, which is grey."""
    if modality in ("CT", "MR"):
        return []
    stops = _COLOUR_STOPS.get(modality, _RAINBOW)
    channels = (np.interp(np.linspace(0, 1, 256), list(stops), one) for one in np.transpose(list(stops.values())))
    return [(round(red), round(green), round(blue)) for red, green, blue in zip(*channels, strict=True)]


def _from_to(low: float, high: float) -> Window:
    return Window(max(high - low, 1e-6), (high + low) / 2)
