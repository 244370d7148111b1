"""A screen for the tests and benchmarks that open windows."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

from Testing.support.data import program


@contextmanager
def virtual_display():
    """Xvfb on Linux; elsewhere the real screen."""
    if sys.platform != "linux":
        yield
        return
    # -terminate: it ends with its last client. Stopping it sooner would take Qt, and the test run, down with it.
    command = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-terminate"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    os.environ["DISPLAY"] = f":{int(server.stdout.readline())}"
    os.environ["QT_QPA_PLATFORM"] = "xcb"
    yield


def settle(workspace, timeout_s=120):
    """Run the event loop until no job is left and edits have been taken in."""
    from qtpy.QtTest import QTest

    deadline = time.monotonic() + timeout_s
    QTest.qWait(30)
    while workspace.job:
        assert time.monotonic() < deadline, f"still busy: {workspace.job.step}"
        QTest.qWait(10)
    QTest.qWait(30)


def reveal(widget):
    """Click the tab of the page that the widget is on."""
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest
    from qtpy.QtWidgets import QTabBar

    tabs = widget.window().findChild(QTabBar)
    for index in range(tabs.count() if tabs else 0):
        if tabs.isTabVisible(index) and not widget.isVisible():
            QTest.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tabs.tabRect(index).center())
    return widget


def click(widget):
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    assert reveal(widget).isVisible() and widget.isEnabled()
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def press(window, *keys):
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    window.activateWindow()
    QTest.qWaitForWindowActive(window, 1000)
    for key in keys:
        QTest.keyClick(window.focusWidget() or window, getattr(Qt.Key, f"Key_{key}"))
        settle(window.workspace)


def click_item(view, rectangle):
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest

    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=rectangle.center())
