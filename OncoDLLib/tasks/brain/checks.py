"""What makes a hippocampus result unusable (refused) or doubtful (flagged)."""

from collections.abc import Sequence

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.inference import Prediction
from OncoDLLib.tasks.brain.localiser import hippocampi_not_found

USUAL_VOLUME_RATIO = 1.3
THICKEST_SLICE_MM = 2.5
WIDEST_GAP_MM = 10.5

# About a third of what the fine network finds in an adult head. It draws a "hippocampus" even in a pelvis.
_LEAST_NEIGHBOUR_ML = {"amygdala": 0.8, "brainstem": 5.0, "ventral_diencephalon": 2.5, "white_matter": 35.0}
_WHITE_MATTER_HU = (0, 70)
# Room for the avoidance zone, and more above, where a cut makes the network draw too much.
_NEEDED_SURROUND_MM = np.vstack([5 * np.eye(3), -5 * np.eye(3), (0, 0, 15)])


class Anatomy:
    """The tissues that the fine network found in a patch."""

    def __init__(self, patch: Volume, found: Prediction) -> None:
        self.patch, self._found = patch, found

    def mask(self, tissue: str) -> Mask:
        return Mask.of(self.patch.grid, self._found.where(tissue))

    def typical_value(self, tissue: str) -> float:
        values = self.patch.voxels[self._found.where(tissue)]
        return float(np.median(values)) if values.size else np.nan


def refuse_if_cut_off(sides: Sequence[Mask]) -> None:
    for side in sides:
        if side.is_empty:
            raise hippocampi_not_found()
        needed = side.grid.to_index(side.points_mm()[:, None] + _NEEDED_SURROUND_MM)
        if (needed < -0.5).any() or (needed > np.array(side.grid.shape) - 0.5).any():
            raise OncoDLError(
                "The scan ends in or too near the temporal lobes to show both hippocampi and what surrounds them. "
                "Open a scan of the whole brain."
            )
    if (gap_mm := _widest_gap_mm(sides)) > WIDEST_GAP_MM:
        raise OncoDLError(
            f"The scan has a gap of {gap_mm:.0f} mm through the temporal lobes. Check that every slice was copied."
        )


def refuse_if_not_a_brain(anatomy: Anatomy) -> None:
    if any(anatomy.mask(tissue).volume_ml < least_ml for tissue, least_ml in _LEAST_NEIGHBOUR_ML.items()):
        raise hippocampi_not_found()


def refuse_wrong_contrast(anatomy: Anatomy) -> None:
    white, grey, fluid = map(anatomy.typical_value, ("white_matter", "cortex", "ventricle"))
    if anatomy.patch.modality == "CT":
        if not _WHITE_MATTER_HU[0] < white < _WHITE_MATTER_HU[1]:
            raise OncoDLError(f"White matter measures {white:.0f}, so this is not a CT in Hounsfield units.")
    elif not white > grey > fluid:
        raise OncoDLError(
            "This MR is not T1-weighted: white matter should be brighter than cortex, and cortex brighter than "
            "fluid. Open the T1 series."
        )


def flags(left: Mask, right: Mask, usual_ml: tuple[float, float]) -> list[str]:
    found = []
    low, high = usual_ml
    for name, side in (("left", left), ("right", right)):
        if not low <= side.volume_ml <= high:
            found.append(
                f"The {name} hippocampus is {side.volume_ml:.1f} mL, outside the usual {low:g} to {high:g} mL."
            )
    smaller, larger = sorted([left.volume_ml, right.volume_ml])
    if larger > USUAL_VOLUME_RATIO * smaller:
        found.append(f"The sides are asymmetric: left {left.volume_ml:.1f} mL, right {right.volume_ml:.1f} mL.")
    return found + thick_slice_flags(left, right)


def thick_slice_flags(left: Mask, right: Mask) -> list[str]:
    if (gap_mm := _widest_gap_mm([left, right])) <= THICKEST_SLICE_MM + 0.01:
        return []
    return [
        f"Slices through the hippocampi are up to {gap_mm:.2g} mm apart; over {THICKEST_SLICE_MM} mm, "
        "the contours are less reliable."
    ]


def _widest_gap_mm(sides: Sequence[Mask]) -> float:
    """The slices of a reformatted file can lie along any of its axes, so pixels count too."""
    grid = sides[0].grid
    first, last = min(side.box[0].start for side in sides), max(side.box[0].stop for side in sides)
    return float(max(np.diff(grid.levels_mm[max(first - 1, 0) : last + 1]).max(), *grid.pixel_mm))
