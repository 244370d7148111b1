from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.positions import stored_as
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.tasks.brain import checks
from OncoDLLib.training.simulation import simulate_ct
from OncoDLLib.training.tissues import tissue_map
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.images import open_image
from Testing.support.accuracy import SIDES, dice_by_side, labelled_scans, whole_head_scan
from Testing.support.data import dicom_case, shared
from Testing.support.geometry import PATIENT, axial_grid, ball, point_set


@pytest.fixture(scope="module")
def proposal(planning_ct):
    return contour(planning_ct.volume)


def with_slices(volume, kept):
    return Volume(volume.voxels[kept], replace(volume.grid, origins_mm=volume.grid.origins_mm[kept]), volume.modality)


def turned(volume, axis, degrees):
    rotation, grid = Rotation.from_euler(axis, degrees, degrees=True), volume.grid
    return replace(volume, grid=Grid(rotation.apply(grid.origins_mm), rotation.apply(grid.steps_mm), *grid.shape[1:]))


def test_on_the_planning_ct_each_side_lies_in_the_clinical_brain_behind_its_own_eye(planning_ct, proposal):
    found = read_structure_set(planning_ct.source.structure_sets[0].path)
    clinical = {roi.name: found.mask(roi, planning_ct.source.series) for roi in found.rois}
    assert list(proposal.masks) == [*SIDES, "Hippocampi", "Hippocampi_PRV05"]
    for side, near, far in zip(SIDES, ("Lt. Eye", "Rt. Eye"), ("Rt. Eye", "Lt. Eye"), strict=True):
        mask = proposal.masks[side]
        assert (
            3 < mask.volume_ml < 5.5
            and (mask - clinical["BRAIN"] - clinical["BrainStem"]).volume_ml < 0.01 * mask.volume_ml
        )
        assert np.linalg.norm(mask.centroid_mm - clinical[near].centroid_mm) < np.linalg.norm(
            mask.centroid_mm - clinical[far].centroid_mm
        )
    assert [flag[:50] for flag in proposal.model.flags] == ["Slices through the hippocampi are up to 3 mm apart"]
    for structure in proposal.structures:
        assert (
            "twice the volume of the RTOG 0933" in structure.description and "not yet measured" in structure.description
        )


def test_median_dice_on_the_labelled_mr_scans():
    scores = [dice_by_side(contour(read_image_file(scan, "MR")).masks, *truth) for scan, *truth in labelled_scans()]
    assert np.median(scores) >= 0.81


def test_dice_against_freesurfer_on_a_whole_head():
    scan, *truth = whole_head_scan()
    assert min(dice_by_side(contour(read_image_file(scan, "MR")).masks, *truth)) >= 0.80


def test_the_tuned_path_agrees_with_plain_fp32(planning_ct, proposal):
    reference = contour(planning_ct.volume, device="reference")
    assert min(dice(proposal.masks[side], reference.masks[side]) for side in SIDES) >= 0.99


def test_an_asymmetric_head_gives_the_same_sides_however_it_is_stored(tmp_path):
    labels = read_image_file(shared("data/brain/labelmaps/synthseg_07.nii.gz"))  # the one map not trained on
    truth = [Mask.of(labels.grid, labels.voxels == number) for number in (17, 53)]
    scanner = Grid.centred(
        (90, 220, 190), truth[0].centroid_mm.round() + np.array([-25, 0, 20]), np.diag([1, 1, 2.0])[::-1]
    )
    head = simulate_ct(Volume(tissue_map(labels.voxels), labels.grid), scanner, seed=1)
    found = {}
    for position in ("HFS", "FFS", "HFP", "FFDL"):
        write_simulated_series(stored_as(head, position), tmp_path / position, PATIENT, position)
        found[position] = contour(open_image(tmp_path / position).volume)
    left, right = (found["HFS"].masks[side] for side in SIDES)
    assert left.volume_ml < right.volume_ml and np.linalg.norm(right.centroid_mm - truth[1].centroid_mm) < 4
    for other in found.values():
        assert [point_set(other.masks[side]) for side in SIDES] == [point_set(left), point_set(right)]


