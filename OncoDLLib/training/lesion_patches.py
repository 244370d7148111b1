"""Batches for the lesion network: simulated and real tumours, with the clicks that a user might make."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.utils.data import Dataset

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask, box_start
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.gtv.preprocessing import FIRST_VOXEL_MM, PATCH, network_channels, voxel_mm_for
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.training.pet_simulation import Scene, scanned

_BATCH, _FIRST_LOOK_SHARE, _KEPT_AROUND_MM = 8, 0.35, 150


@dataclass(frozen=True, eq=False)
class Tumour:
    pet: Volume
    mask: Mask

    @classmethod
    def of(cls, study: Study) -> Tumour:
        pet = study.image("PT")
        if not pet.grid.is_even:
            pet = RegularView(pet.grid).image(pet)
        mask = study.mask_on("GTVp", pet.grid)
        box = pet.grid.box_around(mask.points_mm(), np.ceil(_KEPT_AROUND_MM / pet.grid.spacing_mm))
        pet = pet.cropped(box)
        return cls(replace(pet, voxels=pet.voxels.copy()), Mask.of(pet.grid, mask.voxels, mask.start - box_start(box)))

    @property
    def hottest_mm(self) -> np.ndarray:
        return self.mask.points_mm()[self.pet.voxels[self.mask.box][self.mask.voxels].argmax()]

    def reframed(self, random: np.random.Generator) -> Volume:
        """Public images end 5 cm from the tumour. Each side is cut closer or continued, so that this tells nothing."""
        grid = self.pet.grid
        room = np.array([(side.start, size - side.stop) for side, size in zip(self.mask.box, grid.shape, strict=True)])
        cuts = (room * random.uniform(0, 0.8, (3, 2)) * (random.random((3, 2)) < 0.4)).astype(int)
        pads = (random.uniform(0, 200, (3, 2)) * (random.random((3, 2)) < 0.7) / grid.spacing_mm[:, None]).astype(int)
        kept = self.pet.voxels[
            tuple(slice(low, size - high) for (low, high), size in zip(cuts, grid.shape, strict=True))
        ]
        voxels = np.pad(kept, pads, "edge")
        return Volume(voxels, Grid.regular(voxels.shape, grid.to_patient(cuts[:, 0] - pads[:, 0]), grid.mean_steps_mm))


class LesionPatches(Dataset[tuple[Tensor, Tensor]]):
    """A batch for each step, which is the same whichever process makes it."""

    def __init__(self, tumours: Sequence[Tumour], seed: int) -> None:
        self._tumours, self.seed = tumours, seed

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        """Half are real, if there are any."""
        self._random = np.random.default_rng((self.seed, step))
        made: list[tuple[Tensor, Tensor]] = []
        while len(made) < _BATCH:
            suv, lesion, others, voxel_mm = self._real() if self._tumours and len(made) % 2 else self._simulated()
            if lesion.any():
                channels = network_channels(
                    torch.from_numpy(suv), *self._clicks(suv, lesion, others, voxel_mm), voxel_mm
                )
                made.append((channels, torch.from_numpy(lesion).long()))
        return torch.stack([one for one, _ in made]), torch.stack([one for _, one in made])

    def _view(self, middle_mm: np.ndarray, inside_mm: np.ndarray, extent_mm: float) -> tuple[np.ndarray, float]:
        """The first look, from a click; or a later one, which is off by as much as the earlier answer may be."""
        random = self._random
        if random.random() < _FIRST_LOOK_SHARE:
            return inside_mm, FIRST_VOXEL_MM
        return middle_mm + random.normal(0, 0.1 * extent_mm, 3), voxel_mm_for(extent_mm * np.exp(random.normal(0, 0.3)))

    def _simulated(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        scene = Scene(self._random)
        centre_mm, voxel_mm = self._view(np.zeros(3), scene.point_inside_mm(), scene.extent_mm)
        return *scene.scan(centre_mm, voxel_mm), voxel_mm

    def _real(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        random = self._random
        tumour = self._tumours[int(random.integers(len(self._tumours)))]
        points_mm = tumour.mask.points_mm()
        # Shrunk, a sarcoma shows real heterogeneity at the size of a head and neck tumour.
        size = np.exp(random.uniform(np.log(0.3), 0) if random.random() < 0.2 else random.normal(0, 0.15))
        middle_mm = (points_mm.min(0) + points_mm.max(0)) / 2
        offset_mm, voxel_mm = self._view(
            np.zeros(3), (random.choice(points_mm) - middle_mm) * size, (np.ptp(points_mm, axis=0).max() + 4) * size
        )
        turn = Rotation.from_euler("zxy", random.uniform(-1, 1, 3) * (180, 20, 20), degrees=True).as_matrix()
        axes = (turn * random.choice([-1, 1], (3, 1)) * np.exp(random.normal(0, 0.1, (3, 1))))[::-1]
        grid = Grid.centred(PATCH, middle_mm + offset_mm / size, axes * voxel_mm / size)
        suv = resample(tumour.reframed(random), grid, 0).clip(0) ** np.float32(random.uniform(0.85, 1.2)) * np.exp(
            random.normal(0, 0.15)
        )
        lesion = resample(replace(tumour.pet, voxels=tumour.mask.full().view(np.uint8)), grid, 0) > 0.5
        return scanned(suv, voxel_mm, random, max(1 - size**2, 0.05) ** 0.5), lesion, np.zeros(PATCH, bool), voxel_mm

    def _clicks(
        self, suv: np.ndarray, lesion: np.ndarray, others: np.ndarray, voxel_mm: float
    ) -> tuple[np.ndarray, np.ndarray]:
        random, within = self._random, np.argwhere(lesion)
        first = within[suv[lesion].argmax()] if random.random() < 0.4 else random.choice(within)
        if voxel_mm == FIRST_VOXEL_MM:
            first = within[np.linalg.norm(within - (np.array(PATCH) - 1) / 2, axis=1).argmin()]
        inside, outside = [first], []
        if random.random() < 0.3:  # corrections, which fall near the edge or on the wrong uptake
            rim = np.argwhere(lesion & ~ndimage.minimum_filter(lesion, 5))
            beyond = ndimage.maximum_filter(lesion, 9) & ~ndimage.maximum_filter(lesion, 3)
            wrong = np.argwhere(others if others.any() and random.random() < 0.5 else beyond)
            inside += list(random.choice(rim, random.integers(3)))
            outside += list(random.choice(wrong, random.integers(3))) if len(wrong) else []
        return np.reshape(inside, (-1, 3)) + random.uniform(-0.5, 0.5, 3), np.reshape(outside, (-1, 3))
