"""Radiomic features by fastrad, of an image and of its wavelet and LoG responses, as PyRadiomics defines them."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import product

import fastrad
import numpy as np
import pywt
import SimpleITK as sitk
import torch

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import bounding_box

FAMILIES = ("firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm")
_MOST_BINS = 2000


def features_of(
    voxels: np.ndarray, inside: np.ndarray, spacing_mm: Sequence[float], bin_width: float, families: Sequence[str]
) -> dict[str, float]:
    """Named family:feature."""
    box = bounding_box(inside)
    if np.ptp(voxels[inside]) > _MOST_BINS * bin_width:
        raise OncoDLError(f"The contour spans over {_MOST_BINS} grey levels. Look for an artefact in it.")
    image, mask = (torch.from_numpy(np.ascontiguousarray(one[box])) for one in (voxels.astype(float), inside))
    spacing = tuple(map(float, spacing_mm))
    extractor = fastrad.FeatureExtractor(fastrad.FeatureSettings(list(families), bin_width, "cpu"))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about voxels that are not cubes
        found = extractor.extract(fastrad.MedicalImage(image, spacing), fastrad.Mask(mask, spacing))
    if "firstorder" in families:
        found["firstorder:median"] = np.median(voxels[inside])  # fastrad takes the lower of the middle two
    return {name: float(value) for name, value in found.items()}


def filtered_features(
    voxels: np.ndarray, inside: np.ndarray, bin_width: float, sigmas_mm: Sequence[float], only: Collection[str] = ()
) -> dict[str, float]:
    """Of 1 mm voxels, named filter:family:feature. With only, the families that hold none of those are skipped."""
    wanted, found = {name.rpartition(":")[0] for name in only}, dict[str, float]()
    for title, response in (("original", voxels), *wavelet_bands(voxels), *_log_responses(voxels, sigmas_mm)):
        families = [*["shape"] * (title == "original"), *FAMILIES]
        if families := [one for one in families if not wanted or f"{title}:{one}" in wanted]:
            own = features_of(response, inside, (1, 1, 1), bin_width, families)
            found |= {f"{title}:{name}": value for name, value in own.items()}
    return found


def wavelet_bands(voxels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """One stationary level of Coiflet 1. The letters are for i, j and k."""
    even = np.pad(voxels, [(0, size % 2) for size in voxels.shape], "wrap")
    (bands,) = pywt.swtn(even, "coif1", level=1, axes=(2, 1, 0))
    for key in map("".join, product("ad", repeat=3)):
        yield f"wavelet-{key.replace('a', 'L').replace('d', 'H')}", bands[key][tuple(map(slice, voxels.shape))]


def _log_responses(voxels: np.ndarray, sigmas_mm: Sequence[float]) -> Iterator[tuple[str, np.ndarray]]:
    image = sitk.GetImageFromArray(voxels)
    for sigma_mm in sigmas_mm:
        yield f"log-{sigma_mm:g}", sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(image, sigma_mm, True))
