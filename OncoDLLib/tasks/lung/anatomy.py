"""The left and right lung on a CT, by thresholds, without the trachea and main bronchi."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from OncoDLLib.contours.holes import with_holes_filled
from OncoDLLib.contours.runs import tidied
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask, bounding_box
from OncoDLLib.core.resample import resample, threshold_onto
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.result import Finding, Findings

VOXEL_MM = 2.0
SIDES = ("Lung_L", "Lung_R")
_LUNG_HU, _LEAST_LUNG_ML, _MOST_LUNGS_ML = -400, 150, 12_000
_SURVEY_MM, _AROUND_MM = 4, 20
_LEAST_EROSIONS, _MOST_EROSIONS, _THIN_EDGE_STEPS = 3, 9, 16
_LEAST_SHARE_OF_THE_OTHER, _LEAST_APART_MM = 0.12, 50
_TRACHEA_SHARES = ((0.6, 1), (0.3, 0.75), (0.4, 0.6))  # of the lungs' height, depth and width
_CUT_FACE_MM2 = 600
_NO_LUNGS = "No lungs were found. Open a CT of the thorax, in Hounsfield units."


@dataclass(frozen=True, eq=False)
class Thorax:
    """On a grid whose k, j and i run superior, posterior and left."""

    ct: Volume
    sides: np.ndarray  # 1 in the left lung, 2 in the right
    is_cut_off: bool

    @classmethod
    def of(cls, image: Volume) -> Thorax:
        if image.modality != "CT":
            raise OncoDLError(f"Lungs are contoured on CT, not {image.modality or 'an unknown modality'}.")
        survey = _surveyed(image)
        corners_mm = survey.grid.to_patient(np.array(list(np.ndindex(2, 2, 2))) * survey.voxels.shape + survey.start)
        low_mm, high_mm = corners_mm.min(0) - _AROUND_MM, corners_mm.max(0) + _AROUND_MM
        shape = tuple(np.ceil((high_mm - low_mm)[::-1] / VOXEL_MM).astype(int).tolist())
        grid = Grid.centred(shape, (low_mm + high_mm) / 2, np.eye(3)[::-1] * VOXEL_MM)
        hu = resample(image, grid, outside=np.nan)
        unscanned = ~(hu > -1500)  # scanners pad their round field of view with lower values
        hu[unscanned] = 0
        smooth = ndimage.gaussian_filter(hu, 0.6, radius=1)
        sides = _lungs_in(_large_parts(_enclosed(smooth < _LUNG_HU), VOXEL_MM**3))
        if not -960 < np.median(hu[sides > 0]) < -450 or hu[sides > 0].std() < 15:
            raise OncoDLError(_NO_LUNGS)
        is_cut_off = int(np.count_nonzero(grown(sides > 0, 1) & unscanned)) * VOXEL_MM**2 > _CUT_FACE_MM2
        return cls(Volume(hu, grid, "CT"), sides, is_cut_off)

    @property
    def lungs(self) -> Mask:
        return Mask.of(self.ct.grid, self.sides)

    def findings(self, grid: Grid) -> Findings:
        found, flags = {}, ["The scan cuts the lungs off, so their volume is too small."] * self.is_cut_off
        for side, name in enumerate(SIDES, 1):
            share = ndimage.gaussian_filter((self.sides == side).astype(np.float32), 0.7, radius=2)
            found[name] = Finding.certain(tidied(threshold_onto(Volume(share, self.ct.grid), grid))).flagged(flags)
        return found


def rough_lung_ml(image: Volume) -> float:
    """Enough to put the phases of a 4DCT in order."""
    return _surveyed(image).volume_ml


def _surveyed(image: Volume) -> Mask:
    """The large bodies of air inside the patient, on a coarse grid."""
    hu, strides = image.thinned(_SURVEY_MM)
    if len(hu) < 2:
        raise OncoDLError(_NO_LUNGS)
    grid = Grid(image.grid.origins_mm[:: strides[0]], image.grid.steps_mm * strides[1:, None], *hu.shape[1:])
    along_body = int(np.abs(grid.mean_steps_mm[:, 2] / grid.spacing_mm).argmax())
    body = np.moveaxis(with_holes_filled(np.moveaxis(hu > _LUNG_HU, along_body, 0)), 0, along_body)
    parts = _large_parts(body & (hu <= _LUNG_HU) & (hu > -985), grid.spacing_mm.prod())
    lungs = Mask.of(grid, parts)
    if not 2 * _LEAST_LUNG_ML < lungs.volume_ml < _MOST_LUNGS_ML:
        raise OncoDLError(_NO_LUNGS)
    return lungs


def _enclosed(air: np.ndarray) -> np.ndarray:
    return air & with_holes_filled(~air)


def _large_parts(voxels: np.ndarray, voxel_mm3: float) -> np.ndarray:
    parts, _ = ndimage.label(voxels)
    sizes = np.r_[0, np.bincount(parts.ravel())[1:]]
    return (sizes > max(_LEAST_LUNG_ML * 1000 / voxel_mm3, _LEAST_SHARE_OF_THE_OTHER * sizes.max()))[parts]


def grown(voxels: np.ndarray, steps: int) -> np.ndarray:
    """By face neighbours. Shifting arrays is several times faster than scipy's dilation."""
    for _ in range(steps):
        before, voxels = voxels, voxels.copy()
        for axis in range(3):
            into, source = np.moveaxis(voxels, axis, 0), np.moveaxis(before, axis, 0)
            into[1:] |= source[:-1]
            into[:-1] |= source[1:]
    return voxels


