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


def windows_for(volume: Volume) -> dict[str, Window]:
    """The presets that suit an image, the default first."""
    if volume.modality == "CT":
        return CT_WINDOWS
    low, high = np.percentile(volume.voxels[::2, ::4, ::4], [0.5, 99.7]).tolist()
    return {"Automatic": Window(max(high - low, 1e-6), (high + low) / 2)}
