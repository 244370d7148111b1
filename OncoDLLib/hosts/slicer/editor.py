"""Slicer's Segment Editor, embedded."""

from collections.abc import Callable

import qSlicerSegmentationsModuleWidgetsPythonQt
import slicer

from OncoDLLib.scene.case_scene import CaseScene

EFFECTS = {name: name for name in ("Paint", "Erase", "Draw", "Scissors", "Islands")} | {"Smooth": "Smoothing"}
_HIDDEN_PARTS = (
    "segmentationNodeSelectorVisible", "sourceVolumeNodeSelectorVisible", "addRemoveSegmentButtonsVisible",
    "switchToSegmentationsButtonVisible", "specifyGeometryButtonVisible", "maskingSectionVisible",
    "unorderedEffectsVisible",
)  # fmt: skip


class EmbeddedEditor:
    def __init__(self, on_segment_chosen: Callable[[str], None]) -> None:
        self._on_segment_chosen = on_segment_chosen
        self._is_ours = False  # whether a change of selection comes from us
        self.widget = qSlicerSegmentationsModuleWidgetsPythonQt.qMRMLSegmentEditorWidget()
        self.widget.setUndoEnabled(False)  # the review has the one undo, which covers computed edits too
        self.widget.setMaximumNumberOfUndoStates(1)
        self.widget.setEffectNameOrder(list(EFFECTS.values()))
        for part in _HIDDEN_PARTS:
            self.widget.setProperty(part, False)  # not all of their setters are visible to Python
        self._use_own_node()
        self.widget.setMRMLScene(slicer.mrmlScene)
        self.widget.connect("currentSegmentIDChanged(QString)", self._segment_changed)
        self.widget.hide()

    def attach(self, shown: CaseScene | None) -> None:
        self._is_ours = True
        self.widget.setActiveEffect(None)
        if shown:
            self._use_own_node()
        self.widget.setSegmentationNode(shown.drawn_node if shown else None)
        self.widget.setSourceVolumeNode(shown.volume_node if shown else None)
        self.widget.hide()
        self._is_ours = False

    def edit_segment(self, name: str | None) -> None:
        self._is_ours = True
        if name:
            self.widget.setCurrentSegmentID(name)
        else:
            self.widget.setActiveEffect(None)
        self.widget.setVisible(name is not None)
        self.widget.setReadOnly(name is None)
        self._is_ours = False

    def use_tool(self, name: str) -> None:
        if not self.widget.isHidden():  # not isVisible: an effect stays active while another page is shown
            self.widget.setActiveEffect(self.widget.effectByName(EFFECTS[name]) if name in EFFECTS else None)

    def exit(self) -> None:
        self.widget.setActiveEffect(None)
        self.widget.removeViewObservations()

    def _use_own_node(self) -> None:
        node = slicer.mrmlScene.GetSingletonNode("OncoDL", "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag("OncoDL")
            node = slicer.mrmlScene.AddNode(node)
        node.SetOverwriteMode(node.OverwriteNone)  # the default cuts the other structures; closing a scene restores it
        self.widget.setMRMLSegmentEditorNode(node)

    def _segment_changed(self) -> None:
        if not self._is_ours:
            self._on_segment_chosen(self.widget.currentSegmentID())
