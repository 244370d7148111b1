"""The lungs of the real thorax, and synthetic perfusion from breaths simulated on it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import encode_nifti, read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample_within
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.tasks.lung import perfusion
from OncoDLLib.tasks.lung.anatomy import Thorax
from OncoDLLib.tasks.lung.function import FunctionMap, LungFunction
from OncoDLLib.tasks.lung.motion import LEVELS, register
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.lung_mapping import map_lungs
from Testing.support.breathing import Breath, real_phases, registration_error_mm, scores, thorax
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case
from Testing.support.geometry import ball, seeds


@pytest.fixture(scope="module")
def breath():
    return Breath(7)


def test_the_real_lungs_are_on_their_sides_and_leave_out_the_airways():
    image = open_image(dicom_case("rt-pinnacle-4dlung-phase40"))
    masks, grid = contour(image.volume, "lungs").masks, image.volume.grid
    carina = next(roi for roi in read_structure_set(image.source.structure_sets[0].path).rois if "Carina" in roi.name)
    carina_mm = carina.mask(grid).centroid_mm
    assert masks["Lung_R"].centroid_mm[0] + 40 < carina_mm[0] < masks["Lung_L"].centroid_mm[0] - 40
    assert masks["Lung_R"].volume_ml > masks["Lung_L"].volume_ml > 700
    for above_mm in (0, 25, 50):
        assert (ball(grid, np.add(carina_mm, (0, 0, above_mm)), 8) & masks["Lungs"]).is_empty
    hu = image.volume.voxels[masks["Lungs"].box][masks["Lungs"].voxels]
    assert (hu < -300).mean() > 0.9


def test_the_lungs_are_the_same_however_the_scan_is_stored():
    ct = thorax()[0]
    turned = Grid.regular(ct.grid.shape, ct.grid.corners_mm()[-1], -ct.grid.mean_steps_mm)
    own, flipped = (
        contour(one, "lungs").masks["Lung_L"] for one in (ct, Volume(ct.voxels[::-1, ::-1, ::-1], turned, "CT"))
    )
    assert dice(own, Mask.of(ct.grid, flipped.full()[::-1, ::-1, ::-1])) > 0.97


def test_a_pelvis_is_refused():
    with pytest.raises(OncoDLError, match="lungs were"):
        contour(open_image(dicom_case("rt-prostate-uneven-ihero")).volume, "lungs")


def test_two_files_in_either_order_give_the_true_perfusion_on_the_exhale_grid(breath, tmp_path):
    paths = [tmp_path / f"{name}.nii.gz" for name in ("first", "second")]
    for path, phase in zip(paths, (breath.exhale, breath.inhale), strict=True):
        path.write_bytes(encode_nifti(phase))
    printed = oncodl("perfusion", *paths, "--out", out := tmp_path / "out")
    assert "Exhale: first" in printed and "not been compared with SPECT" in printed
    found, ventilation, f50 = (
        read_image_file(out / f"{name}.nii.gz") for name in ("perfusion", "ventilation", "zSynthetic_F50")
    )
    rho, f50_dice, _ = scores(breath, found.voxels)
    inside = found.voxels > 0
    assert found.grid.matches(breath.exhale.grid) and rho > 0.8 and f50_dice > 0.8
    assert found.voxels[inside].mean() == pytest.approx(1000 * breath.perfusion[inside].mean(), rel=0.12)
    truth = inside & (breath.perfusion > np.median(breath.perfusion[inside]))
    assert dice(Mask.of(f50.grid, f50.voxels), Mask.of(f50.grid, truth)) > 0.8
    assert ventilation.voxels[inside].mean() == pytest.approx(100 * (1 / breath.shrinkage[inside] - 1).mean(), rel=0.15)


def test_a_uniform_lung_shows_no_defect():
    uniform = Breath(8, uniform=True)
    (found,) = map_lungs(uniform.exhale, uniform.inhale)
    assert scores(uniform, resample_within(found.mapped.perfusion, found.lungs.masks["Lungs"]).voxels)[2] < 0.02


def test_the_motion_is_recovered_and_the_jacobian_is_its_own(breath):
    exhale, inhale = map(Thorax.of, (breath.exhale, breath.inhale))
    motion = register(exhale.ct, inhale.ct, exhale.lungs, np.zeros(3), "cpu", LEVELS[:2])
    assert registration_error_mm(breath, exhale, inhale, motion) < 1.5
    slopes = np.array([np.gradient(one) for one in motion.indices.numpy()])[..., exhale.sides > 0]
    assert np.linalg.det(slopes.transpose(2, 0, 1)) == pytest.approx(
        motion.jacobian.numpy()[exhale.sides > 0], abs=0.01
    )
    with pytest.raises(OncoDLError, match="folds over"):
        perfusion._checked(replace(motion, jacobian=motion.jacobian - 1.05), exhale, 0)


def test_real_motion_is_followed_without_folding():
    exhale, inhale, lung = real_phases()
    motion, inside = register(exhale, inhale, lung, np.zeros(3), "cpu"), lung.full()
    before, after = (
        np.corrcoef(exhale.voxels[inside], one[inside])[0, 1]
        for one in (inhale.voxels, motion.carried(inhale.voxels).numpy())
    )
    assert before < 0.6 < 0.85 < after and motion.jacobian[inside].min() > 0.7 and motion.jacobian[inside].mean() > 1.05


def test_pairs_that_cannot_show_perfusion_are_refused(breath):
    mirrored = replace(breath.inhale, voxels=breath.inhale.voxels[..., ::-1])
    for inhale, words in (
        (breath.exhale, "too little breathing"),
        (breath.inhale.cropped(np.s_[48:, 0:, 0:]), "cuts the lungs off"),
        (Breath(7, blood_share=0).inhale, "would show noise"),
        (mirrored, "could not be registered|folds over"),
    ):
        with pytest.raises(OncoDLError, match=words):
            map_lungs(breath.exhale, inhale)


@settings(max_examples=8)
@given(seeds)
def test_shares_and_functional_dose_of_a_known_map(seed):
    grid, (right_value, left_value) = (
        Grid.centred((30, 20, 40), (0, 0, 0), 2 * np.eye(3)[::-1]),
        np.random.default_rng(seed).uniform(1, 9, 2),
    )
    right, left = (Mask.of(grid, np.ones((24, 10, 10)), (3, 5, first)) for first in (5, 25))
    values = Volume((right_value * right.full() + left_value * left.full()).astype(np.float32), grid)
    function, share = (
        LungFunction(FunctionMap(values, values, ()), left, right),
        left_value / (left_value + right_value),
    )
    assert float(function.shares[-1][2]) == pytest.approx(100 * share, abs=0.51)
    assert float(function.shares[0][3]) == 33
    mean, v20 = function.dose_lines(Volume(30 * left.full().astype(np.float32), grid))
    assert f"{30 * share:.1f} Gy (by volume, 15.0" in mean and f"{100 * share:.1f} % (by volume, 50.0" in v20


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_contour(breath):
    assert torch.cuda.is_available()
    on_gpu, on_cpu = (map_lungs(breath.exhale, breath.inhale, device=one)[0] for one in ("cuda", "cpu"))
    assert on_gpu.model.device == "cuda" and dice(*(one.function.well_perfused() for one in (on_gpu, on_cpu))) > 0.98
