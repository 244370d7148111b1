"""Lesions on PET: real tumours from a click, and simulated ones found on the real head and neck CT."""

from dataclasses import replace

import numpy as np
import pytest

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample_mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.tasks.gtv.request import LesionRequest, Method
from OncoDLLib.tasks.gtv.uptake import uptake_in
from OncoDLLib.training.gtv import train_gtv
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.learning.cohorts import Cohort
from OncoDLLib.workflow.learning.tumours import tumours_by_patient
from OncoDLLib.workflow.lesion_contouring import lesion_at
from OncoDLLib.workflow.protocol import StructureSpec
from Testing.support.commands import oncodl
from Testing.support.data import independent_faults, shared
from Testing.support.geometry import ball
from Testing.support.pet import detection_counts, head_and_neck_pet, real_tumour, write_pet_ct


def clicked(pet, *inside_mm, outside_mm=(), **options):
    request = LesionRequest(tuple(map(tuple, inside_mm)), tuple(map(tuple, outside_mm)), **options)
    return lesion_at(pet, pet.grid, request, StructureSpec.lesion(1)).masks["Lesion_1"]


def seed_option(point_mm):
    return "--seed=" + ",".join(f"{mm:.1f}" for mm in point_mm)


@pytest.fixture(scope="module")
def larynx():
    return real_tumour("pet_hgj001")


def test_a_click_beats_the_usual_threshold_on_the_tumour_that_was_never_trained_on(larynx):
    by_threshold = clicked(larynx.pet, larynx.hottest_mm, method=Method.named("40%"))
    assert dice(by_threshold, larynx.mask) == pytest.approx(0.46, abs=0.02)
    assert dice(clicked(larynx.pet, larynx.hottest_mm), larynx.mask) > 0.48


def test_the_contour_is_the_same_however_the_pet_is_stored_or_framed():
    tumour = real_tumour("STS_003")
    pet, own = tumour.pet, clicked(tumour.pet, tumour.hottest_mm)
    flipped_grid = Grid.regular(pet.grid.shape, pet.grid.corners_mm()[-1], -pet.grid.mean_steps_mm)
    flipped = clicked(Volume(pet.voxels[::-1, ::-1, ::-1], flipped_grid, "PT"), tumour.hottest_mm)
    assert np.array_equal(flipped.full()[::-1, ::-1, ::-1], own.full()) and dice(own, tumour.mask) > 0.75
    wide = replace(tumour.reframed(np.random.default_rng(2)), modality="PT")
    assert dice(resample_mask(clicked(wide, tumour.hottest_mm), pet.grid), own) > 0.9


def test_clicks_are_obeyed_and_the_slider_only_grows(larynx):
    volumes_ml = [clicked(larynx.pet, larynx.hottest_mm, looseness=one).volume_ml for one in (-1, -0.4, 0, 0.4, 1)]
    assert volumes_ml == sorted(volumes_ml) and volumes_ml[-1] > 2 * volumes_ml[0]
    first = clicked(larynx.pet, larynx.hottest_mm)
    missed_mm, wrong_mm = (
        points[np.linalg.norm(points - larynx.hottest_mm, axis=1).argmax()]
        for points in ((larynx.mask - first).points_mm(), (first - larynx.mask).points_mm())
    )
    corrected = clicked(larynx.pet, larynx.hottest_mm, missed_mm, outside_mm=[wrong_mm]).full()
    missed, wrong = (tuple(larynx.pet.grid.to_index(one).round().astype(int)) for one in (missed_mm, wrong_mm))
    assert corrected[missed] and not corrected[wrong]


def test_wrong_input_is_refused(larynx):
    pet, at_mm = larynx.pet, larynx.hottest_mm
    flat = np.random.default_rng(0).normal(1, 0.05, pet.grid.shape).astype(np.float32)
    for voxels, point_mm, words in (
        (pet.voxels * 4000, at_mm, "not in SUV"),
        (pet.voxels, at_mm + 900, "outside the PET"),
        (flat, at_mm, "does not stand out|No lesion"),
    ):
        with pytest.raises(OncoDLError, match=words):
            clicked(replace(pet, voxels=voxels), point_mm)


