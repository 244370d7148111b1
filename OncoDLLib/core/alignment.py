"""Rigid registration of two images of any modalities, by mutual information."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.resample import resample
from OncoDLLib.core.rigid import IDENTITY, Rigid
from OncoDLLib.core.volume import Volume

_CT_RANGE_HU = (-400, 600)
_SURROUND_MM = 15
_SLIDE_MM, _TURN_DEGREES = 30, 12
_STARTS_REFINED = 4
_LEAST_OVERLAP = 0.4
# Voxels along the smaller body's mean side, and how many of them are sampled.
_LEVELS = ((30, 6_000), (60, 25_000), (130, 70_000))


def align(moving: Volume, fixed: Volume, progress: Progress = no_progress) -> Rigid:
    """A proposal: registration can fail without sign, so someone must look at it before it is used."""
    bodies = _Body(moving), _Body(fixed)
    # Samples come from the smaller body, so that most of them land inside the other image.
    small, large = sorted(bodies, key=lambda body: body.volume_mm3)
    side_mm = np.prod(np.ptp(small.points_mm, axis=0) + 2 * _SURROUND_MM) ** (1 / 3)
    starts = [start for start in _starts(small, large) if _overlap(small, large, start) >= _LEAST_OVERLAP]
    for level, (voxels_across, samples) in enumerate(_LEVELS):
        progress(level / len(_LEVELS), "Registering")
        reach_mm = starts[0].points(small.points_mm) if level and starts else large.points_mm
        search = _Search(small, large, reach_mm, side_mm / voxels_across, samples)
        if level == 0:
            starts = sorted(starts, key=search.cost)[:_STARTS_REFINED]
        found = [rigid for rigid in map(search.refined, starts) if _overlap(small, large, rigid) >= _LEAST_OVERLAP]
        if not found:
            raise OncoDLError("The images could not be registered. Check that they show the same part of the patient.")
        starts = [best := min(found, key=search.cost)]
        if level == 0:  # a round body has shallow minima in rotation, which a coarse image cannot rank
            starts += sorted((search.refined(turned) for turned in _turned(best, small)), key=search.cost)[:2]
    return starts[0] if small is bodies[0] else starts[0].inverse()


class _Body:
    """An image's tissue, as scattered points."""

    def __init__(self, volume: Volume) -> None:
        self.volume = volume
        values, strides = volume.thinned(5.0)
        is_ct = volume.modality == "CT"
        self.low, self.high = map(float, _CT_RANGE_HU if is_ct else np.percentile(values, [0, 99.8]))
        self.threshold = _CT_RANGE_HU[0] + 100 if is_ct else np.clip(values, self.low, self.high).mean() / 2
        tissue = ndimage.binary_opening(np.pad(values > self.threshold, 1, "edge"))[1:-1, 1:-1, 1:-1]  # drops the couch
        if tissue.sum() < 50 or self.high <= self.low:
            raise OncoDLError("One of the images is blank, so they cannot be registered.")
        self.points_mm = volume.grid.to_patient(np.argwhere(tissue) * strides)
        self.volume_mm3 = tissue.sum() * np.prod(strides * volume.grid.spacing_mm)

    def image(self, around_mm: np.ndarray, voxel_mm: float, surround_mm: float) -> tuple[sitk.Image, np.ndarray]:
        """The image around some points on a cubic grid, and which of its voxels were scanned."""
        corners = self.volume.grid.corners_mm()
        low_mm = np.maximum(around_mm.min(0) - surround_mm, corners.min(0))
        high_mm = np.minimum(around_mm.max(0) + surround_mm, corners.max(0))
        shape = tuple(np.maximum((high_mm - low_mm) // voxel_mm + 1, 4).astype(int).tolist()[::-1])
        voxels = resample(self.volume, Grid.regular(shape, low_mm, np.eye(3)[::-1] * voxel_mm), outside=np.nan)
        values = np.clip(np.nan_to_num(voxels, nan=self.low), self.low, self.high)
        image = sitk.GetImageFromArray(ndimage.gaussian_filter(values, 0.7))
        image.SetOrigin(low_mm.tolist())
        image.SetSpacing([voxel_mm] * 3)
        return image, ~np.isnan(voxels)


class _Search:
    """At one resolution, over transforms from the small body to the large."""

    def __init__(self, small: _Body, large: _Body, reach_mm: np.ndarray, voxel_mm: float, samples: int) -> None:
        self._centre_mm = small.points_mm.mean(0)
        self._small, small_scanned = small.image(small.points_mm, voxel_mm, _SURROUND_MM)
        self._large, large_scanned = large.image(reach_mm, voxel_mm, 2 * _SURROUND_MM)
        near_tissue = ndimage.maximum_filter(sitk.GetArrayViewFromImage(self._small) > small.threshold, 5)
        self._method = method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricFixedMask(_like(self._small, near_tissue & ndimage.minimum_filter(small_scanned, 3)))
        method.SetMetricMovingMask(_like(self._large, ndimage.minimum_filter(large_scanned, 3)))
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(1.0, samples / max(near_tissue.sum(), 1)), seed=1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            voxel_mm, voxel_mm / 60, 100, 0.75, gradientMagnitudeTolerance=1e-9
        )
        # A step then turns the body about as far as it shifts it.
        method.SetOptimizerScales([float(small.points_mm.var(0).sum())] * 3 + [1.0] * 3)

    def cost(self, rigid: Rigid) -> float:
        self._method.SetInitialTransform(self._transform(rigid))
        with suppress(RuntimeError):  # too few samples overlap
            return float(self._method.MetricEvaluate(self._small, self._large))
        return np.inf

    def refined(self, rigid: Rigid) -> Rigid:
        self._method.SetInitialTransform(transform := self._transform(rigid), inPlace=True)
        try:
            self._method.Execute(self._small, self._large)
        except RuntimeError:  # it drifted out of the other image
            return rigid
        return Rigid.of(np.reshape(transform.GetMatrix(), (3, 3)), np.array(transform.TransformPoint((0, 0, 0))))

    def _transform(self, rigid: Rigid) -> sitk.Euler3DTransform:
        transform = sitk.Euler3DTransform()
        transform.SetCenter(self._centre_mm.tolist())
        transform.SetMatrix(rigid.rotation.ravel().tolist(), 1e-6)
        transform.SetTranslation((rigid.points(self._centre_mm) - self._centre_mm).tolist())
        return transform


def _like(image: sitk.Image, voxels: np.ndarray) -> sitk.Image:
    mask = sitk.GetImageFromArray(voxels.astype(np.uint8))
    mask.CopyInformation(image)
    return mask


def _starts(small: _Body, large: _Body) -> Iterator[Rigid]:
    """As the images lie, and the small body centred at each level of the large one."""
    yield IDENTITY
    centre_mm, levels_mm = small.points_mm.mean(0), large.points_mm[:, 2]
    half_length_mm = np.ptp(small.points_mm[:, 2]) / 2
    yield Rigid.of(np.eye(3), large.points_mm.mean(0) - centre_mm)
    for level_mm in np.arange(levels_mm.max() - _SLIDE_MM, levels_mm.min(), -_SLIDE_MM):
        if len(nearby := large.points_mm[np.abs(levels_mm - level_mm) < half_length_mm]):
            yield Rigid.of(np.eye(3), np.array([*np.median(nearby[:, :2], axis=0), level_mm]) - centre_mm)


def _turned(rigid: Rigid, body: _Body) -> Iterator[Rigid]:
    centre_mm = body.points_mm.mean(0)
    for rotation in Rotation.from_rotvec(np.vstack([np.eye(3), -np.eye(3)]) * _TURN_DEGREES, degrees=True).as_matrix():
        yield Rigid.of(rotation, centre_mm - rotation @ centre_mm).then(rigid)


def _overlap(small: _Body, large: _Body, rigid: Rigid) -> float:
    grid = large.volume.grid
    indices = grid.to_index(rigid.points(small.points_mm[::7]))
    return float(((indices > -0.5) & (indices < np.array(grid.shape) - 0.5)).all(1).mean())
