import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from pydicom.uid import RLELossless, generate_uid

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.headers import read_header
from OncoDLLib.dicom.pixels import read_pixels
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.dicom.slices import slices_of
from OncoDLLib.workflow.images import contents_meant_by, find_sources, open_image
from Testing.support.data import dicom_case
from Testing.support.files import rewrite
from Testing.support.geometry import PATIENT, all_points_mm, grids, phantom, seeds


@settings(max_examples=25)
@given(grids(), seeds)
def test_every_voxel_comes_back_at_its_position_whatever_the_file_order(tmp_path_factory, grid, seed):
    folder, points = tmp_path_factory.mktemp("series"), all_points_mm(grid)
    paths = write_simulated_series(Volume(np.arange(points.size // 3).reshape(grid.shape), grid, "MR"), folder, PATIENT)
    for path, number in zip(paths, np.random.default_rng(seed).permutation(len(paths)), strict=True):
        path.rename(folder / str(number))
    volume = open_image(folder).volume
    assert np.allclose(all_points_mm(volume.grid), points.reshape(-1, 3)[volume.voxels], atol=1e-4)


@pytest.mark.parametrize(
    ("case", "folder"), [("rt-headneck-ihero", "CT"), ("rt-mim-oblique-mr", "STS_001/MR_T2/image")]
)
def test_real_series_match_simpleitk(case, folder):
    volume = open_image(dicom_case(case)).volume
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(dicom_case(case) / folder)))
    assert np.array_equal(volume.voxels, sitk.GetArrayViewFromImage(theirs))
    assert np.allclose(
        volume.grid.to_patient((30, 200, 99)), theirs.TransformIndexToPhysicalPoint((99, 200, 30)), atol=0.02
    )


def test_real_tilt_and_uneven_spacing_are_kept_and_reported():
    image = open_image(dicom_case("ct-gantry-tilt"))
    assert sorted(set(np.diff(image.volume.grid.levels_mm).round(2))) == [1.08, 4.0, 7.0]
    assert image.notes == [
        "Slices are uneven: they are 1.08 to 7 mm apart.",
        "The gantry is tilted by 18.5 degrees.",
    ]


def test_every_transfer_syntax_gives_the_same_pixels():
    files = [path for path in (dicom_case("encodings") / "transfer-syntaxes").rglob("*") if path.is_file()]
    assert [int(read_pixels(slices_of(read_header(path))[0]).sum()) for path in files] == [38036663] * 9


def test_compressed_ct_is_rescaled_once(image):
    for path in image.source.paths:
        dataset = pydicom.dcmread(path)
        dataset.RescaleIntercept = -1024
        dataset.compress(RLELossless, generate_instance_uid=False)
        dataset.save_as(path)
    assert np.array_equal(open_image(image.source.paths[0]).volume.voxels, image.volume.voxels - 1024)


def test_each_slice_has_its_own_rescale_and_nothing_overflows(image):
    rewrite(image.source.paths[3], RescaleSlope=0.5, RescaleIntercept=10)
    rewrite(image.source.paths[4], RescaleIntercept=32000)
    expected = image.volume.voxels.astype(float)
    expected[3], expected[4] = expected[3] * 0.5 + 10, expected[4] + 32000
    assert np.array_equal(open_image(image.source.paths[0]).volume.voxels, expected)


def test_unused_high_bits_are_ignored(image):
    pixels = image.volume.voxels[0]
    rewrite(image.source.paths[0], BitsStored=12, HighBit=11, PixelData=(pixels & 0x0FFF | 0x5000).tobytes())
    assert np.array_equal(open_image(image.source.paths[0]).volume.voxels[0], pixels)


def test_scouts_copies_and_stray_files_are_passed_over(image, tmp_path):
    folder, first = tmp_path / "CT", image.source.paths[0]
    sideways = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "SOPInstanceUID": generate_uid()}
    rewrite(first, folder / "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **sideways)
    rewrite(first, folder / "reference image", **sideways)
    shutil.copy(first, folder / "copy of a slice.dcm")
    (folder / "notes.txt").write_text("call physics")
    (folder / "._CT0001.dcm").write_bytes(b"\0\5\26\7" + bytes(300))
    (folder / "empty").touch()
    reopened = open_image(tmp_path)
    assert reopened.fingerprint == image.fingerprint and not reopened.notes
    assert sum(map(len, contents_meant_by(tmp_path).passed_over.values())) == 6


def test_a_missing_slice_leaves_a_gap_and_moves_nothing(image, tmp_path):
    image.source.paths[7].unlink()
    reopened = open_image(tmp_path)
    assert np.array_equal(reopened.volume.grid.origins_mm, np.delete(image.volume.grid.origins_mm, 7, axis=0))
    assert "1 slice(s) are missing, after slice 7" in reopened.notes[0]


def test_a_damaged_slice_is_never_silently_dropped(image, tmp_path):
    last = image.source.paths[-1]
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(OncoDLError, match=r"CT0020\.dcm are cut short"):
        open_image(tmp_path)
    for length in (600, 200):
        last.write_bytes(last.read_bytes()[:length])
        assert "CT0020.dcm" in open_image(tmp_path).notes[0]


def test_several_series_must_be_chosen_from_and_patients_never_mix(image, tmp_path):
    other = phantom(tmp_path / "other", patient=Patient("Other^Phantom", "P-2"))
    for path in other.source.paths:  # as a careless anonymiser leaves them
        rewrite(
            path, SeriesInstanceUID=image.source.key, FrameOfReferenceUID=image.source.series.frame_uid, SeriesNumber=7
        )
    assert [source.patient.id for source in find_sources(tmp_path)] == ["P-1", "P-2"]
    with pytest.raises(OncoDLError, match=r"(?s)Several series fit.*P-1.*P-2"):
        open_image(tmp_path)
    assert open_image(tmp_path, series="7").source.patient.id == "P-2"


def test_two_acquisitions_in_one_series_are_offered_apart(image, tmp_path):
    for path in image.source.paths:
        rewrite(path, path.with_suffix(".late"), SOPInstanceUID=generate_uid(), AcquisitionNumber=2, RescaleIntercept=5)
    assert [len(source.paths) for source in find_sources(tmp_path)] == [20, 20]
    for path in tmp_path.rglob("*.late"):
        rewrite(path, AcquisitionNumber=1)
    with pytest.raises(OncoDLError, match="different images at one position"):
        open_image(tmp_path)


def test_an_absurd_size_is_refused_before_it_is_allocated(image, tmp_path):
    for path in image.source.paths:
        rewrite(path, Rows=60000, Columns=60000)
    with pytest.raises(OncoDLError, match="over the limit"):
        open_image(tmp_path)


def test_a_folder_without_images_says_what_it_holds():
    with pytest.raises(OncoDLError, match=r"2 not used \(OT\)"):
        open_image(dicom_case("lung-4d-crop"))
