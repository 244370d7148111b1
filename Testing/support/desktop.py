"""Using the desktop window with the mouse."""

import numpy as np
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QApplication

from OncoDLLib.scene.arrays import LPS_RAS
from Testing.support.display import click, click_item, settle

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
    table = window.panel.structures.table
    click_item(table, table.visualItemRect(table.item(row, 0)))
    settle(window.workspace)
