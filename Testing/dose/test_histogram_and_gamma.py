from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given, settings
from scipy import ndimage

from OncoDLLib.contours.tracing import trace
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.volume import Volume
from OncoDLLib.dose.field import DoseField
from OncoDLLib.dose.gamma import Criteria, compare_doses
from OncoDLLib.dose.histogram import histogram
from OncoDLLib.workflow.qa.contour_sets import ContourSet
from OncoDLLib.workflow.qa.plan_check import PlanCheck, open_dose
from Testing.support.data import dicom_case, nelms_cases
from Testing.support.geometry import all_points_mm, axial_grid, ball, grids, masks, seeds


def test_the_nelms_shapes_meet_their_analytic_answers():
    cases, dose_of = list(nelms_cases()), cache(open_dose)
    assert len(cases) == 60
    for structures, dose, answers in cases:
        (found,) = PlanCheck.of(ContourSet.of_rtstruct(structures, None), dose_of(dose)).summary().values()
        for key, tolerance in {"mean_gy": 0.02, "volume_ml": 0.03, "d5_gy": 0.03, "d95_gy": 0.05}.items():
            assert found[key] == pytest.approx(answers[key], rel=tolerance), (structures.name, dose.name, key)


def test_a_real_plan_agrees_with_its_planning_system():
    folder = dicom_case("rt-breast-dvh")
    check = PlanCheck.of(ContourSet.open(folder / "rtss.dcm"), open_dose(folder / "rtdose.dcm"))
    for name, answers in {"Breast": (396.23, 5.61), "Heart": (437.46, 0.65), "Lt Lung": (2008.95, 0.91)}.items():
        assert (check.histograms[name].volume_ml, check.histograms[name].mean_gy) == pytest.approx(answers, rel=0.015)
    assert check.histograms["BODY"].max_gy == check.dose.volume.voxels.max() and "No volume: Areola." in check.notes


@settings(max_examples=25)
@given(masks(), seeds)
def test_in_a_linear_dose_the_mean_is_the_dose_at_the_centroid(mask, seed):
    slope = np.random.default_rng(seed).normal(0, 0.1, 3)
    grid = Grid.centred((12, 12, 12), mask.centroid_mm, np.eye(3)[::-1] * 25)
    dose = Volume(60 + (all_points_mm(grid) - mask.centroid_mm) @ slope, grid)
    found = histogram(trace(mask), mask.grid, DoseField(dose))
    spread_gy = found.max_gy - found.min_gy
    assert found.volume_ml == pytest.approx(mask.volume_ml, rel=0.06 if mask.voxels.sum() < 200 else 0.01)
    assert found.mean_gy == pytest.approx(
        60, abs=0.03 * spread_gy + 2 * np.linalg.norm(slope) * (not mask.grid.is_even)
    )
    assert found.share_with(found.dose_to_share(0.3)) == pytest.approx(0.3, abs=0.005)


def test_metrics_are_spelt_as_clinics_do_and_what_is_off_the_grid_is_no_dose():
    grid = Grid.regular((40, 40, 20), (0.5, -19.5, -19.5), np.eye(3)[::-1])
    sphere = ball(axial_grid(), (0, 0, 0), 10)
    found = histogram(trace(sphere), sphere.grid, DoseField(Volume(np.full(grid.shape, 20.0), grid)))
    assert found.outside_ml == pytest.approx(sphere.volume_ml / 2, rel=0.02)
    assert found.metric("V10Gy") == found.metric("v 10") == (pytest.approx(50, abs=1), "%")
    assert found.metric("V10Gy[cc]") == (pytest.approx(found.outside_ml, rel=0.03), "mL")
    assert found.metric("D0,03 cc")[0] == pytest.approx(20, abs=0.01) and found.metric("d100%") == (0, "Gy")
    for wrong in ("D150%", "V95%", "mean", "D20Gy"):
        with pytest.raises(OncoDLError, match="not a dose metric"):
            found.metric(wrong)


@given(grids(), seeds)
def test_the_gradient_is_that_of_the_interpolated_dose(grid, seed):
    assume(not grid.is_tilted)
    random = np.random.default_rng(seed)
    field = DoseField(Volume(random.random(grid.shape), grid))
    indices = random.integers(0, np.array(grid.shape) - 1, (9, 3)) + random.uniform(0.2, 0.8, (9, 3))
    local_mm = field.local(grid.to_patient(indices))
    assert pytest.approx(indices, abs=0.03) == field.indices(local_mm).T
    values, gradient = field.with_gradient(field.indices(local_mm))
    assert values == pytest.approx(field.at(field.indices(local_mm)), abs=1e-5)
    for axis, step in enumerate(0.05 * np.eye(3, dtype=np.float32)):
        assert (field.at(field.indices(local_mm + step[:, None])) - values) / 0.05 == pytest.approx(
            gradient[axis], abs=0.02
        )


@settings(max_examples=6)
@given(seeds)
def test_gamma_is_that_of_a_search_of_every_nearby_point(seed):
    random, grid = np.random.default_rng(seed), Grid.centred((14, 14, 14), (0, 0, 0), np.eye(3)[::-1] * 2.5)
    first, noise = (ndimage.gaussian_filter(random.normal(size=grid.shape), 1.5) for _ in range(2))
    reference = Volume(50 + 60 * first, grid)
    other = Volume(reference.voxels + 45 * noise, replace(grid, origins_mm=grid.origins_mm + random.normal(0, 1, 3)))
    region = ball(grid, (0, 0, 0), 5.5)
    found = compare_doses(reference, other, Criteria(2, 2), region).gamma.voxels[region.full()]
    lattice, expected = np.indices((27, 27, 27)).reshape(3, -1).T - 13, []
    for point_mm, gy in zip(region.points_mm(), reference.voxels[region.full()], strict=True):
        best_mm = np.zeros(3)
        for step_mm in (0.3, 0.06):
            offsets_mm = best_mm + lattice * step_mm
            nearby_gy = ndimage.map_coordinates(other.voxels, other.grid.to_index(point_mm + offsets_mm).T, order=1)
            squares = (offsets_mm**2).sum(1) / 4 + ((nearby_gy - gy) / (0.02 * reference.voxels.max())) ** 2
            best_mm = offsets_mm[squares.argmin()]
        expected.append(min(np.sqrt(squares.min()), 2))
    assert found == pytest.approx(expected, abs=0.08) and abs(np.mean(found - expected)) < 0.02


def test_gamma_of_a_scaled_uniform_dose_and_its_limits():
    grid = axial_grid()
    ramp = Volume(np.where(all_points_mm(grid)[..., 0] > 0, 10.0, 5.0), grid)
    hotter, low_half = replace(ramp, voxels=ramp.voxels * 1.04), ball(grid, (-18, 0, 0), 8)
    assert compare_doses(ramp, hotter, region=low_half).mean_gamma == pytest.approx(2 / 3, abs=1e-3)
    assert compare_doses(ramp, hotter, Criteria(is_local=True), low_half).mean_gamma == pytest.approx(4 / 3, abs=1e-3)
    below = compare_doses(ramp, hotter, Criteria(below_gy=7))
    assert (below.pass_percent, below.points) == (100, ramp.voxels.size // 2)
    assert compare_doses(ramp, hotter).spearman == pytest.approx(1)
    with pytest.raises(OncoDLError, match="do not overlap"):
        compare_doses(ramp, Volume(ramp.voxels, replace(grid, origins_mm=grid.origins_mm + 500)))
