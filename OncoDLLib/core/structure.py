"""A named region, as a planning system sees it."""

from dataclasses import dataclass
from typing import Literal

from OncoDLLib.core.mask import Mask

Colour = tuple[int, int, int]
RoiType = Literal["ORGAN", "AVOIDANCE", "GTV", "CTV", "PTV", "EXTERNAL"]
Algorithm = Literal["AUTOMATIC", "SEMIAUTOMATIC", "MANUAL"]

DEFAULT_COLOUR: Colour = (255, 200, 60)


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    mask: Mask
    colour: Colour = DEFAULT_COLOUR
    roi_type: RoiType = "ORGAN"
    algorithm: Algorithm = "MANUAL"
    description: str = ""
