"""From a FreeSurfer-numbered label map to the anatomy that radiotherapy contours follow."""

import numpy as np
from scipy import ndimage

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import bounding_box
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.brain.preprocessing import NETWORK_AXES
from OncoDLLib.training.tissues import PARENCHYMA, TISSUE_INDEX, VENTRICLES, among, tissue_map

# 1 mm voxels along the networks' axes, with the middle of the array between the hippocampi.
SHAPE = (208, 272, 256)

_NEEDED = ("hippocampus", "brainstem", "vitreous", "optic_nerve", "chiasm", "csf", "bone", "skin")
_MOST_ASYMMETRY = 2
_RIM_SHARE, _RIM_SMOOTHING_MM, _RIM_LIFT_MM = 0.12, 1.1, 0.6


def head_anatomy(labels: Volume) -> Volume:
    """Indices into TISSUES. Raises OncoDLError for a map that is no whole head, or whose hippocampi are implausible."""
    if labels.voxels.min() < 0 or labels.voxels.max() > 20_000 or (labels.voxels[::4] % 1).any():
        raise OncoDLError("it is not a label map")
    tissues = tissue_map(labels.voxels)
    counts = np.bincount(tissues.ravel(), minlength=len(TISSUE_INDEX))
    if missing := [name.replace("_", " ") for name in _NEEDED if not counts[TISSUE_INDEX[name]]]:
        raise OncoDLError(f"it has no label for {', '.join(missing)}")
    smaller, larger = sorted(np.count_nonzero(labels.voxels == side) for side in (17, 53))
    if larger > _MOST_ASYMMETRY * smaller:
        raise OncoDLError(f"one hippocampus is over {_MOST_ASYMMETRY} times the other")

    middle = np.rint(np.argwhere(tissues == TISSUE_INDEX["hippocampus"]).mean(0))
    grid = Grid.regular(SHAPE, labels.grid.to_patient(middle) - np.array(SHAPE) // 2 @ NETWORK_AXES, NETWORK_AXES)
    steps = NETWORK_AXES @ np.linalg.inv(labels.grid.mean_steps_mm)
    tissues = ndimage.affine_transform(tissues, steps.T, labels.grid.to_index(grid.origins_mm[0]), SHAPE, order=0)
    for mend in (_continue_the_neck, _close_the_cranial_cavity, _extend_the_brainstem, _trim_the_hippocampi):
        mend(tissues)
    return Volume(tissues, grid)


def _nearness(voxels: np.ndarray, sigma_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter(voxels.astype(np.float32), sigma_mm, truncate=3)


def _relabel(tissues: np.ndarray, where: np.ndarray, old: str, new: str) -> None:
    tissues[where & (tissues == TISSUE_INDEX[old])] = TISSUE_INDEX[new]


def _continue_the_neck(tissues: np.ndarray) -> None:
    """Many maps end just under the skull, where a planning CT goes on."""
    areas = np.count_nonzero(tissues, axis=(0, 1))
    lowest = np.flatnonzero(areas > 0.3 * areas.max())[0] + 3
    section = tissues[:, :, lowest].copy()
    section[among(*PARENCHYMA)[section]] = TISSUE_INDEX["spinal_cord"]
    tissues[:, :, :lowest] = section[..., None]


def _close_the_cranial_cavity(tissues: np.ndarray) -> None:
    """Fluid and vessels in the spinal canal and in the skull's foramina are not brain."""
    brain = among(*PARENCHYMA, *VENTRICLES)[tissues]
    box = tuple(slice(max(side.start - 16, 0), side.stop + 16) for side in bounding_box(brain))
    part, near_brain = tissues[box], _nearness(brain[box], 5)
    is_wide = _nearness(brain[box] | among("csf", "vessel", "chiasm")[part], 2) > 0.4
    is_cranial = is_wide & (near_brain > _nearness(part == TISSUE_INDEX["spinal_cord"], 5))
    _relabel(part, ~(is_cranial & (near_brain > 0.01)), "csf", "outer_csf")
    _relabel(part, ~(is_cranial & (near_brain > 0.04)), "vessel", "outer_vessel")
    beyond = np.ones(tissues.shape, bool)
    beyond[box] = False
    for name in ("csf", "vessel"):
        _relabel(tissues, beyond, name, f"outer_{name}")


def _extend_the_brainstem(tissues: np.ndarray) -> None:
    """FreeSurfer gives the cerebral peduncles, and the roots of the cerebellar ones, to the neighbours."""
    brainstem = tissues == TISSUE_INDEX["brainstem"]
    box = tuple(slice(max(side.start - 12, 0), side.stop + 12) for side in bounding_box(brainstem))
    distance_mm = ndimage.distance_transform_edt(~brainstem[box])
    _relabel(tissues[box], distance_mm <= 7, "ventral_diencephalon", "midbrain")
    _relabel(tissues[box], distance_mm <= 3, "cerebellar_white", "peduncle")


def _trim_the_hippocampi(tissues: np.ndarray) -> None:
    """Unlike manual tracing, FreeSurfer takes in ragged edges and partial volume with the white matter below."""
    whole = tissues == TISSUE_INDEX["hippocampus"]
    box = tuple(slice(side.start - 4, side.stop + 4) for side in bounding_box(whole))
    depth = ndimage.shift(_nearness(whole[box], _RIM_SMOOTHING_MM), (0, 0, _RIM_LIFT_MM), order=1)
    _relabel(tissues[box], depth < np.quantile(depth[whole[box]], _RIM_SHARE), "hippocampus", "hippocampal_rim")
