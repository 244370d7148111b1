"""The population-average head that the demo simulates.

To make it again: python -m OncoDLLib.training.average_head LABEL_MAP_FOLDER OUT.nii.gz
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from OncoDLLib.core.files import write_new_files
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import encode_nifti, read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.core.volume import Volume
from OncoDLLib.training.orbits import with_orbits
from OncoDLLib.training.tissues import TISSUE_INDEX, TISSUES, tissue_map

AVERAGE_HEAD_FILE = RESOURCES / "Anatomy" / "average_head.nii.gz"

# Each side's cortex, white matter, cerebellum, thalamus, putamen, hippocampus and amygdala; brainstem; eyes; skull.
_LANDMARK_LABELS = (3, 42, 2, 41, 8, 47, 10, 49, 12, 51, 17, 53, 18, 54, 16, 506, 515)
_THIN_TISSUE_WEIGHT = 3  # or it would lose every vote
_HIPPOCAMPI = slice(10, 12)
_SHAPE, _VOXEL_MM, _CENTRE_MM = (128, 160, 128), 1.5, (0, 0, 12)


def average_head(label_maps: Sequence[Volume]) -> Volume:
    """Each voxel's commonest tissue, after an affine alignment of the maps. The origin is between the hippocampi."""
    landmarks = np.array(
        [[Mask.of(one.grid, one.voxels == label).centroid_mm for label in _LANDMARK_LABELS] for one in label_maps]
    )
    mean = landmarks.mean(0)
    mean -= mean[_HIPPOCAMPI].mean(0)
    grid = Grid.centred(_SHAPE, _CENTRE_MM, np.eye(3)[::-1] * _VOXEL_MM)
    points_mm = grid.to_patient(np.moveaxis(np.indices(_SHAPE), 0, -1))
    votes = np.zeros((len(TISSUES), *_SHAPE), np.float32)
    for one, own in zip(label_maps, landmarks, strict=True):
        affine = np.linalg.lstsq(np.c_[mean, np.ones(len(mean))], own)[0]
        indices = np.moveaxis(one.grid.to_index(points_mm @ affine[:3] + affine[3]), -1, 0)
        tissues = ndimage.map_coordinates(tissue_map(one.voxels), indices, order=0)
        votes += tissues == np.arange(len(TISSUES))[:, None, None, None]
    votes[TISSUE_INDEX["chiasm"]] *= _THIN_TISSUE_WEIGHT
    votes[TISSUE_INDEX["optic_nerve"]] *= _THIN_TISSUE_WEIGHT
    tissues = ndimage.gaussian_filter(votes, 0.6, axes=(1, 2, 3)).argmax(0).astype(np.uint8)
    return with_orbits(Volume(tissues, grid), np.random.default_rng(0))


if __name__ == "__main__":
    folder, out = map(Path, sys.argv[1:])
    write_new_files(
        {out: encode_nifti(average_head([read_image_file(path) for path in sorted(folder.glob("*.nii*"))]))}
    )
