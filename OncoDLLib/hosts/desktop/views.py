"""Slicer's slice and 3D views as Qt widgets."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QGridLayout, QWidget
from trame_slicer.views import DirectViewFactory, ScheduledRenderStrategy, ViewLayoutDefinition, abstract_view
from vtkmodules.qt.QVTKRenderWindowInteractor import QVTKRenderWindowInteractor
from vtkmodules.vtkCommonCore import vtkObject
from vtkmodules.vtkRenderingCore import vtkTextActor
from vtkmodules.vtkRenderingUI import vtkGenericRenderWindowInteractor

from OncoDLLib.core.volume import Volume
from OncoDLLib.scene import slice_views
from OncoDLLib.scene.case_scene import CaseScene

_WHEEL_NOTCH, _ZOOM_PER_NOTCH = 120, 1.2
_OTHER_VIEWS_WAIT_MS, _BETWEEN_VIEWS_MS = 200, 3
# Where each text sits in a view: the letters at the left, right, bottom and top, then the title.
_TEXT_PLACES = ((0.015, 0.5), (0.985, 0.5), (0.5, 0.015), (0.5, 0.985), (0.015, 0.985))


class _Redrawing:
    """A burst of changes costs each view one render, and the views take turns, so that input is heard between them.

    While the mouse works in one view, the rest wait.
    """

    def __init__(self, parent: Any) -> None:
        self._in_use: Any = None
        self._waiting: dict[Any, None] = {}
        self._pause = QTimer(parent, singleShot=True, interval=_OTHER_VIEWS_WAIT_MS)
        self._turn = QTimer(parent, singleShot=True, interval=_BETWEEN_VIEWS_MS)
        for timer in (self._pause, self._turn):
            timer.timeout.connect(self._draw_next)

    def mouse_used(self, widget: Any, *, is_dragging: bool) -> None:
        self._in_use = widget
        if is_dragging or not self._pause.isActive():
            self._pause.start()

    def request(self, widget: Any) -> None:
        if widget is self._in_use and self._pause.isActive():
            widget.update()
        else:
            self._waiting[widget] = None
            if not (self._pause.isActive() or self._turn.isActive()):
                self._turn.start()

    def _draw_next(self) -> None:
        if self._waiting:
            del self._waiting[widget := next(iter(self._waiting))]
            widget.repaint()
            self._turn.start()


class _RenderStrategy(ScheduledRenderStrategy):
    def __init__(self, request: Callable[[], None]) -> None:
        super().__init__()
        self.schedule_render = request


def _idle_interactor() -> Any:
    interactor = vtkGenericRenderWindowInteractor()
    interactor.EnableRenderOff()
    return interactor


def _create_view(slicer_app: Any, definition: Any) -> Any:
    """A view that has not yet opened a window.

    trame-slicer's own interactor opens one at once. Closing that to draw into Qt's instead leaves VTK with a
    freed GLX configuration, which crashes at random.
    """
    vtkObject.GlobalWarningDisplayOff()  # of a deprecated event that trame-slicer observes
    try:
        with mock.patch.object(abstract_view, "vtkRenderWindowInteractor", _idle_interactor):
            return slicer_app.view_manager.create_view(definition)
    finally:
        vtkObject.GlobalWarningDisplayOn()


class Pane:
    def __init__(self, slicer_app: Any, definition: Any, title: str, parent: Any) -> None:
        self.title, self.view = title, _create_view(slicer_app, definition)
        self.node = self.view.get_view_node()
        self.is_slice = self.node.IsA("vtkMRMLSliceNode")
        window, interactor = self.view.render_window(), self.view.interactor()
        window.SetShowWindow(True)
        window.SetMultiSamples(0)
        self.widget = QVTKRenderWindowInteractor(parent, rw=window, iren=interactor)
        interactor.AddObserver("ConfigureEvent", lambda caller, _: caller.InvokeEvent("WindowResizeEvent"))
        interactor.EnableRenderOn()
        self.texts = [self._add_text(*place) for place in _TEXT_PLACES]

    def _add_text(self, x: float, y: float) -> Any:
        actor = vtkTextActor()
        actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
        actor.SetPosition(x, y)
        style = actor.GetTextProperty()
        style.SetJustification(round(2 * x))
        style.SetVerticalJustification(round(2 * y))
        style.SetFontSize(14)
        style.SetColor(0.98, 0.85, 0.45)
        style.SetBackgroundOpacity(0.55)
        self.view.first_renderer().AddViewProp(actor)
        return actor


class ViewGrid(QWidget):
    """Axial, coronal, sagittal and 3D. on_hover gets the position under the cursor."""

    def __init__(self, slicer_app: Any, on_hover: Callable[[np.ndarray | None], None]) -> None:
        super().__init__()
        self._on_hover = on_hover
        self._shown: CaseScene | None = None
        self._volume: Volume | None = None
        self._wheel_turn = 0
        self._redrawing = _Redrawing(self)
        slicer_app.view_manager.register_factory(DirectViewFactory())
        definitions = {
            "Axial": ViewLayoutDefinition.axial_view(),
            "3D": ViewLayoutDefinition.threed_view(background_color=("#0b0e12", "#1b2430")),
            "Coronal": ViewLayoutDefinition.coronal_view(),
            "Sagittal": ViewLayoutDefinition.sagittal_view(),
        }
        self.panes = {title: Pane(slicer_app, definition, title, self) for title, definition in definitions.items()}
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for index, pane in enumerate(self.panes.values()):
            layout.addWidget(pane.widget, *divmod(index, 2))
            pane.view.set_scheduled_render(_RenderStrategy(partial(self._redrawing.request, pane.widget)))
            pane.widget.installEventFilter(self)
            pane.node.AddObserver("ModifiedEvent", self._relabel)
        solid = self.panes["3D"]
        solid.view.first_renderer().SetUseDepthPeeling(False)  # many times slower without a graphics card
        solid.node.SetUseDepthPeeling(False)
        solid.view.set_orientation_marker(solid.node.OrientationMarkerTypeAxes, solid.node.OrientationMarkerSizeMedium)
        self._relabel()

    def show_case(self, shown: CaseScene | None, volume: Volume | None) -> None:
        is_another_case, self._shown, self._volume = shown is not self._shown, shown, volume
        self._on_hover(None)
        self._relabel()
        self.panes["3D"].view.fit_view_to_content()
        for pane in self.panes.values() if is_another_case else ():
            pane.widget.update()  # all at once, with the banner, so that no view shows the last patient under this name

    def toggle_enlarged(self) -> None:
        """Show only the view under the mouse, or all again."""
        panes = list(self.panes.values())
        chosen = next((pane for pane in panes if pane.widget.underMouse()), panes[0])
        is_enlarged = any(pane.widget.isHidden() for pane in panes)
        for pane in panes:
            pane.widget.setVisible(is_enlarged or pane is chosen)

    def finalize(self) -> None:
        for pane in self.panes.values():
            pane.view.set_render_blocked(True)
            pane.widget.Finalize()

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        kind = event.type()
        if kind not in (QEvent.Type.Wheel, QEvent.Type.MouseMove, QEvent.Type.Leave):
            return False
        pane = next(pane for pane in self.panes.values() if pane.widget is watched)
        if not (pane.is_slice and self._shown and self._volume):
            return False
        if kind == QEvent.Type.Leave:
            self._on_hover(None)
            return False
        if not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:  # Shift moves the other views to the cursor
            self._redrawing.mouse_used(watched, is_dragging=bool(event.buttons()) or kind == QEvent.Type.Wheel)
        if kind == QEvent.Type.Wheel:
            self._wheel_turn += event.angleDelta().y()
            steps = int(self._wheel_turn / _WHEEL_NOTCH)
            self._wheel_turn -= steps * _WHEEL_NOTCH
            if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
                pane.view.zoom(1 - _ZOOM_PER_NOTCH**-steps)
            else:
                slice_views.step_slices(pane.node, self._volume.grid, self._shown.view.grid, steps)
        scale, at = pane.widget.devicePixelRatioF(), event.position()
        point_mm = slice_views.position_mm(pane.node, at.x() * scale, (pane.widget.height() - at.y() - 1) * scale)
        self._on_hover(point_mm)
        return bool(kind == QEvent.Type.Wheel)

    def _relabel(self, *_: object) -> None:
        for pane in self.panes.values():
            letters, title = ("",) * 4, pane.title
            if pane.is_slice and self._volume:
                letters, grid = slice_views.edge_letters(pane.node), self._volume.grid
                if abs(slice_views.view_normal(pane.node) @ grid.normal) > 0.99:
                    k = np.abs(grid.levels_mm - slice_views.position_mm(pane.node, 0, 0) @ grid.normal).argmin()
                    title = f"{title}  {k + 1} / {grid.shape[0]}"
            for actor, text in zip(pane.texts, (*letters, title), strict=True):
                actor.SetInput(text)