@pytest.mark.parametrize(("axis", "degrees"), [("x", -45), ("x", 40), ("y", 30), ("z", -30)])
def test_a_nodded_or_turned_head_gives_the_same_contours(planning_ct, proposal, axis, degrees):
    masks = contour(turned(planning_ct.volume, axis, degrees)).masks
    assert min(dice(replace(masks[side], grid=planning_ct.volume.grid), proposal.masks[side]) for side in SIDES) > 0.9


@pytest.mark.parametrize("axis", "yz")
def test_a_wrongly_entered_patient_position_is_refused_since_it_would_swap_the_sides(planning_ct, axis):
    with pytest.raises(OncoDLError, match="patient position is wrong"):
        contour(turned(planning_ct.volume, axis, 180))


def test_a_head_is_found_below_raised_arms(planning_ct, proposal):
    volume = planning_ct.volume
    arms = np.full((100, 512, 512), -1000, np.int16)
    arms[:, 230:300, 150:210] = arms[:, 230:300, 310:370] = 40
    taller = Grid.regular((242, 512, 512), volume.grid.origins_mm[0], volume.grid.mean_steps_mm)
    left = contour(Volume(np.concatenate([volume.voxels, arms]), taller, "CT")).masks[SIDES[0]]
    assert dice(replace(left, grid=volume.grid), proposal.masks[SIDES[0]]) > 0.9


@pytest.mark.parametrize("case", ["rt-prostate-uneven-ihero", "rt-pinnacle-4dlung-phase40", "rt-mim-oblique-mr"])
def test_a_pelvis_a_thorax_and_a_thigh_are_refused(case):
    with pytest.raises(OncoDLError, match="not a head scan"):
        contour(open_image(dicom_case(case)).volume)


@pytest.mark.parametrize(
    "kept", [np.r_[:95], np.r_[:106], np.r_[:112], np.r_[102:142], np.r_[114:142], np.r_[:103, 107:142]]
)
def test_a_scan_that_misses_any_of_the_temporal_lobes_is_refused(planning_ct, kept):
    with pytest.raises(OncoDLError, match="temporal lobes"):
        contour(with_slices(planning_ct.volume, kept))


@pytest.mark.parametrize(("fluid", "grey", "white"), [(200, 110, 70), (10, 110, 80)], ids=["T2", "FLAIR"])
def test_simulated_mr_of_another_weighting_is_refused(fluid, grey, white):
    t1 = read_image_file(labelled_scans()[0][0], "MR")
    levels = np.array([0, 0.3, 0.53, 0.84]) / 0.85 * np.percentile(t1.voxels[t1.voxels > t1.voxels.mean()], 85)
    remapped = np.interp(ndimage.median_filter(t1.voxels, 2), levels, [fluid, fluid, grey, white]) * (t1.voxels > 0)
    with pytest.raises(OncoDLError, match="not T1-weighted"):
        contour(replace(t1, voxels=remapped))


def test_the_wrong_modality_is_refused(planning_ct):
    with pytest.raises(OncoDLError, match="not T1-weighted"):
        contour(replace(planning_ct.volume, modality="MR"))
    with pytest.raises(OncoDLError, match="Hounsfield"):
        contour(read_image_file(whole_head_scan()[0], "CT"))
    with pytest.raises(OncoDLError, match="takes CT or MR, not PT"):
        contour(replace(planning_ct.volume, modality="PT"))


@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_a_blank_image_is_refused(modality):
    with pytest.raises(OncoDLError):
        contour(Volume(np.zeros(axial_grid().shape, np.int16), axial_grid(), modality))


def test_implausible_volumes_are_flagged():
    usual, small = ball(axial_grid(), (15, 0, 0), 9.5), ball(axial_grid(), (-15, 0, 0), 6)
    assert checks.flags(usual, usual, (2, 6)) == []
    assert [flag.split(" is ")[0].split(":")[0] for flag in checks.flags(usual, small, (2, 6))] == [
        "The right hippocampus",
        "The sides are asymmetric",
    ]


@pytest.mark.gpu
def test_the_gpu_agrees_with_fp32_and_falls_back_when_full(demo_folder):
    volume = open_image(demo_folder).volume
    on_gpu, reference = contour(volume), contour(volume, device="reference")
    assert on_gpu.model.device == "cuda, float16"
    assert min(dice(on_gpu.masks[side], reference.masks[side]) for side in SIDES) >= 0.99
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-4)
    try:
        assert contour(volume).model.device.startswith("cpu")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
