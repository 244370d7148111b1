import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from OncoDLLib.contours.filling import fill
from OncoDLLib.contours.tracing import trace
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.polygons import Polygons
from Testing.support.geometry import all_points_mm, axial_grid, masks, seeds


def _enclosed_ml(polygons, grid):
    """By the shoelace formula: holes wind the other way, so subtract themselves."""
    k = np.repeat(polygons.nearest_slices(grid)[0], polygons.sizes)
    j, i = grid.in_plane_index(polygons.points_mm, k).T
    twice_area = i * j[polygons.following] - j * i[polygons.following]
    return (twice_area * grid.slabs_mm[k]).sum() / 2 * grid.pixel_area_mm2 / 1000


@given(masks(), st.booleans(), st.sampled_from([None, 12]))
def test_outlines_enclose_exactly_the_voxels(mask, keyholes, most_points):
    polygons = trace(mask, keyholes=keyholes, most_points=most_points)
    assert fill(polygons, mask.grid).same_voxels(mask)
    assert _enclosed_ml(polygons, mask.grid) == pytest.approx(mask.volume_ml, rel=0.01)
    assert polygons.nearest_slices(mask.grid)[1].max() < 1e-6
    assert polygons.sizes.min() >= 4 and polygons.sizes.max() <= (most_points or np.inf)


@given(masks())
def test_nested_rings_never_touch(mask):
    points = trace(mask).points_mm
    assert len(np.unique(points.round(5), axis=0)) == len(points)


@given(masks())
def test_keyholes_leave_one_ring_for_each_island(mask):
    assert len(trace(mask, keyholes=True)) == sum(ndimage.label(plane)[1] for plane in mask.voxels)


def test_one_voxel_is_a_square_on_its_edges():
    grid = axial_grid()
    corners = trace(Mask.of(grid, np.ones((1, 1, 1)), (3, 4, 5))).points_mm - grid.to_patient((3, 4, 5))
    assert sorted(corners.tolist()) == [[-0.5, -0.5, 0], [-0.5, 0.5, 0], [0.5, -0.5, 0], [0.5, 0.5, 0]]


def test_an_empty_mask_has_no_rings():
    assert fill(trace(Mask.empty(axial_grid())), axial_grid()).is_empty


@given(seeds)
def test_filling_a_triangle_takes_the_voxels_whose_centres_are_inside(seed):
    grid = axial_grid()
    corners = np.c_[np.random.default_rng(seed).uniform(-50, 50, (3, 2)), np.ones(3)]  # some are off the image
    points = all_points_mm(grid)
    sides = np.array([np.cross(corners[n - 1] - corners[n], points - corners[n])[..., 2] > 0 for n in range(3)])
    inside = (sides.all(0) | ~sides.any(0)) & (points[..., 2] == 1)
    assert np.array_equal(fill(Polygons(corners, np.array([3])), grid).full(), inside)
