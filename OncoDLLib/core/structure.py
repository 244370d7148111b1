"""A named region, as a planning system sees it."""

from dataclasses import dataclass
from typing import Literal

from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons

Colour = tuple[int, int, int]
Algorithm = Literal["AUTOMATIC", "SEMIAUTOMATIC", "MANUAL"]

DEFAULT_COLOUR: Colour = (255, 200, 60)


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    mask: Mask
    colour: Colour = DEFAULT_COLOUR
    roi_type: str = "ORGAN"
    algorithm: Algorithm = "MANUAL"
    description: str = ""
    polygons: Polygons | None = None  # another system's outlines, to be written in place of the mask's
