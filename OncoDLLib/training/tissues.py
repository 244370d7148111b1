"""The tissues of a whole-head label map, and how they look on CT and on T1-weighted MR."""

from typing import NamedTuple

import numpy as np


class Tissue(NamedTuple):
    name: str
    labels: tuple[int, ...]  # FreeSurfer and SAMSEG numbers; none for a tissue that is derived or drawn
    hu: tuple[float, float]  # the range over patients and scanners
    t1: tuple[float, float]  # white matter is about 0.85
    texture_hu: float = 0  # how much it varies within one patient


BRAIN_TISSUES = (
    Tissue("white_matter", (2, 41), (27, 33), (0.75, 0.95), 1),
    Tissue("cortex", (3, 42), (36, 39), (0.38, 0.62), 1),
    Tissue("cerebellar_white", (7, 46), (30, 36), (0.7, 0.95), 1),
    Tissue("peduncle", (), (28, 35), (0.7, 0.92), 1),
    Tissue("cerebellar_cortex", (8, 47), (37, 43), (0.38, 0.62), 1),
    Tissue("thalamus", (10, 49), (32, 37), (0.58, 0.8), 1),
    Tissue("striatum", (11, 50, 12, 51, 26, 58), (35, 39), (0.5, 0.7), 1),
    Tissue("pallidum", (13, 52), (30, 37), (0.68, 0.9), 1),
    Tissue("brainstem", (16,), (26, 35), (0.68, 0.9), 1),
    Tissue("midbrain", (), (27, 35), (0.68, 0.9), 1),
    Tissue("ventral_diencephalon", (28, 60), (28, 35), (0.68, 0.9), 1),
    Tissue("hippocampus", (17, 53), (33.5, 38.5), (0.4, 0.64), 1),
    Tissue("hippocampal_rim", (), (32, 37.5), (0.45, 0.72), 1),
    Tissue("amygdala", (18, 54), (34, 38.5), (0.4, 0.62), 1),
    Tissue("lesion", (25, 57, 77), (21, 31), (0.3, 0.7), 1),
)
TISSUES = (
    Tissue("air", (0, 501, 517), (-1000, -1000), (0, 0.04)),
    *BRAIN_TISSUES,
    Tissue("ventricle", (4, 43, 14, 15, 72), (1, 12), (0.03, 0.25)),
    Tissue("temporal_horn", (5, 44), (2, 22), (0.05, 0.32)),
    Tissue("choroid", (31, 63, 136, 137, 163, 164), (14, 50), (0.2, 0.8), 4),
    Tissue("csf", (24, 520), (3, 24), (0.03, 0.3), 2),
    Tissue("vessel", (30, 62, 502, 514), (32, 70), (0.1, 0.9), 3),
    Tissue("outer_csf", (), (3, 35), (0.03, 0.3), 4),
    Tissue("outer_vessel", (), (32, 70), (0.1, 0.9), 3),
    Tissue("spinal_cord", (512,), (26, 45), (0.55, 0.9), 2),
    Tissue("chiasm", (85,), (24, 38), (0.55, 0.9)),
    Tissue("optic_nerve", (530,), (15, 50), (0.35, 0.75), 3),
    Tissue("vitreous", (506,), (2, 25), (0.05, 0.3), 1),
    Tissue("eye_wall", (), (40, 100), (0.25, 0.65), 5),
    Tissue("lens", (), (50, 130), (0.3, 0.65), 3),
    Tissue("fat", (), (-120, -55), (0.7, 1.5), 10),
    Tissue("soft_tissue", (507,), (10, 65), (0.3, 0.75), 8),
    Tissue("muscle", (508, 509), (25, 70), (0.3, 0.7), 5),
    Tissue("skin", (511,), (-60, 55), (0.3, 1.2), 15),
    Tissue("bone", (515,), (500, 1500), (0, 0.25), 120),
    Tissue("marrow", (516,), (200, 900), (0.1, 1.0), 90),
)
TISSUE_INDEX = {tissue.name: index for index, tissue in enumerate(TISSUES)}
PARENCHYMA = tuple(tissue.name for tissue in BRAIN_TISSUES)
VENTRICLES = ("ventricle", "temporal_horn", "choroid")


def tissue_map(labels: np.ndarray) -> np.ndarray:
    """Each label's index in TISSUES. Labels that are not listed count as soft tissue."""
    lookup = np.full(max(int(labels.max()), 1000) + 1, TISSUE_INDEX["soft_tissue"], np.uint8)
    for index, tissue in enumerate(TISSUES):
        lookup[list(tissue.labels)] = index
    return lookup[labels.astype(np.intp)]


def among(*names: str) -> np.ndarray:
    """For each index in TISSUES, whether it is one of these."""
    return np.bincount([TISSUE_INDEX[name] for name in names], minlength=len(TISSUES)) > 0
