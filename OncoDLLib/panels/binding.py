"""Qt as one flat namespace: Slicer's PythonQt inside Slicer, qtpy elsewhere.

The panels keep to what both share; docs/architecture.md lists the habits, and a test enforces them.
"""

import sys
from typing import Any

qt: Any

if "PythonQt" in sys.modules:
    import qt as slicer_qt

    qt = slicer_qt
else:
    from qtpy import QtCore, QtGui, QtWidgets

    class _FlatQt:
        def __getattr__(self, name: str) -> Any:
            return getattr(next((module for module in (QtCore, QtGui) if hasattr(module, name)), QtWidgets), name)

    qt = _FlatQt()
