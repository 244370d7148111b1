"""The tissues of a whole-head label map, and how they look on CT."""

from typing import NamedTuple

import numpy as np


class Tissue(NamedTuple):
    name: str
    labels: tuple[int, ...]  # FreeSurfer and SAMSEG numbers
    hu: tuple[float, float]  # the range over patients and scanners
    texture_hu: float = 0  # how much it varies within one patient


TISSUES = (
    Tissue("air", (0,), (-1000, -1000)),
    Tissue("white_matter", (2, 41, 7, 46, 25, 57), (26, 32), 0.7),
    Tissue("grey_matter", (3, 42, 8, 47), (36, 40), 0.7),
    Tissue("deep_grey_matter", (10, 49, 11, 50, 12, 51, 13, 52, 26, 58), (33, 38), 0.7),
    Tissue("brainstem", (16, 28, 60), (27, 34), 0.7),
    Tissue("hippocampus", (17, 53), (34, 38)),
    Tissue("amygdala", (18, 54), (34, 38)),
    Tissue("ventricle", (4, 43, 5, 44, 14, 15, 72), (3, 11)),
    Tissue("csf", (24,), (6, 20), 2),
    Tissue("choroid", (136, 137, 163, 164), (20, 45), 4),
    Tissue("vessel", (30, 62, 502, 514), (35, 60), 3),
    Tissue("optic_pathway", (85, 530), (22, 40)),
    Tissue("eye", (506,), (4, 20)),
    Tissue("soft_tissue", (507,), (-40, 40), 15),
    Tissue("muscle", (508, 509, 512), (35, 60), 5),
    Tissue("skin", (511,), (-50, 40), 15),
    Tissue("bone", (515,), (700, 1400), 100),
    Tissue("marrow", (516,), (300, 800), 80),
)
TISSUE_INDEX = {tissue.name: index for index, tissue in enumerate(TISSUES)}


def tissue_map(labels: np.ndarray) -> np.ndarray:
    """Each label's index in TISSUES. Labels that are not listed count as soft tissue."""
    lookup = np.full(max(int(labels.max()), 1000) + 1, TISSUE_INDEX["soft_tissue"], np.uint8)
    for index, tissue in enumerate(TISSUES):
        lookup[list(tissue.labels)] = index
    return lookup[labels.astype(np.intp)]
