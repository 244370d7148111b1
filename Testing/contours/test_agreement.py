import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

from OncoDLLib.contours.gaps import fill_between_slices
from OncoDLLib.contours.lint import lint, margin_fault
from OncoDLLib.contours.margins import with_margin
from OncoDLLib.contours.metrics import added_path_length_mm, agreement, dice, touches
from OncoDLLib.contours.runs import Runs, largest_islands, tidied
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from Testing.support.geometry import axial_grid, ball, grids, masks, tilted_uneven_grid

pairs = grids().flatmap(lambda grid: st.tuples(masks(grid), masks(grid)))
FINE = Grid.centred((70, 70, 70), (0, 0, 0), np.eye(3)[::-1] * 0.5)


def block(start, shape, grid=None):
    return Mask.of(grid or axial_grid(), np.ones(shape, bool), start)


@given(pairs)
def test_hausdorff_is_that_of_all_pairs_of_surface_voxels(pair):
    surfaces = [Mask.of(one.grid, one.voxels & ~ndimage.binary_erosion(one.voxels), one.start) for one in pair]
    apart_mm = cdist(*(one.points_mm() for one in surfaces))
    found, backwards = agreement(*pair), agreement(*pair[::-1])
    assert found.hausdorff_mm == pytest.approx(max(apart_mm.min(0).max(), apart_mm.min(1).max()))
    assert found.hausdorff_95_mm <= found.hausdorff_99_mm <= found.hausdorff_mm == backwards.hausdorff_mm
    to_each_mm = [np.linalg.norm(one.points_mm() - found.worst_point_mm, axis=1).min() for one in surfaces]
    assert sorted(to_each_mm) == pytest.approx([0, found.hausdorff_mm], abs=1e-6)
    assert found.precision == backwards.recall and found.jaccard == pytest.approx(found.dice / (2 - found.dice))


def test_concentric_balls_have_their_analytic_metrics():
    found = agreement(ball(FINE, (0, 0, 0), 10), ball(FINE, (0, 0, 0), 13), tolerance_mm=2)
    assert (found.recall, found.surface_dice) == (1, 0) and found.precision == pytest.approx((10 / 13) ** 3, rel=0.02)
    assert found.average_surface_distance_mm == pytest.approx(3, abs=0.3) and 3 <= found.hausdorff_mm < 3.5
    assert found.volume_difference_percent == pytest.approx(119.7, abs=3)


def test_added_path_is_only_the_new_outline():
    before = block((5, 10, 10), (2, 10, 10))
    assert added_path_length_mm(before, before) == 0
    assert added_path_length_mm(before, before | block((5, 20, 12), (1, 3, 4))) == 3 + 4 + 3
    assert added_path_length_mm(Mask.empty(before.grid), before) == 2 * 40


@given(masks(), st.booleans())
def test_islands_are_scipys(mask, in_plane):
    structure = np.ones((3, 3, 3), bool)
    structure[[0, 2]] = not in_plane
    labels, count = ndimage.label(mask.voxels, structure)
    runs = Runs.of(mask)
    ours = runs.islands(in_plane=in_plane)
    theirs = labels[runs.k - mask.start[0], runs.j - mask.start[1], runs.first - mask.start[2]]
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == count
    assert sum(one.volume_ml for one in largest_islands(mask, 1000)) == pytest.approx(mask.volume_ml)


@given(pairs)
def test_touching_is_overlap_after_one_step(pair):
    first, second = (largest_islands(one, 3)[-1] for one in pair)
    assert touches(first, second) == (ndimage.binary_dilation(first.full()) & second.full()).any()


@given(masks(), st.floats(0.3, 4))
def test_shrinking_is_growing_the_outside(mask, margin_mm):
    outside = Mask.of(mask.grid, ~mask.full())
    assume(not mask.grid.is_tilted)
    assert with_margin(mask, -margin_mm).same_voxels(mask - with_margin(outside, margin_mm))


@pytest.mark.parametrize("grid", [axial_grid(), tilted_uneven_grid()])
def test_filling_between_slices_follows_a_shape_that_moves(grid):
    points_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    leaning = Mask.of(grid, np.hypot(points_mm[..., 0] - 0.8 * points_mm[..., 2], points_mm[..., 1]) < 6)
    ends = leaning.voxels.copy()
    ends[1:-1] = False
    assert dice(fill_between_slices(Mask.of(grid, ends, leaning.start)), leaning) > 0.9


def test_the_lint_finds_each_slip_and_passes_clean_contours():
    grid = axial_grid()
    left, right = ball(grid, (15, 0, 0), 7), ball(grid, (-15, 0, 0), 7)
    assert lint({"A_L": left, "A_R": right, "Both": left | right}) == []
    slips = {
        "sides look swapped": {"A_L": right, "A_R": left},
        "skips slice 10.": {"A": left - block((9, 0, 0), (1, 48, 64))},
        "stray island on slice 10.": {"A": left | block((9, 2, 2), (1, 2, 2))},
        "one-voxel contour on slice 14.": {"A": left | block((13, 24, 46), (1, 1, 1))},
    }
    for text, contours in slips.items():
        assert any(text in fault.text for fault in lint(contours)), text
    (stray,) = lint(slips["stray island on slice 10."])
    assert stray.point_mm == pytest.approx(grid.to_patient((9, 2, 2.5)))
    assert tidied(left | block((9, 2, 2), (1, 2, 2)) | block((13, 24, 46), (1, 1, 1))).same_voxels(left)


@pytest.mark.parametrize(("margin_mm", "word"), [(3, "under"), (5, None), (7, "over")])
def test_a_wrong_avoidance_margin_is_found_however_it_was_rounded(margin_mm, word):
    core = ball(axial_grid(), (0, 0, 0), 7)
    by_centres = ndimage.distance_transform_edt(~core.full(), core.grid.spacing_mm) <= margin_mm
    for zone in (with_margin(core, margin_mm), Mask.of(core.grid, by_centres)):
        found = [fault.text.split()[2] for fault in margin_fault("Zone", zone, core, 5)]
        assert found == [word] * bool(word)
