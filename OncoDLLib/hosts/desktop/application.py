"""The Qt application, which starts well before the window's libraries have loaded."""

import os
import sys
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QFont, QIcon
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QLabel

from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.hosts.desktop.theme import apply_theme


def application() -> Any:
    if sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "xcb"  # VTK draws into X11 windows, under Wayland too
    qt_application = QApplication.instance() or QApplication(["oncodl"])
    qt_application.setWindowIcon(QIcon(str(RESOURCES / "Icons" / "OncoDL.png")))
    apply_theme(qt_application)
    return qt_application


def starting_notice() -> Any:
    notice = QLabel("Starting OncoDL…", margin=40, font=QFont(QApplication.font().family(), 18))
    notice.setWindowFlag(Qt.WindowType.SplashScreen)
    notice.adjustSize()
    notice.move(notice.screen().geometry().center() - notice.rect().center())
    notice.show()
    QTest.qWaitForWindowExposed(notice, 500)
    QApplication.processEvents()
    return notice
