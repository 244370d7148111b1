"""A lesion's uptake."""

from typing import NamedTuple

import numpy as np

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample, resample_mask
from OncoDLLib.core.volume import Volume

UPTAKE_HEADINGS = ("SUVmax", "SUVpeak", "mL", "TLG")
_PEAK_RADIUS_MM = 6.2  # a sphere of 1 mL
_PEAK_CANDIDATES = 12


class Uptake(NamedTuple):
    volume_ml: float
    suv_max: float
    suv_peak: float  # the highest mean of a 1 mL sphere centred on one of the hottest voxels
    suv_mean: float

    @property
    def tlg_g(self) -> float:
        return self.suv_mean * self.volume_ml


def uptake_cells(mask: Mask, pet: Volume) -> list[str]:
    """Under UPTAKE_HEADINGS."""
    found = uptake_in(mask, pet)
    suvs = [f"{found.suv_max:.1f}", f"{found.suv_peak:.1f}"] if found else ["", ""]
    return [*suvs, f"{mask.volume_ml:.1f}", f"{found.tlg_g:.0f}" if found else ""]


def hottest_point_mm(mask: Mask, pet: Volume) -> tuple[float, float, float]:
    own = resample_mask(mask, pet.grid)
    x, y, z = (
        mask.inner_point_mm if own.is_empty else own.points_mm()[pet.voxels[own.box][own.voxels].argmax()]
    ).tolist()
    return x, y, z


def uptake_in(mask: Mask, pet: Volume) -> Uptake | None:
    """From the PET's own voxels whose centres are in the mask. None if there are none."""
    own = mask if mask.grid.matches(pet.grid) else resample_mask(mask, pet.grid)
    if own.is_empty:
        return None
    values = pet.voxels[own.box][own.voxels]
    hottest_mm = own.points_mm()[np.argsort(values)[-_PEAK_CANDIDATES:]]
    in_sphere = np.linalg.norm(np.indices((13, 13, 13)) - 6, axis=0) <= _PEAK_RADIUS_MM
    peak = max(
        resample(pet, Grid.centred(in_sphere.shape, centre_mm, np.eye(3)), 0)[in_sphere].mean()
        for centre_mm in hottest_mm
    )
    return Uptake(mask.volume_ml, float(values.max()), float(peak), float(values.mean()))
