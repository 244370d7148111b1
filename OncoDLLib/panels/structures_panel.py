"""The structure list, and the decisions on it."""

from typing import Any

from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.case_format import StructureRecord

_HEADINGS = ["Structure", "Volume", "State"]
_STATE_COLOURS = {"proposed": "#4f9cf0", "edited": "#d9901a", "accepted": "#2fae5f", "rejected": "#e5535f"}
_ROW_PX, _MOST_ROWS_SHOWN = 24, 10


class StructuresPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self._listed: list[StructureRecord] = []
        self._flags: list[str] = []
        self.widget, layout = widgets.section(parent, "3  Review")
        self.table = qt.QTableWidget(0, len(_HEADINGS), self.widget)
        self.table.setHorizontalHeaderLabels(_HEADINGS)
        self.table.setSelectionBehavior(qt.QAbstractItemView.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(qt.QAbstractItemView.SelectionMode.SingleSelection)
        self.table.setEditTriggers(qt.QAbstractItemView.EditTrigger.NoEditTriggers)
        self.table.setShowGrid(False)
        self.table.setTabKeyNavigation(False)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(_ROW_PX)
        header = self.table.horizontalHeader()
        header.setFixedHeight(_ROW_PX)
        header.setHighlightSections(False)
        header.setSectionResizeMode(qt.QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, qt.QHeaderView.ResizeMode.Stretch)
        self.table.cellClicked.connect(self._select_current)
        self.table.currentCellChanged.connect(self._select_current)
        self.accept_button = widgets.button(self.widget, "Accept", "accept", self._accept)
        self.reject_button = widgets.button(self.widget, "Reject", "reject", self._reject)
        self.accept_all_button = widgets.button(self.widget, "Accept all", "accept_all", self._accept_all)
        self.flags = widgets.label(self.widget, widgets.WARNING_STYLE)
        layout.addWidget(self.table)
        layout.addLayout(widgets.row(self.accept_button, self.reject_button, self.accept_all_button))
        layout.addWidget(self.flags)

    def refresh(self) -> None:
        workspace, review = self._workspace, self._workspace.review
        records = review.records if review else {}
        self.table.blockSignals(True)
        if self._listed != list(records.values()):
            self._listed = list(records.values())
            self._fill_table()
            self._flags = review.flags if review else []
        if workspace.selected in records:
            self.table.selectRow(list(records).index(workspace.selected))
        self.table.blockSignals(False)
        self.table.setVisible(bool(records))
        widgets.show_lines(self.flags, [*(review.stale_flags(workspace.fusing.fusion) if review else []), *self._flags])

        is_idle = workspace.job is None
        state = records[workspace.selected].state if workspace.selected in records else None
        is_waiting = state in ("proposed", "edited")
        widgets.set_button(
            self.accept_button, enabled=is_idle and state not in (None, "accepted"), is_next_step=is_waiting
        )
        self.reject_button.setEnabled(is_idle and state not in (None, "rejected"))
        self.accept_all_button.setEnabled(is_idle and bool(review and review.names_in("proposed", "edited")))

    def _fill_table(self) -> None:
        self.table.setRowCount(len(self._listed))
        self.table.setFixedHeight(_ROW_PX * (1 + min(len(self._listed), _MOST_ROWS_SHOWN)) + 4)
        masks = self._workspace.review.masks if self._workspace.review else {}
        for index, record in enumerate(self._listed):
            swatch = qt.QPixmap(12, 12)
            swatch.fill(qt.QColor(*record.spec.colour))
            swatch_icon = qt.QIcon(swatch)
            swatch_icon.addPixmap(swatch, qt.QIcon.Mode.Selected)  # else Qt tints it
            name = qt.QTableWidgetItem(record.name)
            name.setIcon(swatch_icon)
            volume = qt.QTableWidgetItem(f"{masks[record.name].volume_ml:.2f} mL")
            volume.setTextAlignment(qt.Qt.AlignmentFlag.AlignRight | qt.Qt.AlignmentFlag.AlignVCenter)
            state = qt.QTableWidgetItem(record.state)
            state.setForeground(qt.QBrush(qt.QColor(_STATE_COLOURS[record.state])))
            for column, item in enumerate((name, volume, state)):
                self.table.setItem(index, column, item)

    def _select_current(self) -> None:
        if 0 <= (index := self.table.currentRow()) < len(self._listed):
            self._workspace.select(self._listed[index].name)

    def _accept(self) -> None:
        self._workspace.accept_selected()

    def _reject(self) -> None:
        self._workspace.reject_selected()

    def _accept_all(self) -> None:
        self._workspace.accept_all()
