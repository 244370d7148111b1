from dataclasses import replace

import numpy as np
import pytest

from OncoDLLib.contours.lint import lint
from OncoDLLib.contours.margins import expand
from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.tasks.brain.body import outline
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.export import export_structures
from Testing.support.accuracy import clinical_contours, labelled_scans
from Testing.support.data import dicom_case, independent_faults
from Testing.support.geometry import all_points_mm, axial_grid

LEAST_DICE = {"Brain": 0.965, "Brainstem": 0.75, "Eye": 0.88, "Lens": 0.5, "OpticNrv": 0.55, "External": 0.99}


@pytest.fixture(scope="module")
def proposal(planning_ct):
    return contour(planning_ct.volume, "whole-brain")


def test_each_structure_agrees_with_the_clinical_one_or_is_left_to_be_drawn(proposal, planning_ct):
    for name, clinical in clinical_contours(planning_ct).items():
        if name in Bundle.open("head").card.draw_by_hand:
            assert proposal.masks[name].is_empty and name in proposal.warnings[-1]
        else:
            assert dice(proposal.masks[name], clinical) >= LEAST_DICE[name.partition("_")[0]], name
    masks = proposal.masks
    assert masks["PTV_3000"].same_voxels(masks["Brain"] - expand(masks["Hippocampi"], 5))
    assert (masks["Brainstem"] - masks["Brain"]).volume_ml < 0.2 and (masks["Lens_L"] - masks["Eye_L"]).is_empty
    assert lint({name: masks[name] for name in masks if name not in ("PTV_3000", "Hippocampi_PRV05")}) == []


def test_the_set_exports_with_each_structures_own_limit(proposal, planning_ct, tmp_path):
    (path,) = export_structures(planning_ct, proposal.structures, tmp_path, reviewed=False).files
    rois = {roi.name: roi for roi in read_structure_set(path).rois}
    assert independent_faults(path, dicom_case("rt-headneck-ihero")) == [] and "OpticChiasm" not in rois
    assert "RTOG 0933" in rois["Hippocampus_L"].description and "RTOG 0933" not in rois["Eye_L"].description
    assert (rois["External"].roi_type, rois["PTV_3000"].roi_type) == ("EXTERNAL", "PTV")


def test_a_brain_that_the_scan_cuts_off_is_flagged(planning_ct):
    volume = planning_ct.volume
    cut = Volume(volume.voxels[70:126], replace(volume.grid, origins_mm=volume.grid.origins_mm[70:126]), "CT")
    assert any("Brain runs off" in flag for flag in contour(cut, "whole-brain").models["PTV_3000"].flags)


def test_a_scan_with_no_eyes_or_scalp_gets_none():
    masks = contour(read_image_file(labelled_scans()[0][0], "MR"), "whole-brain").masks
    assert masks["Brain"].volume_ml > 1000
    assert all(masks[name].is_empty for name in ("Eye_L", "Lens_R", "OpticNrv_L", "External"))


def test_the_outline_fills_cavities_and_leaves_out_a_couch_and_a_mask_that_touch():
    x, y, _ = np.moveaxis(all_points_mm(grid := axial_grid()), -1, 0)
    body, cavity = np.hypot(x, y) < 16, np.hypot(x - 5, y) < 5
    couch, mask = (y > 15) & (y < 18), np.abs(np.hypot(x, y - 8) - 25) < 1
    hu = np.select([cavity, body, couch, mask], [-1000, 30, -200, -150], -1000)
    found = outline(Volume(hu, grid, "CT"), np.array([-5.0, 0, 0]), -350, -100)
    assert (
        dice(found, Mask.of(grid, body)) > 0.96
        and found.full()[cavity].all()
        and not found.full()[np.abs(x) > 18].any()
    )
