"""A second image over the first, blended or as a checkerboard."""

from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy

from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.structure import Colour
from OncoDLLib.core.windows import Window, colour_scale, windows_for
from OncoDLLib.scene import slice_views
from OncoDLLib.scene.arrays import add_volume_node, image_data, remove_node, set_window
from OncoDLLib.workflow.fusion import Fusion

_SQUARE_MM = 30
_MASKED = ("GAMMA", "PERFUSION", "VENTILATION")  # interpolated, these and a checkerboard would have a false rim
_FAINTEST_SHOWN = {"PT": 0.05, "NM": 0.05, "RTDOSE": 0.05, "SALIENCY": 0.25}  # of the window


class Overlay:
    def __init__(self, scene: Any, fusion: Fusion) -> None:
        self._scene, moved = scene, fusion.volume
        self._volume = RegularView(moved.grid).image(moved)
        self.colours = colour_scale(moved.modality)
        self._see_through = float(self._volume.voxels.min()) - 1
        self._is_checkered = False
        voxels = image_data(self._volume.voxels.astype(np.float32, copy=False))  # room for the see-through value
        self.node = add_volume_node(scene, self._volume.grid, voxels, f"OncoDL overlay {moved.modality}")
        self.node.SetSaveWithScene(False)
        self.node.GetDisplayNode().SetSaveWithScene(False)
        self.node.GetDisplayNode().SetInterpolate(moved.modality not in _MASKED)
        self._colour_node = _add_colour_node(scene, self.colours) if self.colours else None
        if self._colour_node:
            self.node.GetDisplayNode().SetAndObserveColorNodeID(self._colour_node.GetID())
        self.threshold = _FAINTEST_SHOWN.get(moved.modality, 0.0)
        self.windows = windows_for(moved, is_suv=fusion.overlay.suv is not None)
        self.set_window(next(iter(self.windows.values())))

    def close(self) -> None:
        for composite in slice_views.composite_nodes(self._scene):
            composite.SetForegroundVolumeID(None)
        if not self._scene.IsClosing():
            remove_node(self._scene, self.node)
            if self._colour_node:
                self._scene.RemoveNode(self._colour_node)

    def set_window(self, window: Window) -> None:
        self.window = window
        set_window(self.node, window)
        self.set_threshold(self.threshold)

    def set_threshold(self, share: float) -> None:
        """A colour wash is not shown below this share of its window."""
        self.threshold, display = share, self.node.GetDisplayNode()
        display.SetApplyThreshold(True)
        faintest = share * self.window.width + (1e-6 if self._volume.modality != "GAMMA" else 0)
        display.SetThreshold(
            faintest if self.colours else self._see_through + 0.5, float(self._volume.voxels.max()) + 1
        )

    def show(self, opacity: float, *, checkered: bool) -> None:
        if checkered != self._is_checkered:
            self._is_checkered, grid = checkered, self._volume.grid
            voxels = vtk_to_numpy(self.node.GetImageData().GetPointData().GetScalars()).reshape(grid.shape)
            voxels[:] = self._volume.voxels
            if checkered:
                k, j, i = (
                    np.arange(size) * mm // _SQUARE_MM % 2 == 1
                    for size, mm in zip(grid.shape, grid.spacing_mm, strict=True)
                )
                voxels[k[:, None, None] ^ j[:, None] ^ i] = self._see_through
            self.node.GetDisplayNode().SetInterpolate(not checkered and self._volume.modality not in _MASKED)
            self.node.GetImageData().GetPointData().GetScalars().Modified()
            self.node.GetImageData().Modified()
        for composite in slice_views.composite_nodes(self._scene):
            composite.SetForegroundVolumeID(self.node.GetID())
            composite.SetForegroundOpacity(1.0 if checkered else opacity)


def _add_colour_node(scene: Any, colours: list[Colour]) -> Any:
    node = scene.AddNewNodeByClass("vtkMRMLColorTableNode", "OncoDL overlay colours")
    node.SetSaveWithScene(False)
    node.SetTypeToUser()
    node.SetNumberOfColors(len(colours))
    node.GetLookupTable().SetTableRange(0, len(colours) - 1)
    for index, colour in enumerate(colours):
        node.GetLookupTable().SetTableValue(index, *(channel / 255 for channel in colour), 1)
    return node
