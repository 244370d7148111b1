"""Stand-ins for what only the Slicer application has. MRML, segmentations and the editor's logic are real.

Each offers only members that Slicer 5.12's own source exposes to Python, so a misspelt call fails here too.
"""

import importlib.metadata
import importlib.util
import shutil
import sys
import types
import unittest
from pathlib import Path

import pydicom
import slicer
from packaging.requirements import Requirement
from qtpy import QtWidgets
from qtpy.QtTest import QTest

from OncoDLLib.panels.binding import qt
from Testing.support.data import ROOT
from Testing.support.mrml import SlicerScene, editor_logic


class _Properties(QtWidgets.QWidget):
    KNOWN = ()

    def setProperty(self, name, value):
        assert name in self.KNOWN, name
        return super().setProperty(name, value)


class SegmentEditorWidget(_Properties):
    KNOWN = (
        "segmentationNodeSelectorVisible", "sourceVolumeNodeSelectorVisible", "maskingSectionVisible",
        "specifyGeometryButtonVisible", "addRemoveSegmentButtonsVisible", "switchToSegmentationsButtonVisible",
        "unorderedEffectsVisible",
    )  # fmt: skip

    def __init__(self):
        super().__init__()
        self.logic = editor_logic(slicer.mrmlScene)
        self.is_read_only = False

    def connect(self, signature, method):
        assert signature == "currentSegmentIDChanged(QString)"
        self.on_segment_changed = method

    def setMRMLSegmentEditorNode(self, node):
        self.logic.SetSegmentEditorNode(node)

    def setMRMLScene(self, scene):
        assert self.logic.GetSegmentEditorNode() and scene is self.logic.GetMRMLScene()

    def setSegmentationNode(self, node):
        self.logic.SetSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        self.logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, name):
        self.logic.GetSegmentEditorNode().SetSelectedSegmentID(name)

    def currentSegmentID(self):
        return self.logic.GetCurrentSegmentID()

    def setUndoEnabled(self, enabled): ...

    def setMaximumNumberOfUndoStates(self, count):
        self.logic.SetMaximumNumberOfUndoStates(count)

    def setReadOnly(self, is_read_only):
        self.is_read_only = is_read_only

    def effectByName(self, name):
        assert name in self.effect_names
        return name

    def setEffectNameOrder(self, names):
        self.effect_names = names

    def setActiveEffect(self, effect):
        self.effect = effect

    def removeViewObservations(self): ...


class NodeComboBox(_Properties):
    KNOWN = ("nodeTypes", "addEnabled", "removeEnabled", "showChildNodeTypes")
    chosen = None

    def setMRMLScene(self, scene): ...

    def currentNode(self):
        return self.chosen


class DicomDatabase:
    def __init__(self, folder):
        self._files = {str(path): pydicom.dcmread(path, stop_before_pixels=True) for path in folder.rglob("*.dcm")}

    def _where(self, keyword, value):
        return [file for file, header in self._files.items() if header.get(keyword) == value]

    def fileForInstance(self, uid):
        return next(iter(self._where("SOPInstanceUID", uid)), "")

    def filesForSeries(self, uid):
        return tuple(self._where("SeriesInstanceUID", uid))

    def seriesForFile(self, file):
        return self._files[file].SeriesInstanceUID

    def studyForSeries(self, uid):
        return self._files[self.filesForSeries(uid)[0]].StudyInstanceUID

    def seriesForStudy(self, uid):
        return tuple({self.seriesForFile(file) for file in self._where("StudyInstanceUID", uid)})

    def fileValue(self, file, tag):
        return self._files[file][tag.replace(",", "")].value


class Packaging(types.ModuleType):
    """Pretends that the packages in `missing` are not installed, and answers the user's question with `agrees`."""

    def __init__(self):
        super().__init__("slicer.packaging")
        self.missing, self.agrees, self.constraints = set(), True, []

    def pip_check(self, requirements):
        wanted = [Requirement(text) for text in requirements]
        return all(r.name not in self.missing and importlib.metadata.version(r.name) in r.specifier for r in wanted)

    def pip_ensure(self, requirements, constraints, requester):
        if not self.agrees:
            raise RuntimeError("User declined package installation")
        self.constraints = Path(constraints).read_text().split()
        self.missing -= {Requirement(text).name for text in requirements}


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self): ...


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message): ...


class SlicerApplication:
    def __init__(self, monkeypatch, folder):
        self.mrml, self.packaging, self.widget = SlicerScene(folder / "cache"), Packaging(), None
        self.window = QtWidgets.QMainWindow()
        self.window.show()
        stand_ins = {
            "qt": qt,
            "slicer.packaging": self.packaging,
            "slicer.ScriptedLoadableModule": sys.modules[__name__],
            "qSlicerSegmentationsModuleWidgetsPythonQt": types.SimpleNamespace(
                qMRMLSegmentEditorWidget=SegmentEditorWidget
            ),
        }
        for name, module in stand_ins.items():
            monkeypatch.setitem(sys.modules, name, module)
        members = {
            "mrmlScene": self.mrml.scene,
            "packaging": self.packaging,
            "qMRMLNodeComboBox": NodeComboBox,
            "app": types.SimpleNamespace(processEvents=lambda: QTest.qWait(5)),
            "util": types.SimpleNamespace(
                mainWindow=lambda: self.window,
                confirmYesNoDisplay=lambda *_: True,
                getModuleWidget=lambda _: self.widget,
            ),
        }
        for name, member in members.items():
            monkeypatch.setattr(slicer, name, member, raising=False)
        monkeypatch.setattr(
            shutil,
            "which",
            lambda name, which=shutil.which, **k: which(name.replace("PythonSlicer", sys.executable), **k),
        )

    def open_module(self):
        spec = importlib.util.spec_from_file_location("OncoDL", ROOT / "OncoDL/OncoDL.py")
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        self.window.setCentralWidget(parent := QtWidgets.QWidget())
        QtWidgets.QVBoxLayout(parent)
        self.widget = self.module.OncoDLWidget(parent)
        self.widget.setup()
        self.widget.enter()
        QTest.qWait(20)
        return self.widget.host

    def close_module(self):
        if self.widget:
            self.widget.exit()
            self.widget.cleanup()
            self.widget = None
