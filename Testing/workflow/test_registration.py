import shutil
import subprocess

import highdicom
import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.alignment import align
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.rigid import IDENTITY, Rigid
from OncoDLLib.core.structure import Structure
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.case_alignments import alignment_of, save_alignment, stale_flags
from OncoDLLib.workflow.export import ExportOptions, export_registration, export_structures
from OncoDLLib.workflow.fusion import COMPUTED, Alignment, Fusion, known_alignment
from OncoDLLib.workflow.images import find_sources, open_image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.transfer import take_in
from Testing.support.accuracy import whole_head_scan
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case, independent_faults, program
from Testing.support.files import MR_TO_CT, write_ct_and_mr
from Testing.support.geometry import ball, phantom, tilted_uneven_grid, two_balls

SHIFTED = Rigid.of(Rotation.from_rotvec([-6, 8, 9], degrees=True).as_matrix(), np.array([40.0, -25.0, 70.0]))


def assert_within_1_mm_and_1_degree(found, true, moving):
    error, centre_mm = found.then(true.inverse()), moving.grid.corners_mm().mean(0)
    assert error.degrees < 1 and np.linalg.norm(error.points(centre_mm) - centre_mm) < 1


def test_the_reg_objects_give_their_published_transforms_and_match_the_images():
    ct, mr, pet, _ = find_sources(dicom_case("rt-ct-mr-pet-reg-ihero"))
    for moving, axis, shift_mm in ((mr, 2, (0, 0, 0)), (pet, 1, (-15.2523, 0, -0.6659))):
        alignment = known_alignment(moving, ct)
        turn = np.abs(Rotation.from_matrix(alignment.rigid.rotation).as_rotvec(degrees=True))
        assert alignment.approved and np.allclose(turn, 5 * np.eye(3)[axis], atol=1e-3)
        assert np.allclose(alignment.rigid.translation_mm, shift_mm, atol=1e-3)
        assert np.allclose(known_alignment(ct, moving).rigid.matrix, alignment.rigid.inverse().matrix)
        volume = moving.load().volume
        assert_within_1_mm_and_1_degree(align(volume, ct.load().volume), alignment.rigid, volume)


def test_eclipses_identity_reg():
    first, second, *_ = find_sources(dicom_case("rt-eclipse-holes-reg"))
    alignment = known_alignment(first, second)
    assert "REG object" in alignment.origin and np.allclose(alignment.rigid.matrix, np.eye(4))


@pytest.mark.parametrize("scan", ["planning CT", "tilted CT", "T1"])
def test_known_moves_of_real_scans_are_recovered(planning_ct, scan):
    fixed = {
        "planning CT": lambda: planning_ct,
        "tilted CT": lambda: open_image(dicom_case("ct-gantry-tilt")),
        "T1": lambda: open_image(whole_head_scan()[0], modality="MR"),
    }[scan]().volume
    moving = SHIFTED.volume(fixed)
    assert_within_1_mm_and_1_degree(align(moving, fixed), SHIFTED.inverse(), moving)


def test_hippocampi_are_contoured_on_the_mr_and_exported_on_the_ct(tmp_path):
    patient, out = tmp_path / "patient", tmp_path / "out"
    truth = write_ct_and_mr(patient)
    assert "Several series fit" in oncodl("contour", patient, "--out", out, refused=True)
    oncodl("register", patient, "--out", patient / "REG")
    (reg,), (_,) = (patient / "REG").glob("*.dcm"), (patient / "REG").glob("*.png")
    ct, mr = find_sources(patient)
    assert_within_1_mm_and_1_degree(known_alignment(mr, ct).rigid, MR_TO_CT, mr.load().volume)
    assert "nobody has reviewed" in oncodl("contour", patient, "--contour-on", "MR", "--out", out, refused=True)

    assert "Drawn on MR" in oncodl("contour", patient, "--registration", reg, "--out", out)
    (path,) = out.iterdir()
    exported = read_structure_set(path)
    assert (
        independent_faults(path, patient / "CT") == [] and "Drawn on MR" in exported.rois[0].definition.ROIDescription
    )
    assert min(dice(exported.mask(roi, ct.series), side) for roi, side in zip(exported.rois, truth, strict=False)) > 0.8

    export_registration(ct.load(), Fusion(mr.load(), Alignment(MR_TO_CT, COMPUTED, True)), patient / "REG")
    assert "Drawn on MR" in oncodl("contour", patient, "--out", out)


