"""The dark theme."""

from typing import Any

from qtpy.QtGui import QColor, QPalette

_COLOURS = {
    "Window": "#171b21", "Base": "#11151a", "AlternateBase": "#1d222a", "Button": "#2a313b", "Highlight": "#27496f",
    "WindowText": "#dbe2ea", "Text": "#dbe2ea", "ButtonText": "#dbe2ea", "HighlightedText": "#ffffff",
    "ToolTipBase": "#2a313b", "ToolTipText": "#dbe2ea", "PlaceholderText": "#7d8896",
}  # fmt: skip

_STYLE_SHEET = """
QGroupBox { background: #1e242c; border: 1px solid #2b333e; border-radius: 6px; padding-top: 20px; font-weight: 600; }
QGroupBox::title { subcontrol-origin: padding; left: 9px; top: 6px; color: #8fb4e0; }
QPushButton, QComboBox { background: #2a313b; border: 1px solid #3a4451; border-radius: 4px; padding: 6px 8px; }
QPushButton:hover, QComboBox:hover { background: #343d49; }
QPushButton:focus { border-color: #6aa7f0; }
QPushButton:disabled { color: #66717f; background: #222831; border-color: #2b333e; }
QTableWidget, QListWidget { border: 1px solid #2b333e; border-radius: 4px; outline: 0; }
QListWidget::item { padding: 4px; }
QHeaderView::section { background: #1a1f26; color: #93a0b0; border: 0; padding: 0 4px; }
QProgressBar { background: #11151a; border: 0; border-radius: 4px; max-height: 8px; }
QProgressBar::chunk { background: #3b86e8; border-radius: 4px; }
QToolBar { background: #1e242c; border: 0; spacing: 2px; padding: 3px; }
QToolBar::separator { background: #343d49; width: 1px; margin: 6px; }
QToolButton { border: 1px solid transparent; border-radius: 4px; padding: 2px 5px; }
QToolButton:hover { background: #2f3844; }
QToolButton:checked { background: #1c3a5e; border-color: #4d8fe6; }
QCheckBox::indicator { width: 13px; height: 13px; border: 1px solid #66717f; border-radius: 3px; }
QCheckBox::indicator:checked { background: #3b86e8; border-color: #8fb4e0; }
QLineEdit, QDoubleSpinBox { background: #11151a; border: 1px solid #3a4451; border-radius: 4px; padding: 5px; }
QTabBar::tab { color: #93a0b0; border-bottom: 2px solid #2b333e; padding: 5px 4px; }
QTabBar::tab:selected { color: white; border-color: #4d8fe6; }
QScrollArea { border: 0; }
QStatusBar { color: #a5b1bf; }
QStatusBar::item { border: 0; }
"""


def apply_theme(application: Any) -> None:
    palette = QPalette(QColor(_COLOURS["Button"]), QColor(_COLOURS["Window"]))
    for role, colour in _COLOURS.items():
        palette.setColor(getattr(QPalette.ColorRole, role), QColor(colour))
    for role in ("WindowText", "Text", "ButtonText"):
        palette.setColor(QPalette.ColorGroup.Disabled, getattr(QPalette.ColorRole, role), QColor("#66717f"))
    application.setStyle("Fusion")
    application.setPalette(palette)
    application.setStyleSheet(_STYLE_SHEET)
