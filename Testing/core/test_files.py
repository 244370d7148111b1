import gzip
import os

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import safe_name, write_new_files
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import encode_nifti, read_image_file
from OncoDLLib.core.volume import Volume
from Testing.support.geometry import grids


@given(grids(regular=True), st.sampled_from([".nii", ".nii.gz", ".nrrd", ".mha"]))
def test_files_agree_with_itk_on_every_position(tmp_path, grid, suffix):
    voxels = np.arange(np.prod(grid.shape), dtype=np.int16).reshape(grid.shape)
    (tmp_path / "ours.nii.gz").write_bytes(encode_nifti(Volume(voxels, grid)))
    image = sitk.ReadImage(str(tmp_path / "ours.nii.gz"))
    assert np.allclose(image.TransformIndexToPhysicalPoint((2, 1, 2)), grid.to_patient((2, 1, 2)), atol=0.01)
    sitk.WriteImage(image, str(tmp_path / f"theirs{suffix}"))
    read = read_image_file(tmp_path / f"theirs{suffix}")
    assert read.grid.matches(grid) and np.array_equal(read.voxels, voxels)


def test_nifti_keeps_gantry_tilt_whatever_the_case_of_its_name(tmp_path):
    grid = Grid.regular((4, 5, 6), (1, 2, 3), [(0, 0, 4), (0, 0.95, -0.31), (1, 0, 0)])
    (tmp_path / "TILTED.NII.GZ").write_bytes(encode_nifti(Volume(np.zeros(grid.shape, np.int16), grid)))
    assert read_image_file(tmp_path / "TILTED.NII.GZ").grid.matches(grid)


def _nifti(shape=(4, 4, 4)):
    return nibabel.Nifti1Image(np.random.default_rng(0).random(shape).astype(np.float32), np.eye(4))


def test_nifti_with_unknown_or_disputed_sides_is_refused(tmp_path):
    image = _nifti()
    image.set_sform(np.eye(4), 1)
    for qform in (np.diag([-1, 1, 1, 1]), np.diag([-1, -1, 1, 1])):
        image.set_qform(qform, 1)
        nibabel.save(image, tmp_path / "disputed.nii")
        with pytest.raises(OncoDLError, match="disagree on left and right"):
            read_image_file(tmp_path / "disputed.nii")
    nibabel.save(nibabel.Nifti1Image(np.zeros((4, 4, 4), np.uint8), None), tmp_path / "unknown.nii")
    (tmp_path / "unknown.nrrd").write_bytes(
        b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\n\n12345678"
    )
    space = b"space: scanner-xyz\nspace directions: (1,0,0) (0,1,0) (0,0,1)\nencoding"
    (tmp_path / "scanner.nrrd").write_bytes((tmp_path / "unknown.nrrd").read_bytes().replace(b"encoding", space))
    (tmp_path / "unknown.mha").write_bytes(
        b"ObjectType = Image\nNDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n12345678"
    )
    for name in ("unknown.nii", "unknown.nrrd", "scanner.nrrd", "unknown.mha"):
        with pytest.raises(OncoDLError, match="left and right are unknown"):
            read_image_file(tmp_path / name)


def test_one_time_point_is_read_and_several_are_refused(tmp_path):
    nibabel.save(_nifti((4, 5, 6, 1)), tmp_path / "one.nii")
    nibabel.save(_nifti((4, 5, 6, 2)), tmp_path / "two.nii")
    assert read_image_file(tmp_path / "one.nii").grid.shape == (6, 5, 4)
    with pytest.raises(OncoDLError, match="not a single 3D"):
        read_image_file(tmp_path / "two.nii")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_damaged_files_are_refused(tmp_path, suffix):
    path = tmp_path / f"image{suffix}"
    sitk.WriteImage(sitk.GetImageFromArray(np.random.default_rng(0).random((9, 9, 9))), str(path))
    for contents in (path.read_bytes()[:-900], b"", b"not an image" * 99):
        path.write_bytes(contents)
        with pytest.raises(OncoDLError, match="cut short"):
            read_image_file(path)


def test_an_absurd_size_is_refused_before_it_is_allocated(tmp_path):
    header = _nifti().header
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    with pytest.raises(OncoDLError, match="the limit is"):
        read_image_file(tmp_path / "huge.nii.gz")


@given(st.text() | st.sampled_from(["../x", "..", "C:\\x", "nul", "a" * 999]))
def test_any_text_makes_one_file_inside_its_folder(tmp_path, text):
    path = tmp_path / safe_name(text)
    path.write_bytes(b"")
    assert path.resolve().parent == tmp_path.resolve()


def test_nothing_is_overwritten_or_left_half_written(tmp_path, monkeypatch):
    (tmp_path / "old").write_bytes(b"old")
    with pytest.raises(OncoDLError, match="never overwrites"):
        write_new_files({tmp_path / "new": b"new", tmp_path / "old": b"new"})

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_new_files({tmp_path / "new": b"new"})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old": b"old"}
