"""The few kinds of widget that the panels are made of."""

import re
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any
from xml.etree.ElementTree import Element, tostring

from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.panels.binding import qt

# Each carries its own background, so it reads on Slicer's light theme and on the app's dark one.
_NOTICE = "border-radius: 4px; padding: 6px 8px; color: {}; background: {};"
STEP_STYLE = _NOTICE.format("#dcecff", "#1c3a5e")
WARNING_STYLE = _NOTICE.format("#ffe2a8", "#4a3812")
ERROR_STYLE = _NOTICE.format("#ffdcdc", "#65222a")
SUCCESS_STYLE = _NOTICE.format("#d3f3dc", "#1b422b")
_PRIMARY_STYLE = (
    "QPushButton:enabled { color: white; background: #1d63c0; border: 1px solid #4d8fe6; border-radius: 4px;"
    " padding: 6px 10px; font-weight: 600; } QPushButton:hover { background: #2673d9; }"
)


def icon(name: str) -> Any:
    return qt.QIcon(str(RESOURCES / "Icons" / f"{name}.svg"))


def label(parent: Any, style: str = "") -> Any:
    """Plain text only: names and paths must never be read as markup."""
    widget = qt.QLabel(parent)
    widget.setTextFormat(qt.Qt.TextFormat.PlainText)
    widget.setWordWrap(True)
    widget.setTextInteractionFlags(qt.Qt.TextInteractionFlag.TextSelectableByMouse)
    widget.setMinimumWidth(1)  # a long word must not widen the panel
    widget.setStyleSheet(style)
    return widget


def show_lines(widget: Any, lines: Iterable[str]) -> None:
    """Set a label's lines, and hide it when there are none."""
    text = "\n".join(filter(None, lines))
    widget.setText(text)
    widget.setVisible(bool(text))


def _connect(signal: Any, act: Callable[[], None]) -> None:
    """PythonQt drops a signal's surplus arguments for a function, but not for a partial."""

    def slot() -> None:
        act()

    signal.connect(slot)


def button(parent: Any, text: str, icon_name: str, on_click: Callable[[], None]) -> Any:
    widget = qt.QPushButton(text, parent)
    if icon_name:
        widget.setIcon(icon(icon_name))
    _connect(widget.clicked, on_click)
    return widget


def switch(parent: Any, text: str, on_click: Callable[[], None]) -> Any:
    widget = qt.QCheckBox(text, parent)
    _connect(widget.clicked, on_click)
    return widget


def field(parent: Any, hint: str, on_entered: Callable[[], None] | None = None) -> Any:
    widget = qt.QLineEdit(parent)
    widget.setPlaceholderText(hint)
    widget.setFocusPolicy(qt.Qt.FocusPolicy.ClickFocus)  # never by itself, where it would swallow the single keys
    if on_entered:
        widget.editingFinished.connect(on_entered)
    return widget


def words_in(text_field: Any) -> list[str]:
    """Split at spaces, semicolons and commas, but for a decimal comma."""
    return [word for word in re.split(r"[\s;]+|,(?!\d)", text_field.property("text")) if word]


def number(parent: Any, value: float, low: float, high: float, unit: str) -> Any:
    widget = qt.QDoubleSpinBox(parent)
    widget.setDecimals(1)
    widget.setRange(low, high)
    widget.setValue(value)
    widget.setSuffix(unit)
    widget.setFocusPolicy(qt.Qt.FocusPolicy.ClickFocus)
    return widget


def slider(parent: Any, low: int, high: int, on_change: Callable[[], None]) -> Any:
    widget = qt.QSlider(qt.Qt.Orientation.Horizontal, parent)
    widget.setRange(low, high)
    _connect(widget.valueChanged, on_change)
    return widget


def set_value(widget: Any, value: int) -> None:
    """This does not count as the user's change."""
    widget.blockSignals(True)
    widget.setValue(value)
    widget.blockSignals(False)


def show_drawing(picture: Any, svg: Element) -> None:
    """Drawn at twice its size, for dense screens."""
    doubled = copy(svg)
    doubled.attrib = svg.attrib | {side: str(2 * int(svg.attrib[side])) for side in ("width", "height")}
    show_picture(picture, tostring(doubled, "utf-8"), "SVG")


def show_picture(picture: Any, doubled: bytes, file_format: str = "PNG", width_px: int = 0) -> None:
    pixmap = qt.QPixmap()
    pixmap.loadFromData(qt.QByteArray(doubled), file_format)
    if width_px:
        pixmap = pixmap.scaledToWidth(2 * width_px, qt.Qt.TransformationMode.SmoothTransformation)
    pixmap.setDevicePixelRatio(2)
    picture.setPixmap(pixmap)
    picture.setMinimumWidth(1)


def set_button(widget: Any, *, enabled: bool, is_next_step: bool = False) -> None:
    widget.setEnabled(enabled)
    style = _PRIMARY_STYLE if is_next_step else ""
    if widget.property("styleSheet") != style:
        widget.setStyleSheet(style)


def choice(parent: Any, on_change: Callable[[], None] | None = None) -> Any:
    widget = qt.QComboBox(parent)
    widget.setSizeAdjustPolicy(qt.QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(10)
    if on_change:
        # Not currentIndexChanged: Qt 5 overloads it, and PythonQt then needs a signature.
        _connect(widget.currentTextChanged, on_change)
    return widget


def set_choices(widget: Any, titles: list[str]) -> None:
    """Like set_chosen, this does not count as the user's change."""
    widget.blockSignals(True)
    widget.clear()
    # Qt signals a change of text, so two entries must never read alike.
    widget.addItems(
        [title if title not in titles[:index] else f"{title} [{index}]" for index, title in enumerate(titles)]
    )
    widget.blockSignals(False)


def set_chosen(widget: Any, index: int) -> None:
    widget.blockSignals(True)
    widget.setCurrentIndex(index)
    widget.blockSignals(False)


def column(parent: Any) -> Any:
    layout = qt.QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    return layout


def row(*widgets: Any) -> Any:
    layout = qt.QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def form(fields: Mapping[str, Any]) -> Any:
    layout = qt.QFormLayout()
    layout.setFieldGrowthPolicy(qt.QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for title, widget in fields.items():
        layout.addRow(title, widget)
    return layout


def section(parent: Any, title: str) -> tuple[Any, Any]:
    box = qt.QGroupBox(title, parent)
    return box, qt.QVBoxLayout(box)
