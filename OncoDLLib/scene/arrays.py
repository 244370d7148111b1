"""Volumes and masks as MRML nodes and labelmaps, and back."""

from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import get_vtk_array_type, numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.windows import Window

LPS_RAS = np.array([-1.0, -1.0, 1.0])  # multiplying by it converts either way

_LABELMAP = "Binary labelmap"


def add_volume_node(scene: Any, grid: Grid, voxels: Any, name: str) -> Any:
    """The grid must be regular, and the voxels from image_data."""
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(_ijk_to_ras(grid))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)  # before it has voxels, of which it would make a histogram
    node.SetAndObserveImageData(voxels)
    return node


def image_data(voxels: np.ndarray) -> Any:
    """A copy, which Slicer's other modules may change. Any thread can make it."""
    image = vtkImageData()
    image.SetDimensions(voxels.shape[::-1])
    image.AllocateScalars(get_vtk_array_type(voxels.dtype), 1)
    vtk_to_numpy(image.GetPointData().GetScalars()).reshape(voxels.shape)[:] = voxels  # numpy lets other threads run
    return image


def add_passing_node(scene: Any, class_name: str, name: str) -> Any:
    """A displayable node that no saved scene keeps."""
    node = scene.AddNewNodeByClass(class_name, name)
    node.CreateDefaultDisplayNodes()
    for one in (node, node.GetDisplayNode()):
        one.SetSaveWithScene(False)
    return node


def set_window(volume_node: Any, window: Window) -> None:
    volume_node.GetDisplayNode().SetAutoWindowLevel(False)
    volume_node.GetDisplayNode().SetWindowLevel(*window)


def nodes_of(scene: Any, class_name: str) -> list[Any]:
    """Not GetNodesByClass: Python never frees its collection, which would keep every patient's images in memory."""
    return [scene.GetNthNodeByClass(index, class_name) for index in range(scene.GetNumberOfNodesByClass(class_name))]


def remove_node(scene: Any, node: Any) -> None:
    for one in (node, node.GetDisplayNode(), node.GetStorageNode()):
        if one and one.GetScene():
            scene.RemoveNode(one)


def segment_version(node: Any, segment_id: str) -> int:
    """Changes whenever the segment's voxels may have."""
    segment = node.GetSegmentation().GetSegment(segment_id)
    labelmap = segment.GetRepresentation(_LABELMAP)
    return int(labelmap.GetMTime() if labelmap else segment.GetMTime())


def write_segment(node: Any, segment_id: str, mask: Mask) -> None:
    # In a layer of its own, a segment cannot overwrite another.
    node.GetSegmentation().SeparateSegmentLabelmap(segment_id)
    if mask.is_empty:
        slicer.vtkSlicerSegmentationsModuleLogic.ClearSegment(node, segment_id)
        return
    labelmap = _geometry(mask.grid)
    labelmap.SetExtent([end for side in mask.box[::-1] for end in (side.start, side.stop - 1)])
    labelmap.GetPointData().SetScalars(numpy_to_vtk(mask.voxels.view(np.uint8).ravel(), deep=True))
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    if not logic.SetBinaryLabelmapToSegment(labelmap, node, segment_id, logic.MODE_REPLACE):
        raise RuntimeError(f"{segment_id} could not be shown")


def read_segment(node: Any, segment_id: str, grid: Grid) -> Mask:
    segment = node.GetSegmentation().GetSegment(segment_id)
    labelmap = segment.GetRepresentation(_LABELMAP)
    if labelmap is None or labelmap.IsEmpty():
        return Mask.empty(grid)
    reference, resampler = _geometry(grid), slicer.vtkOrientedImageDataResample
    if not resampler.DoGeometriesMatch(labelmap, reference):  # Slicer lets users give a segmentation another grid
        reference.SetDimensions(grid.shape[::-1])
        labelmap, elsewhere = slicer.vtkOrientedImageData(), labelmap
        resampler.ResampleOrientedImageToReferenceOrientedImage(elsewhere, reference, labelmap)
    labels = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1])
    return Mask.of(grid, labels == segment.GetLabelValue(), labelmap.GetExtent()[4::-2])


def _geometry(grid: Grid) -> Any:
    labelmap = slicer.vtkOrientedImageData()
    labelmap.SetImageToWorldMatrix(_ijk_to_ras(grid))
    return labelmap


def _ijk_to_ras(grid: Grid) -> Any:
    matrix = vtkMatrix4x4()
    matrix.DeepCopy((np.diag([*LPS_RAS, 1]) @ grid.ijk_to_lps).ravel().tolist())
    return matrix
