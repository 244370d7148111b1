"""NIfTI, NRRD and MetaImage files."""

import gzip
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.volume import Volume, refuse_if_too_large, refuse_if_too_wide

_NIBABEL_SUFFIXES = (".nii", ".nii.gz", ".mgz")
_ITK_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
IMAGE_SUFFIXES = (*_NIBABEL_SUFFIXES, *_ITK_READERS)

_NIFTI_TO_LPS = np.array([-1.0, -1.0, 1.0])
_NIFTI_UNIT_MM = {"meter": 1000.0, "micron": 0.001}


def image_suffix(path: Path) -> str:
    """The image format's suffix in lower case, or "" for any other file."""
    return next((suffix for suffix in IMAGE_SUFFIXES if path.name.lower().endswith(suffix)), "")


def read_image_file(path: Path, modality: str = "") -> Volume:
    voxels, grid = _read_nifti(path) if image_suffix(path) in _NIBABEL_SUFFIXES else _read_with_itk(path)
    refuse_if_too_wide(grid)
    if voxels.dtype.kind not in "iuf":
        raise OncoDLError(f"{path.name} holds colour or complex values. Open a greyscale image.")
    if voxels.dtype.kind == "f" or voxels.itemsize > 2:
        blank = -1000 if modality == "CT" else 0
        voxels = np.nan_to_num(voxels.astype(np.float32), copy=False, nan=blank, posinf=blank, neginf=blank)
    return Volume(np.ascontiguousarray(voxels, voxels.dtype.newbyteorder("=")), grid, modality)


def encode_nifti(volume: Volume, description: str = "") -> bytes:
    """The contents of a .nii.gz file."""
    import nibabel

    affine = np.diag([*_NIFTI_TO_LPS, 1]) @ volume.grid.ijk_to_lps
    image = nibabel.Nifti1Image(volume.voxels.T, affine)
    image.set_sform(affine, code="scanner")
    image.set_qform(affine, code="unknown" if volume.grid.is_tilted else "scanner")  # a qform cannot hold a shear
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)


def _read_nifti(path: Path) -> tuple[np.ndarray, Grid]:
    # Not read with ITK, which drops the shear of a tilted scan.
    import nibabel

    try:
        image: Any = nibabel.load(path, mmap=False)
        shape = _three_dimensions(path, image.shape)
        affine = image.affine[:3] * _NIFTI_TO_LPS[:, None]
        if isinstance(image, nibabel.Nifti1Image):
            _refuse_unknown_sides(path, image.header)
            affine *= _NIFTI_UNIT_MM.get(image.header.get_xyzt_units()[0], 1.0)
        voxels = np.asarray(image.dataobj).reshape(shape).T
    except (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError) as error:
        raise _damaged(path) from error
    except (EOFError, KeyError, OSError, ValueError, zlib.error) as error:
        raise _damaged(path) from error
    return voxels, Grid.regular(voxels.shape, affine[:, 3], affine[:, 2::-1].T)


def _refuse_unknown_sides(path: Path, header: Any) -> None:
    forms = [form for form, code in (header.get_sform(coded=True), header.get_qform(coded=True)) if code]
    if not forms:
        raise _no_orientation(path)
    if np.linalg.det(forms[0]) * np.linalg.det(forms[-1]) < 0 or forms[0][0, :3] @ forms[-1][0, :3] < 0:
        raise OncoDLError(f"The qform and sform of {path.name} disagree on left and right. Convert it again.")


def _read_with_itk(path: Path) -> tuple[np.ndarray, Grid]:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_ITK_READERS[image_suffix(path)])
    try:
        reader.ReadImageInformation()
        shape = _three_dimensions(path, (*reader.GetSize(), reader.GetNumberOfComponents()))
        if not _names_its_sides(path, reader):
            raise _no_orientation(path)
        image = reader.Execute()
    except RuntimeError as error:
        raise _damaged(path) from error
    directions = np.reshape(image.GetDirection(), (image.GetDimension(),) * 2)[:3, :3]
    steps = (directions * image.GetSpacing()[:3]).T[::-1]
    return sitk.GetArrayFromImage(image).reshape(shape[::-1]), Grid.regular(shape[::-1], image.GetOrigin()[:3], steps)


def _names_its_sides(path: Path, reader: Any) -> bool:
    """ITK takes any other file for LPS."""
    if reader.GetImageIO() == "NrrdImageIO":  # it gives each anatomical space this name
        return reader.HasMetaDataKey("NRRD_space") and reader.GetMetaData("NRRD_space") == "left-posterior-superior"
    with path.open("rb") as file:
        return bool(re.search(rb"(?m)^(TransformMatrix|Orientation|Rotation)\s*=", file.read(1 << 16)))


def _three_dimensions(path: Path, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) < 3 or min(shape[:3]) < 2 or any(size != 1 for size in shape[3:]):
        raise OncoDLError(f"{path.name} is not a single 3D greyscale image. Save one volume on its own.")
    shape = tuple(map(int, shape[:3]))
    refuse_if_too_large(shape)
    return shape


def _damaged(path: Path) -> OncoDLError:
    return OncoDLError(f"{path.name} is cut short, unreadable or not the image that its name says. Copy it again.")


def _no_orientation(path: Path) -> OncoDLError:
    return OncoDLError(f"{path.name} has no patient orientation, so left and right are unknown. Convert it again.")
