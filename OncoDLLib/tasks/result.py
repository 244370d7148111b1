"""What a contouring task returns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from OncoDLLib.contours.runs import tidied
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import levels_onto
from OncoDLLib.core.volume import Volume

_LEVELS = (0.1, 0.5, 0.9)


class Finding(NamedTuple):
    mask: Mask
    doubt: Mask  # where the probability is between 10 and 90 %
    flags: tuple[str, ...] = ()  # what the reviewer should look at

    @classmethod
    def of(cls, islands: Mask, probability: np.ndarray, grid: Grid) -> Finding:
        """The islands' probabilities, with the slope around them, resampled and only then thresholded."""
        if islands.is_empty:
            return cls.certain(Mask.empty(grid))
        near = Mask.of(islands.grid, ndimage.maximum_filter(np.pad(islands.voxels, 3), 7), islands.start - 3)
        own = (near.full() & (probability <= 0.5)) | islands.full()
        possible, likely, sure = levels_onto(Volume(probability * own, islands.grid), grid, _LEVELS)
        return cls(tidied(likely), possible - sure)

    def flagged(self, flags: Iterable[str]) -> Finding:
        return self._replace(flags=(*self.flags, *flags))

    @classmethod
    def certain(cls, mask: Mask) -> Finding:
        return cls(mask, Mask.empty(mask.grid))


Findings = dict[str, Finding]
"""By structure name, on the planning image's grid."""