def test_uptake_of_a_known_sphere():
    grid = Grid.centred((41, 41, 41), (0, 0, 0), np.eye(3)[::-1])
    sphere = ball(grid, (0, 0, 0), 15)
    suv = 5 * sphere.full() + 3 * ball(grid, (0, 0, 0), 3.1).full()
    found = uptake_in(sphere, Volume(suv.astype(np.float32), grid, "PT"))
    assert found.suv_max == 8 and found.suv_peak == pytest.approx(5 + 3 / 8, abs=0.02)
    assert found.tlg_g == pytest.approx(5 * 14.14 + 3 * 0.125, rel=0.02)


def test_lesions_are_found_on_both_sides_of_the_neck_and_not_in_the_brain(planning_ct):
    pet, lesions = head_and_neck_pet(11)
    proposed = list(contour(pet, "gtv", onto=planning_ct.volume).masks.values())
    found, false = detection_counts(proposed, lesions)
    assert found == len(lesions) == 4 and false <= 2


def test_from_a_pet_ct_to_predictions_a_report_and_an_rtstruct(planning_ct, tmp_path):
    pet, (primary, node) = head_and_neck_pet(1, lesion_count=2)
    case = write_pet_ct(tmp_path / "case", pet)
    oncodl("review", case, "contour", "gtv", seed_option(primary.inner_point_mm))
    assert "to mark" in oncodl("review", case, "contour", "gtv")
    assert "Lesion_" in oncodl("review", case, "accept", "all").splitlines()[0]
    printed = oncodl("review", case, "enter", "site=tonsil", "tnm_edition=8", "t=T2", "n=N1", "age=60")
    assert "Probability of HPV" in printed and "Free of progression at 3 years" in printed and "is accepted" in printed
    oncodl("report", case, "--out", tmp_path / "report.html")
    assert all(
        words in (tmp_path / "report.html").read_text("utf-8") for words in ("SUVpeak", "Probability of HPV", "<svg")
    )
    oncodl("export", case, "--out", tmp_path / "out")
    (path,), grid = (tmp_path / "out").iterdir(), planning_ct.volume.grid
    (roi,) = read_structure_set(path).rois
    assert roi.name == "GTVp" and dice(roi.mask(grid), resample_mask(primary, grid)) > 0.75
    assert (roi.mask(grid) & resample_mask(node, grid)).is_empty and independent_faults(path, case / "CT") == []


def test_a_pet_file_alone_takes_a_seed(tmp_path):
    folder = shared("data/pet/STS_051")
    arguments = "contour", folder / "pet_suv.nii.gz", "--protocol", "gtv", "--out", tmp_path
    assert "--seed" in oncodl(*arguments, refused=True)
    assert "SUVpeak" in oncodl(*arguments, seed_option(real_tumour(folder.name).hottest_mm))
    found, drawn = (read_image_file(path) for path in (tmp_path / "GTVp.nii.gz", folder / "gtv.nii.gz"))
    assert dice(*(Mask.of(one.grid, one.voxels) for one in (found, drawn))) > 0.8


def test_training_cross_validates_and_writes_a_bundle(tmp_path):
    for name in ("STS_003", "STS_019", "STS_025"):
        (tmp_path / "cases" / name).mkdir(parents=True)
        for file in ("pet_suv.nii.gz", "gtv.nii.gz"):
            (tmp_path / "cases" / name / file).write_bytes(shared(f"data/pet/{name}/{file}").read_bytes())
    patients = tumours_by_patient(Cohort(tmp_path / "cases"), ["STS_003"])
    bundle = train_gtv(patients, tmp_path / "model", simulated_steps=1, steps=1, folds=2)
    assert bundle.card.results[0].data == "2 real tumours, all, 2-fold cross-validated" and bundle.weights("lesion")
