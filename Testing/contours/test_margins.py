import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from OncoDLLib.contours.margins import expand
from OncoDLLib.contours.metrics import dice
from OncoDLLib.contours.sides import strays_across, swapped_sides
from OncoDLLib.core.grid import Grid
from Testing.support.geometry import all_points_mm, axial_grid, ball, masks


@given(masks(), st.floats(0.5, 6))
def test_a_margin_holds_the_voxels_within_that_distance_of_the_surface(mask, margin_mm):
    grid, centres = mask.grid, mask.points_mm()
    k = np.argwhere(mask.voxels)[:, 0] + mask.start[0]
    half_gaps = np.diff(grid.levels_mm)[np.r_[0, : grid.shape[0] - 1, -1]] / 2
    sideways = [centres + sign * step / 2 for step in grid.steps_mm for sign in (-1, 1)]
    across = [centres - half_gaps[k, None] * grid.normal, centres + half_gaps[k + 1, None] * grid.normal]
    distances_mm = KDTree(np.concatenate([centres, *sideways, *across])).query(all_points_mm(grid))[0]
    expanded = expand(mask, margin_mm).full()
    assert expanded[distances_mm <= margin_mm].all()
    # On a tilted grid, a voxel can lie beside the middle of a face's span, which the sample points overestimate.
    assert not expanded[distances_mm > np.hypot(margin_mm, grid.pixel_mm.max() / 2 * grid.is_tilted) + 1e-3].any()


@pytest.mark.parametrize("slice_mm", [1.0, 2.0, 3.0])
def test_a_ball_grows_by_the_margin_whatever_the_slice_thickness(slice_mm):
    grid = Grid.centred((round(48 / slice_mm), 48, 48), (0, 0, 0), np.diag([1, 1, slice_mm])[::-1])
    grown, truth = expand(ball(grid, (0.2, 0.3, 0.6), 10), 5), ball(grid, (0.2, 0.3, 0.6), 15)
    assert dice(grown, truth) > 0.96
    assert grown.volume_ml == pytest.approx(truth.volume_ml, rel=0.08)


def test_swapped_and_straying_sides_are_found():
    left, right = ball(axial_grid(), (15, 0, 0), 6), ball(axial_grid(), (-15, 0, 0), 6)
    assert not [*swapped_sides({"Eye_L": left, "Eye_R": right}), *strays_across({"Eye_L": left, "Eye_R": right})]
    assert "swapped" in next(swapped_sides({"eye_l": right, "EYE_R": left}))
    stray = left | ball(axial_grid(), (-15, 8, 0), 2)
    assert list(strays_across({"Eye_L": stray, "Eye_R": right})) == ["Part of Eye_L lies on the side of Eye_R."]
