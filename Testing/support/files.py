"""Changing DICOM files, and making a patient who has both a CT and an MR."""

import numpy as np
import pydicom
from scipy.spatial.transform import Rotation

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample
from OncoDLLib.core.rigid import Rigid
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.training.simulation import simulate_ct
from OncoDLLib.training.tissues import TISSUE_INDEX, tissue_map
from Testing.support.accuracy import whole_head_scan
from Testing.support.geometry import PATIENT

MR_TO_CT = Rigid.of(Rotation.from_rotvec([7, -4, 5], degrees=True).as_matrix(), np.array([12.0, -30.0, 140.0]))


def rewrite(path, to=None, without=(), **values):
    dataset = pydicom.dcmread(path, force=True)
    dataset.update(values)
    for keyword in without:
        dataset.pop(keyword, None)
    dataset.save_as(to or path)


def write_ct_and_mr(folder):
    """A real T1, and a CT simulated from its FreeSurfer labels and moved by MR_TO_CT. Returns its hippocampi."""
    scan, labels_file, numbers = whole_head_scan()
    mr, labels = read_image_file(scan, "MR"), read_image_file(labels_file)
    tissues = tissue_map(labels.voxels)
    tissues[(labels.voxels == 0) & (mr.voxels > 25)] = TISSUE_INDEX["soft_tissue"]
    centre_mm = MR_TO_CT.points(Mask.of(labels.grid, labels.voxels).centroid_mm)
    scanner = Grid.centred((90, 200, 200), centre_mm.round(), np.diag([1.2, 1.2, 2])[::-1])
    write_simulated_series(
        simulate_ct(MR_TO_CT.volume(Volume(tissues, labels.grid)), scanner, 0), folder / "CT", PATIENT
    )
    write_simulated_series(mr, folder / "MR", PATIENT)
    moved = (MR_TO_CT.volume(Volume((labels.voxels == n).astype(np.float32), labels.grid)) for n in numbers)
    return [Mask.of(scanner, resample(side, scanner, 0) > 0.5) for side in moved]
