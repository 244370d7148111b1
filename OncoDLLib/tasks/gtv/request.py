"""What a user asks of the lesion tool. It needs no torch, so windows can make one."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.volume import Volume

Point = tuple[float, float, float]
REACH_MM = 300  # from the first click
_MOST_SUV = 500


@dataclass(frozen=True)
class Method:
    """The network, unless a threshold is given."""

    percent_of_maximum: float | None = None
    suv: float | None = None

    @classmethod
    def named(cls, text: str) -> Method:
        """network, a percentage such as 40%, or an SUV such as suv2.5."""
        word = text.lower().replace(" ", "").replace(",", ".")
        if word == "network":
            return cls()
        if (match := re.fullmatch(r"(\d+(?:\.\d+)?)%(?:ofsuvmax)?", word)) and 0 < float(match[1]) < 100:
            return cls(percent_of_maximum=float(match[1]))
        if (match := re.fullmatch(r"suv=?(\d+(?:\.\d+)?)", word)) and float(match[1]) > 0:
            return cls(suv=float(match[1]))
        raise OncoDLError(
            f"There is no method {text!r}. Give network, a percentage such as 40%, or an SUV such as suv2.5."
        )

    def __str__(self) -> str:
        if self.percent_of_maximum:
            return f"{self.percent_of_maximum:g} % of SUVmax"
        return f"SUV {self.suv:g}" if self.suv else "network"


@dataclass(frozen=True)
class LesionRequest:
    inside_mm: tuple[Point, ...]
    outside_mm: tuple[Point, ...] = ()
    method: Method = Method()
    looseness: float = 0  # from -1, the tightest, to 1

    def __post_init__(self) -> None:
        points_mm = np.array([*self.inside_mm, *self.outside_mm])
        if not (self.inside_mm and np.isfinite(points_mm).all() and abs(self.looseness) <= 1):
            raise OncoDLError("A lesion needs a point inside it, and a looseness from -1 to 1.")
        if np.abs(points_mm - points_mm[0]).max() > REACH_MM / 1.5:
            raise OncoDLError(f"The points are over {REACH_MM / 1.5:g} mm apart. Start a new lesion for the far one.")

    def surroundings(self, pet: Volume) -> Volume:
        """The part of the PET that the answer can depend on."""
        for point_mm in self.inside_mm:
            index = pet.grid.to_index(point_mm)
            if (index < -0.5).any() or (index > np.array(pet.grid.shape) - 0.5).any():
                where = ", ".join(f"{mm:g}" for mm in np.round(point_mm, 1))
                raise OncoDLError(f"The point {where} is outside the PET. Points are in LPS millimetres, not RAS.")
        corners = 2 * np.array(list(np.ndindex(2, 2, 2))) - 1
        return pet.cropped(pet.grid.box_around(np.array(self.inside_mm[0]) + REACH_MM * corners))


def refuse_unless_suv(pet: Volume) -> None:
    """For a file, which does not say its unit."""
    values, _ = pet.thinned(4)
    if pet.modality != "PT":
        raise OncoDLError("Tumours are contoured on a PET. Open one, or lay it over the CT.")
    if values.min() < -5 or np.percentile(values, 99) > _MOST_SUV or values.max() < 0.2:
        raise OncoDLError(
            f"This PET runs from {values.min():.3g} to {values.max():.3g}, so it is not in SUV. Convert it first."
        )
