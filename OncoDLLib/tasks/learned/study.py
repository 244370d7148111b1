"""What a model is shown of one patient."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample_mask
from OncoDLLib.core.volume import Volume

ANATOMY = "CT or MR"


@dataclass(frozen=True)
class Needs:
    """Images are CT, PT, MR, exhale, inhale, SPECT or ANATOMY. Contours are drawn on, or measured on, the first."""

    images: tuple[str, ...]
    structures: tuple[str, ...] = ()

    def __or__(self, other: Needs) -> Needs:
        return Needs(
            tuple(dict.fromkeys(self.images + other.images)), tuple(dict.fromkeys(self.structures + other.structures))
        )


@dataclass(frozen=True, eq=False)
class Study:
    """All in one frame of reference, with any PET in SUV. No mask is empty."""

    images: Mapping[str, Volume]
    masks: Mapping[str, Mask] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)

    def image(self, role: str) -> Volume:
        if role not in self.images:
            raise OncoDLError(f"The model needs {'a PET in SUV' if role == 'PT' else f'the {role}'} too.")
        return self.images[role]

    def mask(self, name: str) -> Mask:
        return self.any_of([name])[0]

    def any_of(self, names: Sequence[str]) -> list[Mask]:
        if not (found := [self.masks[name] for name in names if name in self.masks]):
            raise OncoDLError(
                f"There is no contour {' or '.join(names)}. If it has another name, add that to roi_names.csv."
            )
        return found

    def mask_on(self, name: str, grid: Grid) -> Mask:
        mask = self.mask(name)
        if (moved := mask if mask.grid.matches(grid) else resample_mask(mask, grid)).is_empty:
            raise OncoDLError(f"{name} lies outside the image, or outside the part that the model looks at.")
        return moved

    @property
    def digests(self) -> frozenset[str]:
        """The same for an image however it is stored. They say nothing of whose it is."""
        thinned = (one.in_standard_order().voxels[::2, ::4, ::4] for one in self.images.values())
        return frozenset(hashlib.sha256((one.astype(np.float32) + 0.0).tobytes()).hexdigest()[:16] for one in thinned)
