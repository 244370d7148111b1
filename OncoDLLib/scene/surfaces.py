"""Surfaces at a level of an image: structures in the 3D view, and isodose lines in the slice views."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkPolyDataNormals, vtkWindowedSincPolyDataFilter

from OncoDLLib.core.caching import while_it_lives
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.structure import Colour
from OncoDLLib.core.volume import Volume
from OncoDLLib.scene.arrays import LPS_RAS, add_passing_node, image_data, remove_node


class Surfaces:
    def __init__(self, scene: Any, *, in_slices: bool) -> None:
        self._scene, self._in_slices, self._is_visible = scene, in_slices, True
        self._nodes: dict[str, Any] = {}

    def show_mask(self, name: str, mask: Mask, colour: Colour, opacity: float) -> None:
        self._show(name, solid_of(mask), colour)
        self._nodes[name].GetDisplayNode().SetOpacity(opacity)

    def show_level(self, name: str, volume: Volume, level: float, colour: Colour) -> None:
        self._show(name, _surface(volume.voxels, level, volume.grid, np.zeros(3), False), colour)

    def remove(self, *names: str) -> None:
        for node in filter(None, (self._nodes.pop(name, None) for name in names)):
            if not self._scene.IsClosing():
                remove_node(self._scene, node)

    def clear(self) -> None:
        self.remove(*self._nodes)

    def set_visible(self, visible: bool) -> None:
        self._is_visible = visible
        for node in self._nodes.values():
            node.GetDisplayNode().SetVisibility(visible)

    def _show(self, name: str, surface: Any, colour: Colour) -> None:
        if name not in self._nodes:
            self._nodes[name] = add_passing_node(self._scene, "vtkMRMLModelNode", f"OncoDL {name}")
            display = self._nodes[name].GetDisplayNode()
            display.SetVisibility(self._is_visible)
            display.SetVisibility2D(self._in_slices)
            display.SetVisibility3D(not self._in_slices)
            display.SetScalarVisibility(False)
        self._nodes[name].GetDisplayNode().SetColor([channel / 255 for channel in colour])
        self._nodes[name].SetAndObservePolyData(surface)


@while_it_lives
def solid_of(mask: Mask) -> Any:
    return _surface(np.pad(mask.voxels, 1).view(np.uint8), 0.5, mask.grid, mask.start - 1, True)


def _surface(voxels: np.ndarray, level: float, grid: Grid, start: np.ndarray, is_for_3d: bool) -> Any:
    edges = vtkFlyingEdges3D(input_data=image_data(voxels), compute_normals=False, compute_scalars=False)
    edges.SetValue(0, level)
    if is_for_3d:
        edges = vtkWindowedSincPolyDataFilter(input_connection=edges.GetOutputPort(), normalize_coordinates=True)
    edges.Update()
    surface = edges.GetOutput()
    if not surface.GetNumberOfPoints():
        return surface
    points = vtk_to_numpy(surface.GetPoints().GetData())
    points[:] = grid.to_patient(points[:, ::-1] + start) * LPS_RAS
    surface.GetPoints().Modified()
    if is_for_3d:
        normals = vtkPolyDataNormals(input_data=surface, splitting=False, auto_orient_normals=True)
        normals.Update()
        return normals.GetOutput()
    return surface
