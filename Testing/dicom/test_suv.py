import shutil

import numpy as np
import pydicom
import pytest

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.suv import MissingValueError, NotSuvError
from OncoDLLib.workflow.images import open_image
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case
from Testing.support.files import rewrite

REFERENCES = "0_0 1_0 2_0 2_1 2_2 2_3 2_4 2_5 3_0 3_1 3_2 3_3 3_4 4_0 4_1 4_2 5_0".split()  # noqa: SIM905


def in_first_roi(image):
    found = read_structure_set(image.source.structure_sets[0].path)
    return image.volume.voxels[found.mask(found.rois[0], image.source.series).full()]


@pytest.mark.parametrize("name", REFERENCES)
def test_the_reference_objects(name):
    values = in_first_roi(open_image(dicom_case("pet-suv-dro") / f"DRO/DRO_{name}"))
    # 2_3 stores 0.05, 0.26 and 1.05, in steps of 0.01, and one such step is 0.038 in body-weight SUV.
    assert [values.min(), np.median(values), values.max()] == pytest.approx(
        [0.2, 1, 4], abs=0.038 if name == "2_3" else 0.005
    )


def test_a_real_ge_scan():
    image = open_image(dicom_case("pet-sts001-bqml"))
    values = in_first_roi(image)
    assert (len(values), values.max(), values.mean()) == pytest.approx((5095, 7.9107, 2.555), abs=5e-4)
    assert (
        image.unit == "SUV"
        and "Weight 71 kg" in image.suv.lines
        and "Injected 2000-09-07 10:35:00" in image.suv.lines[3]
    )


@pytest.fixture
def pet(tmp_path):
    return shutil.copytree(dicom_case("pet-suv-dro") / "DRO/DRO_0_0", tmp_path / "PET")


def change(folder, drug=None, **values):
    for path in (folder / "PT").iterdir():
        (item,) = pydicom.dcmread(path).RadiopharmaceuticalInformationSequence
        item.update(drug or {})
        rewrite(path, RadiopharmaceuticalInformationSequence=[item], **values)


NO_INJECTION = {"RadiopharmaceuticalStartTime": None, "RadiopharmaceuticalStartDateTime": None}


@pytest.mark.parametrize(
    ("changes", "name", "answer"),
    [
        ({"PatientWeight": None}, "weight_kg", "70,0 kg"),
        ({"PatientWeight": 0}, "weight_kg", " 70"),
        ({"drug": {"RadionuclideTotalDose": None}}, "dose_mbq", "368.08 MBq"),
        ({"drug": {"RadionuclideHalfLife": None}}, "half_life_s", "6586.2"),
        ({"drug": NO_INJECTION}, "injected", "10:00"),
        ({"drug": NO_INJECTION | {"RadiopharmaceuticalStartTime": "130000"}}, "injected", "2025-01-01 10:00"),
    ],
)
def test_a_missing_or_impossible_value_is_asked_for(pet, changes, name, answer):
    change(pet, **changes)
    unanswered = open_image(pet)
    assert unanswered.suv is None and unanswered.unit == "BQML" and unanswered.suv_problem.name == name
    assert isinstance(open_image(pet, suv_values={name: "-3"}).suv_problem, MissingValueError)
    answered = open_image(pet, suv_values={name: answer})
    assert (
        answered.volume.voxels.max() == pytest.approx(4, abs=0.005) and answered.fingerprint == unanswered.fingerprint
    )


@pytest.mark.parametrize(
    "changes", [{"PatientWeight": 70000}, {"drug": {"RadiopharmaceuticalStartDateTime": "19870315100000+0100"}}]
)
def test_grams_and_a_shifted_date_give_the_same_suv(pet, changes):
    change(pet, **changes)
    assert open_image(pet).volume.voxels.max() == pytest.approx(4, abs=0.005)


@pytest.mark.parametrize("changes", [{"CorrectedImage": ["DECY"]}, {"Units": "CNTS"}, {"DecayCorrection": None}])
def test_what_cannot_be_suv_is_never_called_suv(pet, tmp_path, changes):
    change(pet, **changes)
    assert isinstance(open_image(pet).suv_problem, NotSuvError)
    oncodl("convert", pet, "--out", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").glob("*/image*")] == ["image_uncalibrated.nii.gz"]


def test_convert_asks_for_a_missing_weight(pet, tmp_path):
    change(pet, PatientWeight=None)
    assert "--suv weight_kg=" in oncodl("convert", pet, "--out", tmp_path / "out", refused=True)
    assert not (tmp_path / "out").exists()
    assert "70 kg (entered)" in oncodl("convert", pet, "--out", tmp_path / "out", "--suv", "weight_kg=70")
    with pytest.raises(OncoDLError, match="not an SUV value"):
        open_image(pet, suv_values={"mass": "70"})


def test_an_injection_in_another_zone_is_converted_and_a_doubtful_one_is_asked_for(pet):
    day = pydicom.dcmread(next((pet / "PT").iterdir())).SeriesDate
    change(pet, {"RadiopharmaceuticalStartDateTime": f"{day}080000+0000"}, TimezoneOffsetFromUTC="+0200")
    assert in_first_roi(open_image(pet)).max() == pytest.approx(4, abs=0.005)
    for clock, words in (("090000", "both as 00:00 and as 09:00"), ("000000", "exactly midnight")):
        change(pet, {"RadiopharmaceuticalStartDateTime": f"{day}000000", "RadiopharmaceuticalStartTime": clock})
        assert words in str(open_image(pet).suv_problem)
