import shutil
import subprocess

import numpy as np
import pydicom
import pytest

from OncoDLLib.core.positions import POSITIONS
from OncoDLLib.workflow.commissioning import check_returned
from Testing.support.commands import oncodl
from Testing.support.data import independent_faults, independent_volumes_ml, program

VOLUMES_ML = {"External": 1120, "Block_L": 8, "Block_R": 6, "Ring_Nested": 24, "Ring_Keyhole": 12, "Islands": 2}


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    oncodl("commission", "--out", folder := tmp_path_factory.mktemp("phantoms"))
    return folder


def returned(phantoms, folder, positions, change=lambda contours: contours):
    for position in positions:
        dataset = pydicom.dcmread(next((phantoms / position).glob("RS*")))
        dataset.Manufacturer = "A planning system"
        for roi in dataset.ROIContourSequence:
            roi.ContourSequence = change(list(roi.ContourSequence))
        dataset.save_as(folder / f"{position}.dcm")
    return folder


def test_all_eight_positions_have_the_known_volumes_and_no_fault(phantoms):
    assert {path.name for path in phantoms.iterdir()} == set(POSITIONS) and len(POSITIONS) == 8
    for folder in phantoms.iterdir():
        (rtstruct,) = folder.glob("RS*")
        assert (
            independent_faults(rtstruct, folder) == []
            and pydicom.dcmread(folder / "CT0001.dcm").PatientPosition == folder.name
        )
        assert independent_volumes_ml(rtstruct, folder) == pytest.approx(VOLUMES_ML)


def test_a_faithful_return_passes_but_our_own_files_do_not(phantoms, tmp_path):
    shutil.copytree(phantoms / "FFDR", tmp_path / "images")
    assert "All 49 checks passed" in oncodl("commission", "--check", returned(phantoms, tmp_path, POSITIONS))
    assert "8 of 8 checks failed" in oncodl("commission", "--check", phantoms, refused=True)


def moved(function):
    def change(contours):
        for contour in contours:
            contour.ContourData = function(np.reshape(contour.ContourData, (-1, 3))).ravel().tolist()
        return contours

    return change


def without_holes(contours):
    return list({contour.ContourData[2]: contour for contour in reversed(contours)}.values())


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        (moved(lambda points: points + np.array([0.5, 0, 0])), set(VOLUMES_ML)),
        (moved(lambda points: points * (-1, 1, 1) + (20, 0, 0)), set(VOLUMES_ML) - {"External", "Ring_Nested"}),
        (without_holes, {"Ring_Nested", "Islands"}),
    ],
    ids=["half a voxel", "mirrored", "holes filled"],
)
def test_each_fault_is_caught(phantoms, tmp_path, change, failing):
    findings = check_returned(returned(phantoms, tmp_path, ["HFP"], change))
    assert {one.subject for one in findings if one.position == "HFP" and not one.passed} == failing


def test_a_real_round_trip_through_plastimatch_passes(phantoms, tmp_path):
    header = pydicom.dcmread(phantoms / "HFS/CT0001.dcm")
    command = ["convert", "--input", next((phantoms / "HFS").glob("RS*")), "--referenced-ct", phantoms / "HFS"]
    subprocess.run(
        [program("plastimatch"), *command, "--output-dicom", tmp_path, "--patient-id", header.PatientID],
        check=True,
        capture_output=True,
    )
    assert [one.passed for one in check_returned(tmp_path) if one.position == "HFS"] == [True] * 6
