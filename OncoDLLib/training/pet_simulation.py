"""FDG PET of one lesion and its neighbours, simulated on a patch of any voxel size."""

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional

from OncoDLLib.tasks.gtv.preprocessing import PATCH

_FWHM_TO_SIGMA = 1 / 2.355
_FIELD_KNOTS = 24


class Scene:
    """Activity as a function of position, with the lesion at the origin, so that it can be seen at any zoom."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        is_large = random.random() < 0.25
        self.volume_ml = np.exp(random.uniform(*np.log((100, 2000) if is_large else (0.7, 100))))
        self.radius_mm = (self.volume_ml * 1000 * 3 / 4 / np.pi) ** (1 / 3)
        stretch = np.exp(random.normal(0, 0.25, 3))
        self._to_ball = Rotation.random(rng=random).as_matrix() / (
            stretch / np.prod(stretch) ** (1 / 3) * self.radius_mm
        )
        self.extent_mm = 2.2 * float(np.linalg.norm(np.linalg.inv(self._to_ball), axis=0).max())
        self._points_mm = np.zeros((*PATCH, 3), np.float32)

    def point_inside_mm(self) -> np.ndarray:
        """Roughly, since the outline is irregular."""
        return self._direction() * self._random.random() ** (1 / 3) * 0.8 @ np.linalg.inv(self._to_ball)

    def scan(self, centre_mm: np.ndarray, voxel_mm: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The SUV, the lesion, and the other uptake that could be taken for it."""
        random = self._random
        self._points_mm = (
            (np.moveaxis(np.indices(PATCH), 0, -1) - (np.array(PATCH) - 1) / 2) * voxel_mm + centre_mm
        ).astype(np.float32)
        roughness = random.uniform(0.03, 0.25) * self._field(0.9 * self.radius_mm) + 0.04 * self._field(
            0.35 * self.radius_mm
        )
        depth = 1 - np.linalg.norm(self._points_mm @ self._to_ball.astype(np.float32), axis=-1) + roughness
        lesion = _edge(depth * self.radius_mm, voxel_mm)

        tissue = random.uniform(0.4, 1.6)
        activity = tissue * np.exp(random.uniform(0.1, 0.4) * self._field(random.uniform(15, 45)))
        others = np.zeros(PATCH, np.float32)
        for radius_mm, gap_mm, suv in self._neighbours():
            at_mm = self._direction() @ np.linalg.inv(self._to_ball)
            at_mm *= 1 + (radius_mm + gap_mm) / np.linalg.norm(at_mm)
            from_it_mm = np.linalg.norm(
                (self._points_mm - at_mm.astype(np.float32)) * np.exp(random.normal(0, 0.2, 3)).astype(np.float32),
                axis=-1,
            )
            share = _edge(radius_mm - from_it_mm, voxel_mm) * _edge(
                -depth * self.radius_mm - max(gap_mm, 0) / 2, voxel_mm
            )
            activity, others = activity + share * (suv - activity), np.maximum(others, share)
        if random.random() < 0.7:  # the skin, or the airway
            body_mm = self.radius_mm + random.uniform(40, 130)
            axis_mm = self._direction() * (body_mm - self.radius_mm) * random.random() ** 0.4
            across = np.linalg.norm(
                np.cross(self._points_mm - axis_mm.astype(np.float32), self._direction().astype(np.float32)), axis=-1
            )
            activity *= _edge(body_mm - across, voxel_mm)
        activity += lesion * (self._uptake(depth, tissue) - activity)
        return scanned(activity, voxel_mm, random), lesion > 0.5, (others > 0.5) & (lesion < 0.5)

    def _uptake(self, depth: np.ndarray, tissue: float) -> np.ndarray:
        random, bulk = self._random, np.clip(np.log10(self.volume_ml) / 2.5, 0.1, 1)
        uptake = np.exp(
            random.uniform(*np.log((3.2, 18)))
            + random.uniform(0.05, 0.25 + 0.3 * bulk) * self._field(0.8 * self.radius_mm)
        )
        uptake *= np.exp(random.uniform(0, 0.1 + 0.25 * bulk) * self._field(max(0.25 * self.radius_mm, 5)))
        if random.random() < 0.5:  # a contour takes in an edge that is less avid
            uptake *= np.clip(random.uniform(0.25, 0.8) + depth * random.uniform(0.8, 2.5), 0.2, 1)
        if random.random() < 0.6 * bulk:  # necrosis
            dead = np.clip((depth + 0.2 * self._field(self.radius_mm) - random.uniform(0.2, 0.6)) * 8, 0, 1)
            uptake += dead * (random.uniform(0.4, 1.5) * tissue - uptake)
        return uptake

    def _neighbours(self) -> list[tuple[float, float, float]]:
        """The radius, gap and SUV of tonsils and glands, of other lesions, and of brain or bladder."""
        random = self._random
        kinds = (
            (2.5, (5, 18), (-2, 60), (1.8, 5)),
            (0.8, (5, 20), (6, 60), (4, 16)),
            (0.3, (30, 70), (5, 60), (5, 16)),
        )
        return [
            (random.uniform(*radii_mm), gaps_mm[0] + np.ptp(gaps_mm) * random.random() ** 2, random.uniform(*suvs))
            for usual_count, radii_mm, gaps_mm, suvs in kinds
            for _ in range(random.poisson(usual_count))
        ]

    def _direction(self) -> np.ndarray:
        return (vector := self._random.normal(size=3)) / np.linalg.norm(vector)

    def _field(self, scale_mm: float) -> np.ndarray:
        knots = torch.from_numpy(self._random.standard_normal((1, 1, *[_FIELD_KNOTS] * 3), np.float32))
        at = torch.from_numpy(
            self._points_mm * np.float32(2 / scale_mm / _FIELD_KNOTS) + np.float32(self._random.random())
        )
        return (
            functional.grid_sample(knots, at[None], padding_mode="reflection", align_corners=False)[0, 0].numpy() * 1.6
        )


def scanned(activity: np.ndarray, voxel_mm: float, random: np.random.Generator, blur_share: float = 1) -> np.ndarray:
    """Through a scanner with its own resolution, voxels and count noise."""
    fwhm_mm, pixel_mm = random.uniform(4, 9), random.uniform(2, 5.5)
    sigma = np.hypot(fwhm_mm * _FWHM_TO_SIGMA, 0.45 * pixel_mm) * np.array([random.uniform(0.8, 1.1), 1, 1]) / voxel_mm
    blurred = ndimage.gaussian_filter(activity.astype(np.float32), sigma * blur_share, truncate=3)
    grain = ndimage.gaussian_filter(random.standard_normal(PATCH, np.float32), 0.7 * sigma, truncate=3)
    noise = random.uniform(0.03, 0.22) * blur_share * min(4 / voxel_mm, 1) * grain / grain.std()
    return (blurred + noise * np.sqrt(blurred.clip(0))).clip(0)


def _edge(depth_mm: np.ndarray, voxel_mm: float) -> np.ndarray:
    """The share of each voxel that is inside."""
    return np.clip(depth_mm / voxel_mm + 0.5, 0, 1).astype(np.float32)
