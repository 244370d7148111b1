"""The toolbar: Slicer's editing effects, undo, and the display."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QAction, QActionGroup
from qtpy.QtWidgets import QComboBox, QSpinBox, QToolBar
from trame_slicer import segmentation as effects

from OncoDLLib.panels.keys import TOOL_KEYS, UNDO_KEYS
from OncoDLLib.panels.widgets import icon
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.scene.case_scene import CaseScene

_SMOOTHING_MM = 3.0
_BRUSH_MM = 4
# Name: effect, and what to do with it.
_TOOLS = {
    "Navigate": (effects.SegmentationEffectNoTool, "Wheel: slices. Right drag: zoom. Middle drag: pan."),
    "Paint": (effects.SegmentationEffectPaint, "Drag to add to the structure."),
    "Erase": (effects.SegmentationEffectErase, "Drag to remove from the structure."),
    "Draw": (effects.SegmentationEffectDraw, "Drag round an area to add it on this slice."),
    "Scissors": (effects.SegmentationEffectScissors, "Drag round an area to cut it out of every slice."),
}  # fmt: skip


class ToolBar(QToolBar):
    def __init__(
        self, editor: Any, workspace: Workspace, on_hint: Callable[[str], None], on_enlarge: Callable[[], None]
    ) -> None:
        super().__init__("Tools")
        self._editor, self._workspace, self._on_hint = editor, workspace, on_hint
        self._shown: CaseScene | None = None
        self._segment: str | None = None
        self.setIconSize(QSize(22, 22))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)

        self.named: dict[str, Any] = {}
        self._tools = QActionGroup(self)
        for name, (_, hint) in _TOOLS.items():
            self._tools.addAction(self._add(name, hint, partial(self._use, name), checkable=True))
        self.brush_size = QSpinBox(self, minimum=1, maximum=30, value=_BRUSH_MM, suffix=" mm", toolTip="Brush diameter")
        self.brush_size.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.brush_size.valueChanged.connect(self._resize_brush)
        self.addWidget(self.brush_size)
        self.addSeparator()
        self._add("Smooth", f"Smooth the whole structure over {_SMOOTHING_MM:g} mm.", self._smooth)
        self._add("Islands", "Keep only the structure's largest island.", self._keep_largest_island)
        self.addSeparator()
        self._add("Undo", "Undo the last edit.", workspace.reviewing.undo)
        self._add("Redo", "Redo it.", partial(workspace.reviewing.undo, redo=True))
        self.addSeparator()
        self._add("Hide", "Hide the contours, to see the image under them.", self._apply_hiding, checkable=True)
        self._add("Enlarge", "Show only the view under the mouse, or all views again.", on_enlarge)
        self.window_choice = QComboBox(self, toolTip="Grey-level window", minimumContentsLength=10)
        self.window_choice.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.window_choice.textActivated.connect(self._apply_window)
        self.addWidget(self.window_choice)
        workspace.listeners.append(self._enable)
        self.attach(None)

    def attach(self, shown: CaseScene | None) -> None:
        if shown is not self._shown:
            self.window_choice.clear()
            self.window_choice.addItems(list(shown.windows) if shown else [])
        self._shown = shown
        self.edit_segment(None)
        if shown:
            self._editor.set_active_segmentation(shown.drawn_node, shown.volume_node)
            self._editor.set_overwrite_mode(effects.SegmentationOverwriteMode.ALLOW_OVERLAP)
        self.named["Hide"].setChecked(False)
        self._apply_hiding()
        self._enable()

    def edit_segment(self, name: str | None) -> None:
        self._segment = name
        self._editor.set_active_segment_id(name or "")
        self._use(self._tools.checkedAction().text() if name else "Navigate")
        self._enable()

    def _add(self, name: str, hint: str, run: Callable[[], None], *, checkable: bool = False) -> Any:
        action = QAction(icon(name.lower()), name, self, checkable=checkable)
        action.setToolTip(f"{hint} ({(TOOL_KEYS | UNDO_KEYS)[name]})")
        action.triggered.connect(lambda: run())
        self.addAction(action)
        self.named[name] = action
        return action

    def _use(self, name: str) -> None:
        effect, hint = _TOOLS[name]
        self.named[name].setChecked(True)
        self._editor.set_active_effect_type(effect)
        self._resize_brush()
        if name != "Navigate":
            self._workspace.lesioning.stop()
            self.named["Hide"].setChecked(False)
            self._apply_hiding()
        self._on_hint(hint if name == "Navigate" else f"Editing {self._segment}. {hint}")

    def _resize_brush(self) -> None:
        effect = self._editor.active_effect
        if hasattr(effect, "set_brush_diameter"):
            effect.set_brush_diameter(float(self.brush_size.value()), effects.BrushDiameterMode.Absolute)

    def _smooth(self) -> None:
        effect = self._editor.set_active_effect_type(effects.SegmentationEffectSmoothing)
        effect.apply_median_smoothing(_SMOOTHING_MM, self._segment)
        self.edit_segment(self._segment)

    def _keep_largest_island(self) -> None:
        self._editor.set_active_effect_type(effects.SegmentationEffectIslands).keep_largest_island()
        self.edit_segment(self._segment)

    def _apply_hiding(self) -> None:
        if self.named["Hide"].isChecked():
            self._use("Navigate")  # nobody should paint what they cannot see
        if self._shown:
            self._shown.set_contours_visible(not self.named["Hide"].isChecked())

    def _apply_window(self, name: str) -> None:
        if self._shown:
            self._shown.set_window(name)

    def _enable(self) -> None:
        for name in (*list(_TOOLS)[1:], "Smooth", "Islands"):
            self.named[name].setEnabled(self._segment is not None)
        self.brush_size.setEnabled(self._segment is not None)
        self.window_choice.setCurrentText(self._shown.window_name if self._shown else "")
        review = self._workspace.review
        for name in UNDO_KEYS:
            self.named[name].setEnabled(bool(review and review.can_undo(redo=name == "Redo")))
        for widget in (self.named["Hide"], self.named["Enlarge"], self.window_choice):
            widget.setEnabled(self._shown is not None)
