import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.resample import resample, threshold_onto
from OncoDLLib.core.volume import Volume
from Testing.support.geometry import all_points_mm, axial_grid, grids, masks, seeds, tilted_uneven_grid


@given(grids(), seeds)
def test_index_and_position_are_inverses_also_outside_the_grid(grid, seed):
    indices = np.random.default_rng(seed).uniform(-3, 16, (50, 3))
    assert np.allclose(grid.to_index(grid.to_patient(indices)), indices)


@given(grids())
def test_each_slice_keeps_its_own_position(grid):
    assert np.allclose(all_points_mm(grid)[:, 0, 0], grid.origins_mm)


@pytest.mark.parametrize("levels", [[0], [0, 0, 1], [0, 2, 1], [0, np.nan, 2]])
def test_impossible_stacks_are_refused(levels):
    with pytest.raises(OncoDLError):
        Grid(np.outer(levels, (0, 0, 1.0)), np.eye(3)[1::-1], 4, 4)


@given(grids())
def test_standard_order_moves_no_voxel(grid):
    points = all_points_mm(grid)
    ordered = Volume(np.arange(points.size // 3).reshape(grid.shape), grid).in_standard_order()
    assert np.allclose(all_points_mm(ordered.grid), points.reshape(-1, 3)[ordered.voxels])


@given(st.data())
def test_cropped_masks_combine_like_whole_arrays(data):
    first = data.draw(masks())
    second = data.draw(masks(first.grid))
    assert np.array_equal((first | second).full(), first.full() | second.full())
    assert np.array_equal((first & second).full(), first.full() & second.full())
    assert np.array_equal((first - second).full(), first.full() & ~second.full())
    assert (first - first).same_voxels(Mask.empty(first.grid))


def test_a_mask_drops_what_lies_off_the_grid():
    mask = Mask.of(axial_grid(), np.ones((4, 4, 4)), (-2, 46, 62))
    assert mask.box == (slice(0, 2), slice(46, 48), slice(62, 64))
    assert mask.volume_ml == pytest.approx(8 * 2 / 1000)


@given(grids(), st.sampled_from([0.5, 1.0, 2.0]))
def test_resampling_reproduces_a_linear_ramp(grid, voxel_mm):
    ramp = np.array([1.0, -2.0, 3.0])
    volume = Volume((all_points_mm(grid) - grid.origins_mm[0]) @ ramp, grid)
    target = Grid.centred((3, 3, 3), grid.to_patient((np.array(grid.shape) - 1) / 2), np.eye(3) * voxel_mm)
    points = all_points_mm(target)
    border = np.maximum(np.rint(voxel_mm / grid.spacing_mm), 1) * 1.5 - 1.5
    inside = ((grid.to_index(points) >= border) & (grid.to_index(points) <= np.array(grid.shape) - 1 - border)).all(-1)
    expected = (points - grid.origins_mm[0]) @ ramp
    assert np.allclose(resample(volume, target, np.nan)[inside], expected[inside], atol=0.02)


def test_resampling_averages_finer_voxels_and_fills_outside():
    grid = Grid.regular((30, 30, 30), (0, 0, 0), np.eye(3)[::-1] * 0.5)
    stripes = Volume(np.indices(grid.shape)[2] % 2 * 100.0, grid)
    assert np.allclose(resample(stripes, Grid.centred((2, 2, 2), (7, 7, 7), np.eye(3) * 3), -1), 50)
    assert np.all(resample(stripes, Grid.centred((2, 2, 2), (99, 7, 7), np.eye(3) * 3), -1) == -1)


def test_probabilities_place_an_edge_between_their_own_voxels():
    coarse, fine = Grid.centred((9, 9, 9), (0, 0, 0), np.eye(3) * 4), tilted_uneven_grid()
    points = all_points_mm(coarse)
    probability = np.clip(0.5 + (1.2 - points[..., 0]) / 12, 0, 1) * (np.abs(points) < 14).all(-1)
    assert threshold_onto(Volume(probability, coarse), fine).points_mm()[:, 0].max() == pytest.approx(0.5)


@given(masks())
def test_the_regular_view_loses_nothing_and_stays_in_place(mask):
    view = RegularView(mask.grid)
    shown = view.mask(mask)
    assert view.grid.is_even and not view.grid.is_tilted
    assert view.native_mask(shown).same_voxels(mask)
    assert np.array_equal(view.image(Volume(mask.full(), mask.grid)).voxels & shown.full(), shown.full())
    for point in shown.points_mm()[::7]:
        index = view.native_index(point)
        assert mask.full()[index]
        assert np.abs(mask.grid.in_plane_index(point, index[0]) - index[1:]).max() <= 0.5 + 1e-6
        assert np.abs(mask.grid.levels_mm - point @ mask.grid.normal).min() == pytest.approx(
            abs(mask.grid.levels_mm[index[0]] - point @ mask.grid.normal)
        )


@given(masks(), seeds)
def test_an_edit_in_the_view_changes_one_native_voxel(mask, seed):
    view = RegularView(mask.grid)
    shown = view.mask(mask).full()
    candidates = view.mask(Mask.of(mask.grid, np.ones(mask.grid.shape)))
    point = np.random.default_rng(seed).choice(candidates.points_mm())
    shown[tuple(np.rint(view.grid.to_index(point)).astype(int))] ^= True
    changed = view.apply_edit(mask, Mask.of(view.grid, shown)).full() != mask.full()
    assert np.argwhere(changed).tolist() == [list(view.native_index(point))]
