"""Contouring the lesion under a click."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.inference import Segmenter
from OncoDLLib.tasks.gtv.preprocessing import FIRST_VOXEL_MM, PATCH, bumps, network_channels, voxel_mm_for
from OncoDLLib.tasks.gtv.request import LesionRequest
from OncoDLLib.tasks.result import Finding

_AXES = np.eye(3)[::-1]
_MOST_ZOOMS = 2
_LEAST_SUV, _LEAST_CONTRAST = 1.5, 1.3
_PEAK_REACH_MM = 12
_CORRECTION_SIGMAS_MM = (5, 3)  # of a click that adds, which must outlast tidying, and of one that removes
_USUAL_MOST_ML = 400


def contour_lesion(pet: Volume, target: Grid, request: LesionRequest, network: Segmenter | None) -> Finding:
    """On the target grid. The network is needed unless the request is for a threshold."""
    pet = request.surroundings(pet).in_standard_order()
    probability = _by_network(pet, request, network) if network else _by_threshold(pet, request)
    lesion = _islands_at(probability, request)
    found = (
        Finding.of(lesion, probability.voxels, target)
        if network
        else Finding.certain(Finding.of(lesion, probability.voxels, target).mask)
    )
    if found.mask.is_empty:
        raise OncoDLError("No lesion was found there, or it lies outside the planning image. Click inside the uptake.")
    flags = ["It runs off the edge of the image, so it is incomplete."] * found.mask.touches_the_edge
    if found.mask.volume_ml > _USUAL_MOST_ML:
        flags.append(f"It is {found.mask.volume_ml:.0f} mL: check that it has not run into normal uptake.")
    return found.flagged(flags)


def _by_network(pet: Volume, request: LesionRequest, network: Segmenter) -> Volume:
    """A wide look from the click, and then a closer one that fits the lesion."""
    look = _look(pet, request, network, np.array(request.inside_mm[0]), FIRST_VOXEL_MM)
    for _ in range(_MOST_ZOOMS):
        points_mm = np.vstack([look.lesion.points_mm(), request.inside_mm])
        extent_mm = (np.ptp(points_mm, axis=0).max() + look.lesion.grid.pixel_mm[0]) * (
            1 + 0.3 * look.lesion.touches_the_edge
        )
        closer = _look(pet, request, network, (points_mm.min(0) + points_mm.max(0)) / 2, voxel_mm_for(extent_mm))
        look = look if closer.lesion.is_empty else closer
        if not look.lesion.touches_the_edge:
            break
    suv, probability, lesion, inside, outside = look
    grid = lesion.grid
    if lesion.is_empty:
        return Volume(probability, grid)
    own = lesion.full()
    around = ndimage.binary_dilation(own, iterations=5) & ~ndimage.binary_dilation(own, iterations=2)
    if suv[own].max() < max(_LEAST_SUV, _LEAST_CONTRAST * np.median(suv[around]) if around.any() else 0):
        raise OncoDLError(
            f"The uptake there, SUV {suv[own].max():.1f}, does not stand out. Click on the tumour, or draw it by hand."
        )
    if not request.looseness:
        return Volume(probability, grid)
    loosened = _loosened(probability * ndimage.binary_dilation(own, iterations=2), suv, own, request.looseness)
    return Volume(_obeying(loosened, inside, outside, grid), grid)


class _Look(NamedTuple):
    suv: np.ndarray
    probability: np.ndarray
    lesion: Mask
    inside: np.ndarray  # the clicks, as indices
    outside: np.ndarray


def _look(pet: Volume, request: LesionRequest, network: Segmenter, centre_mm: np.ndarray, voxel_mm: float) -> _Look:
    suv = resample(pet, grid := Grid.centred(PATCH, centre_mm, _AXES * voxel_mm), outside=0)
    inside, outside = (grid.to_index(np.reshape(points, (-1, 3))) for points in (request.inside_mm, request.outside_mm))
    channels = network_channels(torch.from_numpy(suv), inside, outside, voxel_mm)
    probability = _obeying(network.predict(channels, mirror=True).probability("lesion"), inside, outside, grid)
    return _Look(suv, probability, _islands_at(Volume(probability, grid), request), inside, outside)


def _obeying(probability: np.ndarray, inside: np.ndarray, outside: np.ndarray, grid: Grid) -> np.ndarray:
    """Whatever the network thinks, a click is on its own side of the contour."""
    adding, removing = (max(sigma_mm / grid.pixel_mm[0], 1) for sigma_mm in _CORRECTION_SIGMAS_MM)
    added = torch.maximum(bumps(inside[:1], 1), bumps(inside[1:], adding)).numpy()
    return np.minimum(np.maximum(probability, added), 1 - bumps(outside, removing).numpy())


def _loosened(probability: np.ndarray, suv: np.ndarray, lesion: np.ndarray, looseness: float) -> np.ndarray:
    """The edge moves most readily out into uptake, and in from where there is little."""
    edge_suv = max(float(np.median(suv[lesion & ~ndimage.binary_erosion(lesion)])), 0.1)
    nearness = ndimage.gaussian_filter(probability, 2) * np.sqrt(suv.clip(0) / edge_suv)
    if looseness > 0:
        return np.maximum(probability, (nearness * 0.5 / (0.55 - 0.5 * looseness)).clip(0, 1))
    return np.minimum(probability, nearness * 0.5 / (0.4 - 0.6 * looseness))


def _by_threshold(pet: Volume, request: LesionRequest) -> Volume:
    """As a probability that is a half at the threshold, so that it is interpolated as the PET would be."""
    method, factor = request.method, 2 ** (-request.looseness / 2)
    allowed = _nearer_inside(pet.grid, request) if request.outside_mm else True

    def over(suv: float) -> Volume:
        return Volume((pet.voxels * np.float32(0.5 / suv) * allowed).clip(0, 2), pet.grid)

    if method.suv:
        return over(method.suv * factor)
    share = min((method.percent_of_maximum or 0) / 100 * factor, 0.95)
    highest = max(float(pet.voxels[pet.grid.box_around(np.array(request.inside_mm[:1]))].max()), 0.01)
    # The click may be beside the peak, so climb until the region holds nothing hotter nearby.
    for _ in range(10):
        region = _islands_at(over(share * highest), request)
        if region.is_empty or (hottest := float(pet.voxels[region.box][region.voxels].max())) <= highest:
            break
        highest = hottest
    return over(share * highest)


def _nearer_inside(grid: Grid, request: LesionRequest) -> np.ndarray:
    points_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)).astype(np.float32)
    inside, outside = (
        np.min([((points_mm - np.array(point, np.float32)) ** 2).sum(-1) for point in points], axis=0)
        for points in (request.inside_mm, request.outside_mm)
    )
    return inside < outside


def _islands_at(probability: Volume, request: LesionRequest) -> Mask:
    """The island nearest each click, if it is within reach."""
    over = Mask.of(probability.grid, probability.voxels > 0.5)
    if over.is_empty:
        return over
    islands = ndimage.label(over.voxels, np.ones((3, 3, 3)))[0]
    points_mm, numbers = over.points_mm(), islands[over.voxels]
    apart_mm = (np.linalg.norm(points_mm - point, axis=1) for point in request.inside_mm)
    wanted = [numbers[one.argmin()] for one in apart_mm if one.min() <= _PEAK_REACH_MM]
    return Mask.of(over.grid, np.isin(islands, wanted), over.start)
