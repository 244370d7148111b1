"""Using the desktop window with the mouse."""

import numpy as np
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QApplication
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkRenderingCore import vtkWindowToImageFilter

from OncoDLLib.scene.arrays import LPS_RAS
from Testing.support.display import click, click_item, reveal, settle

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton


def pixel_of(pane, point_mm):
    to_ras = np.array([[pane.node.GetXYToRAS().GetElement(row, column) for column in range(4)] for row in range(4)])
    x, y = np.linalg.solve(to_ras, [*(point_mm * LPS_RAS), 1])[:2] / pane.widget.devicePixelRatioF()
    return QPointF(round(x), pane.widget.height() - 1 - round(y))


def send_mouse(pane, kind, at, button=NONE, held=NONE):
    event = QMouseEvent(getattr(QMouseEvent.Type, kind), at, at, button, held, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(pane.widget, event)
    QApplication.processEvents()


def drag(window, points_mm, view="Axial", button=LEFT):
    pane = window.views.panes[view]
    pixels = [pixel_of(pane, point) for point in points_mm]
    send_mouse(pane, "MouseMove", pixels[0])
    send_mouse(pane, "MouseButtonPress", pixels[0], button, button)
    for pixel in pixels:
        send_mouse(pane, "MouseMove", pixel, held=button)
    send_mouse(pane, "MouseButtonRelease", pixels[-1], button)
    settle(window.workspace)


def turn_wheel(pane, notches, modifier=Qt.KeyboardModifier.NoModifier):
    at = QPointF(pane.widget.rect().center())
    event = QWheelEvent(at, at, QPoint(), QPoint(0, 120 * notches), NONE, modifier, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(pane.widget, event)
    QApplication.processEvents()


def use_tool(window, name):
    click(window.tools.widgetForAction(window.tools.named[name]))
    settle(window.workspace)


def select_row(window, row):
    table = reveal(window.panel.structures.list.widget)
    click_item(table, table.visualItemRect(table.item(row, 0)))
    settle(window.workspace)


def drop(window, path):

    carried = QMimeData()
    carried.setUrls([QUrl.fromLocalFile(str(path))])
    rest = Qt.DropAction.CopyAction, carried, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(window, entering := QDragEnterEvent(QPointF(600, 300), *rest))
    assert entering.isAccepted()
    QApplication.sendEvent(window, QDropEvent(QPointF(600, 300), *rest))
    settle(window.workspace)


def screen(pane):
    """What the view shows, as [row, column, colour]."""
    grab = vtkWindowToImageFilter(input=pane.view.render_window(), read_front_buffer=False)
    grab.Update()
    width, height, _ = grab.GetOutput().GetDimensions()
    return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3).astype(int)
