"""From a scan to the head networks' input, alike for training and inference."""

import numpy as np
import torch

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import NetworkCard
from OncoDLLib.models.inference import Prediction, Segmenter

AIR_HU = -1000.0
# The networks' array axes run to the patient's right, anterior and superior.
NETWORK_AXES = np.diag([-1.0, -1.0, 1.0])

_BRIGHT_PERCENTILE, _BRIGHT_VALUE = 85, 0.85


def patch_grid(network: NetworkCard, centre_mm: np.ndarray, axes: np.ndarray = NETWORK_AXES) -> Grid:
    return Grid.centred(network.patch, centre_mm, axes * network.voxel_mm)


class PatchSampler:
    """Cuts patches from a scan: HU for CT, and for MR a scale on which bright tissue is about 1."""

    def __init__(self, scan: Volume) -> None:
        self.scan = scan
        self._is_ct = scan.modality == "CT"
        self.scale = 1.0 if self._is_ct else _BRIGHT_VALUE / _bright_value(scan)

    def patch(self, grid: Grid) -> Volume:
        voxels = resample(self.scan, grid, outside=AIR_HU if self._is_ct else 0.0)
        return Volume(voxels * np.float32(self.scale), grid, self.scan.modality)


def orbits_centre_mm(between_eyes_mm: np.ndarray, between_hippocampi_mm: np.ndarray) -> np.ndarray:
    """The middle of the patch that holds the eyes, the optic nerves and the chiasm."""
    return 0.7 * between_eyes_mm + 0.3 * between_hippocampi_mm


def network_channels(voxels: np.ndarray | torch.Tensor, modality: str) -> torch.Tensor:
    """Two channels, before the three spatial axes."""
    values = torch.as_tensor(voxels)
    if modality == "CT":
        soft_tissue, whole_range = (values.clamp(-40, 130) - 35) / 30, values.clamp(-1000, 1500) / 1000
        return torch.stack([soft_tissue, whole_range], -4)
    # CT never reaches -2 in the second channel, so that value marks an MR.
    return torch.stack([3 * values.clamp(0, 1.5) - 1.5, torch.full_like(values, -2)], -4)


def predict(network: Segmenter, patch: Volume, *, mirror: bool) -> Prediction:
    return network.predict(network_channels(patch.voxels, patch.modality), mirror=mirror)


def _bright_value(scan: Volume) -> float:
    values, _ = scan.thinned(2.0)
    tissue = values[values > max(values.mean(), 0)]
    if not tissue.size:
        raise OncoDLError("The image is blank. Open a head CT or a T1-weighted head MR.")
    return float(np.percentile(tissue, _BRIGHT_PERCENTILE))
