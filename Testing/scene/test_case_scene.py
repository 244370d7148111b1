import gc
import importlib.util

import numpy as np
import pytest
from hypothesis import given, settings

from OncoDLLib.core.mask import Mask
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.workflow.export import ExportOptions, export_structures
from OncoDLLib.workflow.review import Review
from Testing.support.data import require
from Testing.support.geometry import ball, masks, phantom, tilted_uneven_grid, two_balls


@pytest.fixture
def mrml(tmp_path):
    require(importlib.util.find_spec("slicer"), "slicer-core")
    from Testing.support.mrml import SlicerScene

    return SlicerScene(tmp_path / "cache")


@pytest.fixture
def tilted(tmp_path, mrml):
    from OncoDLLib.scene.case_scene import CaseScene

    with Review(phantom(tmp_path / "CT", tilted_uneven_grid())) as review:
        review.propose(two_balls(review.image.volume.grid))
        shown = CaseScene(mrml.scene, review, lambda: None)
        shown.refresh()
        yield review, shown


@settings(max_examples=20)
@given(masks())
def test_slicer_places_images_and_segments_where_we_do(mrml, mask):
    from vtkmodules.vtkCommonMath import vtkMatrix4x4

    from OncoDLLib.scene.arrays import add_volume_node, image_data, read_segment, write_segment

    shown = RegularView(mask.grid).mask(mask)
    volume = add_volume_node(mrml.scene, shown.grid, image_data(shown.full().astype(np.int16)), "image")
    node = mrml.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for name in ("first", "overlapping"):
        node.GetSegmentation().AddEmptySegment(name)
        write_segment(node, name, shown)
    assert all(read_segment(node, name, shown.grid).same_voxels(shown) for name in ("first", "overlapping"))

    x, y, z = shown.inner_point_mm
    volume.GetRASToIJKMatrix(to_index := vtkMatrix4x4())
    ijk = np.rint(to_index.MultiplyDoublePoint((-x, -y, z, 1))[:3]).astype(int).tolist()
    segment = node.GetSegmentation().GetSegment("first")
    labelmap = segment.GetRepresentation("Binary labelmap")
    labelmap.GetWorldToImageMatrix(to_index)
    assert np.allclose(to_index.MultiplyDoublePoint((-x, -y, z, 1))[:3], ijk, atol=1e-4)
    assert volume.GetImageData().GetScalarComponentAsDouble(*ijk, 0) == 1
    assert labelmap.GetScalarComponentAsDouble(*ijk, 0) == segment.GetLabelValue()


def test_an_edit_on_a_tilted_series_changes_only_the_slice_that_it_touched(tilted):
    from OncoDLLib.scene.arrays import read_segment, write_segment

    review, shown = tilted
    assert shown.take_edits() == {}
    before, grid = review.masks["Hippocampus_L"], shown.view.grid
    point_mm = before.grid.to_patient((7, 10, 50))
    stroke = Mask.of(grid, np.ones((1, 3, 3)), np.rint(grid.to_index(point_mm)).astype(int))
    write_segment(shown.drawn_node, "Hippocampus_L", shown.view.mask(before) | stroke)
    (name, edited), *others = shown.take_edits().items()
    assert (name, others) == ("Hippocampus_L", [])
    assert (edited - before).same_voxels(Mask.of(before.grid, np.ones((1, 3, 3)), (7, 10, 50))) and (
        before - edited
    ).is_empty
    review.edit(name, edited)
    shown.refresh()
    assert read_segment(shown.drawn_node, name, grid).same_voxels(shown.view.mask(edited))


def test_deleted_segments_and_changes_to_derived_ones_are_put_back(tilted):
    from OncoDLLib.scene.arrays import read_segment, write_segment

    review, shown = tilted
    shown.drawn_node.GetSegmentation().RemoveSegment("Hippocampus_R")
    write_segment(shown.derived_node, "Hippocampi_PRV05", ball(shown.view.grid, (0, 0, 0), 3))
    assert shown.take_edits() == {}
    shown.refresh()
    for node, name in ((shown.drawn_node, "Hippocampus_R"), (shown.derived_node, "Hippocampi_PRV05")):
        assert read_segment(node, name, shown.view.grid).same_voxels(shown.view.mask(review.masks[name]))


def test_views_follow_the_images_axes_and_step_through_its_own_slices(tilted, mrml):
    from OncoDLLib.scene import slice_views

    review, shown = tilted
    native, axial = review.image.volume.grid, mrml.views["Axial"]
    slice_views.show_volume(mrml.scene, shown.volume_node)
    assert slice_views.view_normal(axial) @ native.normal == pytest.approx(1)
    assert ["".join(slice_views.edge_letters(view)) for view in mrml.views.values()] == ["RLPA", "RLIS", "APIS"]
    slice_views.centre_views(mrml.scene, shown.view.grid, native.to_patient((0, 20, 30)))
    visited = []
    for _ in range(11):
        slice_views.step_slices(axial, native, shown.view.grid, 1)
        visited.append(shown.view.native_index(slice_views.position_mm(axial, 128, 128))[0])
    assert visited == [1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9]


@pytest.mark.parametrize("count", [1, 4])
def test_slicer_reads_our_seg_nrrd(mrml, image, tmp_path, count):
    from OncoDLLib.scene.arrays import read_segment

    structures = two_balls(image.volume.grid).structures[:count]
    (path,) = export_structures(image, structures, tmp_path, ExportOptions("seg.nrrd"), reviewed=True).files
    node, storage = (mrml.scene.AddNewNodeByClass(f"vtkMRMLSegmentation{kind}Node") for kind in ("", "Storage"))
    storage.SetFileName(str(path))
    assert storage.ReadData(node)
    for structure in structures:
        segment_id = node.GetSegmentation().GetSegmentIdBySegmentName(structure.name)
        assert read_segment(node, segment_id, image.volume.grid).same_voxels(structure.mask)


def test_slices_show_the_voxels_and_not_the_surface(tilted):
    _, shown = tilted
    (solid,) = shown.scene.GetNodesByName("OncoDL Hippocampus_L")
    assert solid.GetPolyData().GetCenter() == pytest.approx((-15, 0, 0), abs=1.5)
    assert not solid.GetDisplayNode().GetVisibility2D()
    assert shown.drawn_node.GetDisplayNode().GetDisplayRepresentationName2D() == "Binary labelmap"


def test_a_closed_patients_images_are_freed(mrml, review):
    from vtkmodules.vtkCommonCore import vtkWeakReference

    from OncoDLLib.scene.case_scene import CaseScene

    shown, image = CaseScene(mrml.scene, review, lambda: None), vtkWeakReference()
    image.Set(shown.volume_node)
    shown.refresh()
    shown.close()
    del shown
    gc.collect()
    assert image.Get() is None