def shrunk(voxels: np.ndarray, steps: int) -> np.ndarray:
    return ~grown(~voxels, steps)


def _lungs_in(air: np.ndarray) -> np.ndarray:
    """Shrinking parts the lungs from each other and from the airways. Each then grows back into its own side."""
    core, erosions, count = shrunk(air, _LEAST_EROSIONS - 1), _LEAST_EROSIONS - 1, 0
    while count < 2 and erosions < _MOST_EROSIONS:
        core, erosions = shrunk(core, 1), erosions + 1
        parts, count = ndimage.label(_large_parts(core, 8 * VOXEL_MM**3))
    left, right = _by_side(parts, count)
    left, right, _ = _competing([left, right, core & ~(left | right)], air, erosions + 2)
    airway = _airway(air & ~(left | right), left | right)
    left, right = _competing([left, right], air & ~airway, _THIN_EDGE_STEPS)
    # Vessels belong to the lung, but the mediastinum and tumours on the wall do not.
    left, right = (
        with_holes_filled(shrunk(grown(one, 2), 2)) & ~other for one, other in ((left, right), (right, left))
    )
    return np.where(left, 1, 2 * right).astype(np.uint8)


def _competing(seeds: list[np.ndarray], room: np.ndarray, steps: int) -> list[np.ndarray]:
    free = room & ~np.logical_or.reduce(seeds)
    for _ in range(steps):
        for seed in seeds:
            seed |= grown(seed, 1) & free
            free &= ~seed
    return seeds


def _airway(rest: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """Of the air that is left, whatever passes between the upper halves of the lungs."""
    parts, _ = ndimage.label(rest)
    between = tuple(
        slice(*(round(side.start + share * (side.stop - side.start)) for share in shares))
        for side, shares in zip(bounding_box(lungs), _TRACHEA_SHARES, strict=True)
    )
    counts = np.bincount(parts[between].ravel(), minlength=parts.max() + 1)
    return np.r_[False, counts[1:] * VOXEL_MM**3 > 1000][parts]


def _by_side(parts: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of parts of which the two largest are the lungs. Any other is bowel, or a lobe that has come away."""
    largest = np.argsort(-np.bincount(parts.ravel())[1:])[:2] + 1
    first, second = (parts == part for part in largest) if count > 1 else (parts > 0, parts < 0)
    across = [np.average(np.arange(parts.shape[2]), weights=one.sum((0, 1)) + 1e-9) for one in (first, second)]
    if count < 2 or abs(across[0] - across[1]) * VOXEL_MM < _LEAST_APART_MM:
        raise OncoDLError("Two separate lungs were not found, so left and right are not certain. Draw them by hand.")
    return (first, second) if across[0] > across[1] else (second, first)
