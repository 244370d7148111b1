from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from OncoDLLib.contours.gaps import GapFilledView, missing_after
from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from Testing.support.geometry import all_points_mm, axial_grid, ball, masks


def without(grid, slices):
    return replace(grid, origins_mm=np.delete(grid.origins_mm, list(slices), axis=0))


@given(st.sets(st.integers(1, 18), max_size=3))
def test_missing_slices_are_counted_and_put_back(lost):
    gapped = without(axial_grid(), lost)
    view = GapFilledView(gapped)
    assert missing_after(gapped).sum() == len(lost) and view.grid.matches(axial_grid())
    ramp = view.image(Volume(all_points_mm(gapped)[..., 2], gapped))
    assert np.allclose(ramp.voxels, all_points_mm(axial_grid())[..., 2])


@pytest.mark.parametrize("gaps_mm", [[2.5] * 6 + [5] * 6, [5] * 5 + [7] * 2 + [5] * 5])
def test_a_change_of_protocol_is_no_gap(gaps_mm):
    assert not missing_after(Grid(np.outer(np.cumsum(gaps_mm), (0, 0, 1)), np.eye(3)[1::-1], 2, 2)).any()


def test_contours_are_interpolated_by_shape():
    gapped = without(axial_grid(), [13, 14])
    shown = GapFilledView(gapped).mask(ball(gapped, (0, 0, 0), 14))
    assert dice(shown, ball(shown.grid, (0, 0, 0), 14)) > 0.99


@given(masks(without(axial_grid(), [5, 6, 12])))
def test_an_edit_on_an_interpolated_slice_changes_nothing(mask):
    view = GapFilledView(mask.grid)
    shown = view.mask(mask).full()
    shown[[5, 12]] ^= True
    assert view.apply_edit(mask, Mask.of(view.grid, shown)).same_voxels(mask)
    shown[7, 3, 3] ^= True
    assert np.argwhere(view.apply_edit(mask, Mask.of(view.grid, shown)).full() != mask.full()).tolist() == [[5, 3, 3]]
