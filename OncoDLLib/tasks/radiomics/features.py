"""Radiomic features by fastrad, of an image and of its wavelet and LoG responses, as PyRadiomics defines them."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product

import fastrad
import numpy as np
import pywt
import SimpleITK as sitk
import torch

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import bounding_box
from OncoDLLib.tasks.radiomics.shape import shape_features

FAMILIES = ("firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm")
_MOST_BINS, _THREADS = 1000, 2  # fastrad's many small steps share the interpreter, so more threads gain nothing


@torch.inference_mode()
def features_of(
    voxels: np.ndarray, inside: np.ndarray, spacing_mm: Sequence[float], bin_width: float, families: Sequence[str]
) -> dict[str, float]:
    """Named family:feature."""
    box = bounding_box(inside)
    if np.ptp(voxels[inside]) > _MOST_BINS * bin_width:
        raise OncoDLError(f"The contour spans over {_MOST_BINS} grey levels. Look for an artefact in it.")
    image, mask = (torch.from_numpy(np.ascontiguousarray(one[box])) for one in (voxels.astype(float), inside))
    cube = (float(np.cbrt(np.prod(spacing_mm))),) * 3  # beyond the shape, only a voxel's volume counts
    settings = fastrad.FeatureSettings([one for one in families if one != "shape"], bin_width, "cpu")
    found = fastrad.FeatureExtractor(settings).extract(fastrad.MedicalImage(image, cube), fastrad.Mask(mask, cube))
    if "firstorder" in families:
        found["firstorder:median"] = np.median(voxels[inside])  # fastrad takes the lower of the middle two
    if "shape" in families:
        found |= shape_features(inside[box], spacing_mm)
    return {name: float(value) for name, value in found.items()}


def filtered_features(
    voxels: np.ndarray, inside: np.ndarray, bin_width: float, sigmas_mm: Sequence[float], only: Collection[str] = ()
) -> dict[str, float]:
    """Of 1 mm voxels, named filter:family:feature. With only, the families that hold none of those are skipped."""
    wanted = {name.rpartition(":")[0] for name in only}

    def of_response(titled: tuple[str, np.ndarray]) -> dict[str, float]:
        title, response = titled
        families = [*["shape"] * (title == "original"), *FAMILIES]
        families = [one for one in families if not wanted or f"{title}:{one}" in wanted]
        own = features_of(response, inside, (1, 1, 1), bin_width, families)
        return {f"{title}:{name}": value for name, value in own.items()}

    responses = chain([("original", voxels)], wavelet_bands(voxels), _log_responses(voxels, sigmas_mm))
    with ThreadPoolExecutor(_THREADS) as pool:
        return {name: value for own in pool.map(of_response, responses) for name, value in own.items()}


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
