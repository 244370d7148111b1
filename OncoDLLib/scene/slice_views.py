"""Pointing the scene's slice views at an image or a structure."""

from typing import Any

import numpy as np

from OncoDLLib.core.grid import Grid
from OncoDLLib.scene.arrays import LPS_RAS, nodes_of

_LETTERS = ("LR", "PA", "IS")  # the negative and positive end of each RAS axis


def slice_nodes(scene: Any) -> list[Any]:
    return nodes_of(scene, "vtkMRMLSliceNode")


def composite_nodes(scene: Any) -> list[Any]:
    return nodes_of(scene, "vtkMRMLSliceCompositeNode")


def show_volume(scene: Any, volume_node: Any) -> None:
    """Only this image, with the views along its axes: on an oblique view the brush would paint stripes."""
    for composite in composite_nodes(scene):
        composite.SetBackgroundVolumeID(volume_node.GetID())
        composite.SetForegroundVolumeID(None)
        composite.SetLabelVolumeID(None)
    for node in slice_nodes(scene):
        node.SetOrientationToDefault()
        node.RotateToVolumePlane(volume_node)


def centre_views(scene: Any, grid: Grid, point_mm: np.ndarray, across_mm: float | None = None) -> None:
    """Centre on the nearest voxel, and optionally zoom so that each view's shorter side spans across_mm."""
    ras = grid.to_patient(np.rint(grid.to_index(point_mm))) * LPS_RAS
    for node in slice_nodes(scene):
        node.SetXYZOrigin(0, 0, 0)
        node.JumpSliceByCentering(*ras.tolist())
        if across_mm:
            size_px = np.maximum(node.GetDimensions()[:2], 1)
            node.SetFieldOfView(*(size_px * across_mm / size_px.min()).tolist(), node.GetFieldOfView()[2])


def edge_letters(slice_node: Any) -> tuple[str, str, str, str]:
    """The patient's directions at the left, right, bottom and top of a view."""
    letters: list[str] = []
    for column in (0, 1):
        direction = np.array([slice_node.GetSliceToRAS().GetElement(row, column) for row in range(3)])
        axis = int(np.abs(direction).argmax())
        letters += _LETTERS[axis][:: 1 if direction[axis] > 0 else -1]
    left, right, bottom, top = letters
    return left, right, bottom, top


def position_mm(slice_node: Any, x_px: float, y_px: float) -> np.ndarray:
    """The LPS position of a view's pixel, counted from its bottom left."""
    return np.array(slice_node.GetXYToRAS().MultiplyDoublePoint((x_px, y_px, 0, 1))[:3]) * LPS_RAS


def view_normal(slice_node: Any) -> np.ndarray:
    return np.array([slice_node.GetSliceToRAS().GetElement(row, 2) for row in range(3)]) * LPS_RAS


def view_of_slices(scene: Any, grid: Grid) -> Any:
    """The view that shows the image's own slices."""
    return max(slice_nodes(scene), key=lambda node: abs(view_normal(node) @ grid.normal))


def step_slices(slice_node: Any, native: Grid, shown: Grid, steps: int) -> None:
    """Move by whole voxels, and never off the image. Across the slices, a step is one acquired slice."""
    normal = view_normal(slice_node)
    here_mm = position_mm(slice_node, *(np.array(slice_node.GetDimensions()[:2]) / 2).tolist())
    along = shown.mean_steps_mm @ normal / np.linalg.norm(shown.mean_steps_mm, axis=1)
    axis = int(np.abs(along).argmax())
    grid = native if axis == 0 else shown
    index = np.rint(grid.to_index(here_mm))
    index[axis] = np.clip(index[axis] + steps * np.sign(along[axis]), 0, grid.shape[axis] - 1)
    target_mm = shown.to_patient(np.rint(shown.to_index(grid.to_patient(index))))
    slice_node.JumpSliceByOffsetting(*(target_mm * LPS_RAS).tolist())
