import numpy as np

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import threshold_onto
from OncoDLLib.core.volume import Volume
from OncoDLLib.training.average_head import AVERAGE_HEAD_FILE, average_head
from OncoDLLib.training.simulation import simulate_ct
from OncoDLLib.training.tissues import TISSUE_INDEX, TISSUES
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.images import open_image
from Testing.support.data import shared


def test_the_shipped_anatomy_is_the_average_of_the_label_maps():
    computed = average_head([read_image_file(path) for path in sorted(shared("data/brain/labelmaps").iterdir())])
    shipped = read_image_file(AVERAGE_HEAD_FILE)
    assert computed.grid.matches(shipped.grid) and (computed.voxels == shipped.voxels).mean() > 0.9999


def test_simulated_tissues_have_their_hu_and_follow_the_seed():
    anatomy = read_image_file(AVERAGE_HEAD_FILE)
    first, again, other = (simulate_ct(anatomy, anatomy.grid, seed).voxels for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    for name in ("air", "white_matter", "cortex", "ventricle"):
        low, high = TISSUES[TISSUE_INDEX[name]].hu
        assert low - 3 <= np.median(first[anatomy.voxels == TISSUE_INDEX[name]]) <= high + 3


def test_the_model_finds_the_hippocampi_of_the_demo_patient(demo_folder):
    image, anatomy = open_image(demo_folder), read_image_file(AVERAGE_HEAD_FILE)
    truth = Mask.of(anatomy.grid, anatomy.voxels == TISSUE_INDEX["hippocampus"])
    on_scan = threshold_onto(Volume(truth.full().astype(np.float32), anatomy.grid), image.volume.grid)
    assert "SIMULATED" in image.source.patient.name and "SIMULATED" in image.source.summary
    assert dice(contour(image.volume).masks["Hippocampi"], on_scan) > 0.7
