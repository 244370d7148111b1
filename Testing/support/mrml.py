"""A real MRML scene, set up as Slicer sets up its own, and Slicer's own editing logic."""

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy

from OncoDLLib.core.mask import Mask


class SlicerScene:
    def __init__(self, cache_folder):
        self.scene = slicer.vtkMRMLScene()
        self._application = slicer.vtkSlicerApplicationLogic()
        self._application.SetMRMLScene(self.scene)
        self._logics = [slicer.vtkMRMLColorLogic(), slicer.vtkSlicerSegmentationsModuleLogic()]
        for logic in self._logics:
            logic.SetMRMLScene(self.scene)
        self._logics[0].AddDefaultColorNodes()
        cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(cache_folder))
        transfers.SetCacheManager(cache)
        self.scene.SetDataIOManager(transfers)
        self.scene.SetCacheManager(cache)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)
        self.views = {}
        for name, orientation in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal")):
            self._logics.append(logic := slicer.vtkMRMLSliceLogic())
            logic.SetMRMLScene(self.scene)
            self.views[orientation] = logic.AddSliceNode(name)
            self.views[orientation].SetDefaultOrientation(orientation)


def editor_logic(scene):
    logic = slicer.vtkSlicerSegmentEditorLogic()
    logic.SetMRMLScene(scene)
    return logic


def paint(logic, segment, stroke: Mask, mode="Add"):
    """Apply a stroke on the shown grid, by the call that every Segment Editor effect ends in."""
    logic.UpdateReferenceGeometryImage()
    logic.ResetModifierLabelmapToDefault()
    modifier = logic.GetModifierLabelmap()
    vtk_to_numpy(modifier.GetPointData().GetScalars())[:] = np.ravel(stroke.full())
    logic.SaveStateForUndo()
    how = getattr(logic, f"ModificationMode{mode}")
    logic.ModifySegmentByLabelmap(
        logic.GetSegmentationNode(), segment, modifier, how, [0, -1, 0, -1, 0, -1], False, False
    )
