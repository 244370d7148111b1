"""A read-only table whose height fits its rows."""

from collections.abc import Callable, Sequence
from typing import Any

from OncoDLLib.core.structure import Colour
from OncoDLLib.panels.binding import qt

_ROW_PX, _MOST_COLUMNS_THAT_FIT = 22, 5
_BLUE, _AMBER, _GREEN, _RED = "#4f9cf0", "#d9901a", "#2fae5f", "#e5535f"
_STATE_COLOURS = {
    "proposed": _BLUE, "edited": _AMBER, "draw by hand": _AMBER, "accepted": _GREEN, "rejected": _RED,
    "to mark": _AMBER, "to review": _BLUE, "in review": _AMBER, "decided": _AMBER, "signed": _GREEN,
    "per protocol": _GREEN, "acceptable": _AMBER, "unacceptable": _RED, "not evaluated": _AMBER,
}  # fmt: skip


class Table:
    """The first column stretches. A state in the last is coloured."""

    def __init__(self, parent: Any, most_rows: int, on_row: Callable[[int], None] | None = None) -> None:
        self._most_rows, self._on_row = most_rows, on_row
        self._shown: object = None
        self.widget = table = qt.QTableWidget(0, 0, parent)
        table.setSelectionBehavior(qt.QAbstractItemView.SelectionBehavior.SelectRows)
        table.setSelectionMode(qt.QAbstractItemView.SelectionMode.SingleSelection)
        table.setEditTriggers(qt.QAbstractItemView.EditTrigger.NoEditTriggers)
        table.setShowGrid(False)
        table.setWordWrap(False)
        table.setTabKeyNavigation(False)
        table.verticalHeader().hide()
        table.verticalHeader().setMinimumSectionSize(_ROW_PX)
        table.verticalHeader().setDefaultSectionSize(_ROW_PX)
        table.horizontalHeader().setFixedHeight(_ROW_PX)
        table.horizontalHeader().setHighlightSections(False)
        table.cellClicked.connect(self._clicked)
        table.hide()

    @property
    def row(self) -> int:
        """The selected one, or -1."""
        table = self.widget
        return int(table.currentRow())

    def show(self, headings: Sequence[str], rows: Sequence[Sequence[str]], colours: Sequence[Colour] = ()) -> None:
        if self._shown == (headings, rows, colours):
            return
        self._shown, table = (headings, rows, colours), self.widget
        table.setColumnCount(len(headings))
        table.setHorizontalHeaderLabels(list(headings))
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeMode.ResizeToContents)
        if 0 < len(headings) <= _MOST_COLUMNS_THAT_FIT:
            table.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.ResizeMode.Stretch)
        table.setRowCount(len(rows))
        table.setFixedHeight(_ROW_PX * (1 + min(len(rows), self._most_rows)) + 4)
        table.setVisible(bool(rows))
        for row, cells in enumerate(rows):
            items = [qt.QTableWidgetItem(cell) for cell in cells]
            if colours:
                items[0].setIcon(_swatch(colours[row]))
            if cells[-1] in _STATE_COLOURS:
                items[-1].setForeground(qt.QBrush(qt.QColor(_STATE_COLOURS[cells[-1]])))
            for column, item in enumerate(items):
                if column and cells[column].lstrip("-")[:1].isdigit():
                    item.setTextAlignment(qt.Qt.AlignmentFlag.AlignRight | qt.Qt.AlignmentFlag.AlignVCenter)
                table.setItem(row, column, item)

    def select(self, row: int) -> None:
        self.widget.setCurrentCell(row, 0)

    def _clicked(self) -> None:
        if self._on_row and self.row >= 0:
            self._on_row(self.row)


def _swatch(colour: Colour) -> Any:
    pixmap = qt.QPixmap(12, 12)
    pixmap.fill(qt.QColor(*colour))
    icon = qt.QIcon(pixmap)
    icon.addPixmap(pixmap, qt.QIcon.Mode.Selected)  # else Qt tints it
    return icon
