"""How a segmenter that was trained elsewhere is built and run. It needs no torch."""

from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat

from OncoDLLib.core.record import Record
from OncoDLLib.models.recipe import Share, Size


class Scaling(Record):
    """(Clipped value - zero) / unit."""

    zero: float | Literal["mean", "minimum"] = 0
    unit: PositiveFloat | Literal["deviation", "range"] = 1
    clip: tuple[float, float] | None = None
    of_nonzero: bool = False  # voxels that are 0 are left out, and stay 0
    before_resampling: bool = True


class ImportedChannel(Record):
    image: Literal["CT", "PT"]
    scalings: tuple[Scaling, ...]


class ImportPlan(Record):
    """Triples follow the network's array axes."""

    origin: Literal["nnU-Net", "MONAI"]
    network: str
    arguments: dict[str, JsonValue]
    channels: tuple[ImportedChannel, ...] = Field(min_length=1)
    axes: str = Field(pattern="^[LRAPSI]{3}$")  # the side of the patient that each runs towards
    voxel_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    patch: tuple[Size, Size, Size]
    overlap: Share
    gaussian: bool
    padding: Literal["constant", "replicate"] = "constant"
    mirror_axes: tuple[Literal[0, 1, 2], ...] = ()
    sigmoid: bool = False  # each output is a region of its own, not one of rival classes
    lesions: dict[int, str] = Field(min_length=1)  # the outputs that are tumour, with their names
