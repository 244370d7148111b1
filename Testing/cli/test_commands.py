import subprocess
import sys

import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk

from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from Testing.support.accuracy import labelled_scans
from Testing.support.commands import oncodl
from Testing.support.data import ROOT, dicom_case, independent_faults, independent_volumes_ml

NAMES = ["Hippocampus_L", "Hippocampus_R", "Hippocampi", "Hippocampi_PRV05"]


def test_contour_edit_accept_and_export_on_the_planning_ct(tmp_path):
    case, first, second = dicom_case("rt-headneck-ihero"), tmp_path / "prémier essai", tmp_path / "second"
    printed = oncodl("contour", case, "--protocol", "hippocampus", "--out", first, "--masks")
    (proposed,) = first.glob("*.dcm")
    assert "RTOG 0933" in printed and "Warning: Slices" in printed
    assert pydicom.dcmread(proposed).StructureSetLabel == "AI UNREVIEWED" and independent_faults(proposed, case) == []
    assert "never overwrites" in oncodl("contour", case, "--out", first, "--masks", refused=True)
    assert len(list(first.glob("*.dcm"))) == 1

    left = str(first / "Hippocampus_L.nii.gz")
    sitk.WriteImage(sitk.BinaryDilate(sitk.ReadImage(left), (1, 1, 0)), left)
    oncodl("export", case, "--masks", first, "--out", second, "--accept")
    (accepted,) = second.iterdir()
    before, after = (independent_volumes_ml(path, case) for path in (proposed, accepted))
    assert pydicom.dcmread(accepted).StructureSetLabel == "OncoDL reviewed" and independent_faults(accepted, case) == []
    assert list(before) == NAMES and [after[name] > before[name] + 0.1 for name in NAMES] == [True, False, True, True]


def test_an_image_file_gives_masks_on_its_own_grid(tmp_path):
    scan, labels, _ = labelled_scans()[0]
    assert "--modality" in oncodl("contour", scan, "--out", tmp_path, refused=True)
    oncodl("contour", scan, "--modality", "mr", "--out", tmp_path)
    assert {path.name for path in tmp_path.glob("*.nii.gz")} == {f"{name}.nii.gz" for name in NAMES}
    overlap = sitk.LabelOverlapMeasuresImageFilter()  # it refuses images that differ in geometry
    overlap.Execute(sitk.ReadImage(str(tmp_path / "Hippocampus_L.nii.gz")), sitk.ReadImage(str(labels)) == 48)
    assert overlap.GetDiceCoefficient() > 0.8


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("rt-prostate-uneven-ihero", [], "not a head scan"),
        ("rt-eclipse-holes-reg", [], "--series 1."),
        ("ct-gantry-tilt", ["--protocol", "liver"], "Choose from: gtv, hippocampus, kidneys"),
        ("ct-gantry-tilt", ["--device", "abacus"], "no device"),
        ("ct-gantry-tilt", ["--model", "nothing"], "not a model bundle"),
    ],
)
def test_a_refusal_is_one_message_and_writes_nothing(tmp_path, case, options, message):
    assert message in oncodl("contour", dicom_case(case), "--out", tmp_path / "out", *options, refused=True)
    assert not (tmp_path / "out").exists()


def test_export_takes_what_was_accepted_in_the_window(review, tmp_path):
    review.accept("Hippocampus_R")
    review.close()
    oncodl("export", tmp_path / "CT", "--out", tmp_path / "out")
    assert [roi.name for roi in read_structure_set(next((tmp_path / "out").iterdir())).rois] == ["Hippocampus_R"]


def test_convert_writes_the_image_and_its_masks(tmp_path):
    oncodl("convert", dicom_case("rt-mim-oblique-mr"), "--out", tmp_path)
    (folder,) = tmp_path.iterdir()
    image, mask = (sitk.ReadImage(str(folder / name)) for name in ("image.nii.gz", "masks/GTV_Mass.nii.gz"))
    volume_ml = sitk.GetArrayViewFromImage(mask).sum() * np.prod(mask.GetSpacing()) / 1000
    (rtstruct,) = dicom_case("rt-mim-oblique-mr").glob("*/*/mask/*")
    assert image.GetSize() == mask.GetSize()
    assert volume_ml == pytest.approx(
        independent_volumes_ml(rtstruct, dicom_case("rt-mim-oblique-mr"))["GTV_Mass"], rel=0.02
    )


def test_inspect_names_series_structures_and_problems():
    printed = oncodl("inspect", dicom_case("rt-prostate-uneven-ihero"))
    assert all(part in printed for part in ("PATID1", "39 slices", "5 to 7 mm apart", "Seminal Vesicles"))


def test_the_demo_writes_a_patient_a_structure_set_and_a_picture(tmp_path):
    oncodl("demo", *["--no-window"] * (sys.platform != "linux"), cwd=tmp_path)
    folder = tmp_path / "oncodl-demo"
    assert independent_faults(next(folder.glob("*.dcm")), folder / "CT") == []
    axial = np.asarray(PIL.Image.open(folder / "contours.png"))[:420, :420]
    assert np.argwhere((axial == (255, 176, 46)).all(-1))[:, 1].min() > 210  # the patient's left is on the right


def test_help_loads_no_heavy_library():
    script = "import sys, OncoDLLib.cli.main; print({'numpy', 'torch', 'pydicom'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "set()"
