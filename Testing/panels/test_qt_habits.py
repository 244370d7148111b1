"""Slicer's PythonQt cannot be installed here, so what would break under it is ruled out by reading the source."""

import ast

import pytest

from Testing.support.data import ROOT

FILES = [
    *(path for path in sorted((ROOT / "OncoDLLib/panels").glob("*.py")) if path.name != "binding.py"),
    *sorted((ROOT / "OncoDLLib/hosts/slicer").glob("*.py")),
    ROOT / "OncoDL/OncoDL.py",
]
ABSENT_OR_UNSAFE = {"Signal", "Slot", "QThread", "singleShot", "QAbstractItemModel", "QStyledItemDelegate", "exec"}
# Named like a property of some widget, but not of what they are called on.
NOT_PROPERTY_READS = ("widgets.icon", "_NOTICE.format", "table.currentRow")
SIGNALS_WITHOUT_ARGUMENTS = ("editingFinished", "returnPressed", "shortcut.activated", "timeout")


@pytest.fixture(scope="module")
def property_names(qt_application):
    from OncoDLLib.panels.binding import qt

    names = set()
    for node in (node for path in FILES for node in ast.walk(ast.parse(path.read_text("utf-8")))):
        if _is_qt_class(node) and (meta := getattr(getattr(qt, node.attr), "staticMetaObject", None)):
            names |= {meta.property(index).name() for index in range(meta.propertyCount())}
    return names


def _is_qt_class(node):
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "qt"


def breaches(source, property_names):
    nodes = list(ast.walk(ast.parse(source)))
    functions = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        if isinstance(node, ast.ClassDef) and any(map(_is_qt_class, node.bases)):
            yield f"{node.name} subclasses a Qt class"
        if isinstance(node, ast.Attribute) and node.attr in ABSENT_OR_UNSAFE:
            yield f"uses {node.attr}"
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
            continue
        if node.func.attr in property_names and not ast.unparse(node.func).endswith(NOT_PROPERTY_READS):
            yield f"calls {node.func.attr}(), which PythonQt hides behind the property"
        if node.func.attr == "connect" and not isinstance(node.args[-1], (ast.Attribute, ast.Name)):
            yield "connects something other than a method"
        if node.func.attr == "connect" and isinstance(slot := node.args[-1], ast.Name):
            signal = ast.unparse(node.func.value)
            if slot.id not in functions and not signal.endswith(SIGNALS_WITHOUT_ARGUMENTS):
                yield f"{slot.id} may be a partial, to which PythonQt passes every argument of {signal}"
        if _is_qt_class(node.func) and node.keywords:
            yield f"passes keywords to {node.func.attr}"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_source_keeps_to_what_both_bindings_share(path, property_names):
    assert list(breaches(path.read_text("utf-8"), property_names)) == []


@pytest.mark.parametrize(
    "source",
    [
        "label.text()",
        "box.currentIndex()",
        "class Panel(qt.QWidget): pass",
        "button.clicked.connect(lambda: 0)",
        "button.clicked.connect(on_click)",
        "qt.QTimer.singleShot(0, run)",
        "qt.QLabel(text='a')",
    ],
)
def test_each_kind_of_breach_is_caught(source, property_names):
    assert list(breaches(source, property_names))


def test_a_finished_job_deletes_its_timer(qt_application):
    """PythonQt's connection owns the method, out of the collector's sight, so a live timer keeps the job's result."""
    from qtpy.QtTest import QTest

    from OncoDLLib.panels.jobs import Job

    job, deleted = Job("Nothing", lambda _: None, lambda: None, can_cancel=False), []
    job._timer.destroyed.connect(lambda: deleted.append(True))
    job.abandon()
    QTest.qWait(10)
    job.abandon()
    assert deleted
