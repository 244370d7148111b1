"""The single keys of a review, and the overlay that lists them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.lesioning import Mode
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.case_format import GRADES

TOOL_KEYS = {
    "Navigate": "Esc", "Paint": "P", "Erase": "E", "Draw": "D", "Scissors": "X", "Smooth": "S", "Islands": "I",
    "Hide": "H", "Enlarge": "F",
}  # fmt: skip
UNDO_KEYS = {"Undo": "Ctrl+Z", "Redo": "Ctrl+Y"}
_LESION_KEYS: dict[str, Mode] = {"G": "new", "J": "add", "K": "remove"}
_HELP_STYLE = "color: #e8eef6; background: #10161e; border: 1px solid #4d8fe6; border-radius: 8px; padding: 16px;"


class Keys:
    def __init__(self, workspace: Workspace, window: Any) -> None:
        self._workspace, self._window, reviewing = workspace, window, workspace.reviewing
        groups: dict[str, dict[str, Callable[[], None]]] = {
            "Next, previous structure": {
                "Down": partial(reviewing.step_structure, 1),
                "Up": partial(reviewing.step_structure, -1),
            },
            "Next, previous slice": {
                "Right": partial(reviewing.step_slice, 1),
                "Left": partial(reviewing.step_slice, -1),
            },
            "Next, previous patient": {"N": partial(workspace.queue.step, 1), "M": partial(workspace.queue.step, -1)},
            "Accept, reject": {"A": reviewing.accept, "R": reviewing.reject},
            "Grade": {grade: partial(reviewing.grade, grade) for grade in GRADES},
            "Go to the least certain slice": {"U": reviewing.go_to_least_certain},
            "Show uncertainty": {"O": self._toggle_doubt},
            "Show the contour before edits": {"B": self._toggle_before},
            "Revert to it": {"V": reviewing.revert},
            "Fill between slices": {"L": reviewing.fill_between},
            "Click a new lesion, add, remove": {
                key: partial(workspace.lesioning.pick, mode) for key, mode in _LESION_KEYS.items()
            },
            "Undo, redo": dict(
                zip(UNDO_KEYS.values(), [reviewing.undo, partial(reviewing.undo, redo=True)], strict=True)
            ),
            **{name: {TOOL_KEYS[name]: partial(self._use_tool, name)} for name in workspace.host.tool_names},
            "This list": {"?": self.toggle_help, "F1": self.toggle_help},
        }
        self._actions = {key: action for group in groups.values() for key, action in group.items()}
        self._shortcuts = []
        for key, action in self._actions.items():
            self._shortcuts.append(shortcut := qt.QShortcut(window))
            shortcut.setKey(qt.QKeySequence(key))
            shortcut.setAutoRepeat(key in ("Left", "Right"))  # a held key must not accept one structure after another
            shortcut.activated.connect(action)
        rows = (
            f"<tr><td><b>{'  '.join(keys)}</b></td><td>&nbsp;&nbsp;{title}</td></tr>" for title, keys in groups.items()
        )
        self.help = qt.QLabel(f"<table cellspacing='4'>{''.join(rows)}</table>", window)
        self.help.setStyleSheet(_HELP_STYLE)
        self.help.setAttribute(qt.Qt.WidgetAttribute.WA_NativeWindow)  # else the views' own windows cover it
        self.help.hide()

    def set_enabled(self, enabled: bool) -> None:
        for shortcut in self._shortcuts:
            shortcut.setEnabled(enabled)
        self.help.hide()

    def delete(self) -> None:
        self.set_enabled(False)
        for one in (*self._shortcuts, self.help):
            one.deleteLater()

    def toggle_help(self) -> None:
        self.help.adjustSize()
        self.help.move(*((self._window.property(side) - self.help.property(side)) // 2 for side in ("width", "height")))
        self.help.setVisible(self.help.isHidden())
        self.help.raise_()

    def _use_tool(self, name: str) -> None:
        self.help.hide()
        if self._workspace.lesioning.mode and name not in ("Hide", "Enlarge"):
            self._workspace.lesioning.pick(None)
        self._workspace.host.use_tool(name)

    def _toggle_doubt(self) -> None:
        reviewing = self._workspace.reviewing
        reviewing.show_guides(doubt=not reviewing.shows_doubt, before=reviewing.shows_before)

    def _toggle_before(self) -> None:
        reviewing = self._workspace.reviewing
        reviewing.show_guides(doubt=reviewing.shows_doubt, before=not reviewing.shows_before)