@pytest.fixture
def mr(tmp_path):
    return phantom(tmp_path / "MR", tilted_uneven_grid(), modality="MR")


def test_an_exported_reg_is_valid_and_several_that_disagree_need_approval(image, mr, tmp_path):
    (path,) = export_registration(image, Fusion(mr, Alignment(SHIFTED, COMPUTED, True)), tmp_path).files
    report = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
    assert "SpatialRegistration" in report and "Error" not in report, report
    read = known_alignment(*find_sources(tmp_path)[::-1])
    assert read.approved and np.allclose(read.rigid.matrix, SHIFTED.matrix)
    export_registration(image, Fusion(mr, Alignment(IDENTITY, COMPUTED, True)), tmp_path)
    assert not known_alignment(*find_sources(tmp_path)[::-1]).approved


def test_a_reg_that_mirrors_or_another_patient_is_refused(image, tmp_path):
    with pytest.raises(OncoDLError, match="mirrors"):
        Rigid(np.diag([-1.0, 1, 1, 1]))
    with pytest.raises(OncoDLError, match="belongs to Other"):
        known_alignment(phantom(tmp_path / "other", patient=Patient("Other", "P-2")).source, image.source)


def test_contours_on_another_series_land_on_the_ct_only_through_an_approved_registration(image, mr, tmp_path):
    moved = Rigid.of(SHIFTED.rotation, np.array([8.0, -3.0, 2.0]))
    (drawn,) = export_structures(
        mr, [Structure("GTV", ball(mr.volume.grid, (0, 0, -6), 9), roi_type="GTV")], tmp_path / "MR", reviewed=True
    ).files
    found = read_structure_set(drawn)
    with Review(image) as review:
        with pytest.raises(OncoDLError, match="another frame"):
            take_in(review, found, found.rois)
        with pytest.raises(OncoDLError, match="not approved"):
            take_in(review, found, found.rois, Fusion(mr, Alignment(moved, COMPUTED, False)))
        save_alignment(review, fusion := Fusion(mr, Alignment(moved, COMPUTED, True)))
        take_in(review, found, found.rois, fusion)
    with Review(image) as review:
        assert alignment_of(review, mr).approved and not stale_flags(review, fusion)
        review.accept("GTV")
        save_alignment(review, better := Fusion(mr, Alignment(IDENTITY, COMPUTED, True)))
        assert review.records["GTV"].state == "proposed" and "GTV" in stale_flags(review, better)[0]
        assert (
            np.linalg.norm(
                review.masks["GTV"].centroid_mm - moved.points(found.rois[0].mask(mr.volume.grid).centroid_mm)
            )
            < 1
        )

    command = ["export", tmp_path, "--series", "CT", "--structures", drawn, "--out", tmp_path / "out"]
    assert "oncodl register" in oncodl(*command, refused=True)
    export_registration(image, fusion, tmp_path)
    oncodl(*command)
    (roi,) = read_structure_set(next((tmp_path / "out").iterdir())).rois
    assert roi.roi_type == "GTV" and dice(roi.mask(image.volume.grid), review.masks["GTV"]) > 0.99


def test_a_real_pet_contour_lands_on_its_ct(tmp_path):
    case = shutil.copytree(dicom_case("pet-ct-mr-sts002"), tmp_path / "case")
    (on_pet,) = (case / "PET/mask").iterdir()
    oncodl("export", case, "--series", "CT", "--structures", on_pet, "--out", tmp_path / "out")
    (path,) = (tmp_path / "out").iterdir()
    ct, pet = (open_image(case, modality=kind).volume.grid for kind in ("CT", "PT"))
    landed, original = read_structure_set(path).rois[0].mask(ct), read_structure_set(on_pet).rois[0].mask(pet)
    assert np.linalg.norm(landed.centroid_mm - original.centroid_mm) < 1 and independent_faults(path, case) == []


@pytest.mark.parametrize("grid", [None, tilted_uneven_grid()], ids=["axial", "tilted"])
def test_dicom_seg_holds_the_same_voxels(tmp_path, grid):
    image = phantom(tmp_path / "CT", grid)
    structures = two_balls(image.volume.grid).structures
    (path,) = export_structures(image, structures, tmp_path, ExportOptions("seg"), reviewed=False).files
    uids = [one.uid for one in image.source.series.slices]
    pixels = highdicom.seg.segread(path).get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
    assert np.array_equal(pixels, np.stack([structure.mask.full() for structure in structures], -1))
    assert pydicom.dcmread(path).ContentLabel == "AI UNREVIEWED"
