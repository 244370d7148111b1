"""The 3D Slicer module. Slicer loads this at start-up, so it imports nothing heavy."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# Installed, the library is beside this file; in a checkout it is one folder up, which Slicer does not search.
if not (Path(__file__).parent / "OncoDLLib").is_dir():
    sys.path.append(str(Path(__file__).resolve().parents[1]))

from OncoDLLib import DISCLAIMER
from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.hosts.slicer import dependencies


class OncoDL(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "OncoDL"
        parent.categories = ["Radiotherapy"]
        parent.dependencies = ["Markups", "Segmentations", "SegmentEditor"]
        parent.contributors = ["The OncoDL contributors"]
        parent.icon = qt.QIcon(str(RESOURCES / "Icons" / "OncoDL.png"))
        parent.helpText = (
            f"Contour the hippocampi on a head CT or T1 MR, review them, and export an RTSTRUCT. {DISCLAIMER}"
        )
        parent.acknowledgementText = "The model learnt from the label maps of SynthSeg (Billot et al. 2023)."


class OncoDLWidget(ScriptedLoadableModuleWidget):
    host: Any = None

    def setup(self) -> None:
        super().setup()
        self.install_button = qt.QPushButton("Install the Python packages that OncoDL needs")
        self.install_button.clicked.connect(self.install_packages)
        self.layout.addWidget(self.install_button)
        if dependencies.are_installed(dependencies.FOR_PANELS):
            self._add_panels()

    def install_packages(self) -> None:
        if dependencies.ensure(dependencies.FOR_PANELS):
            self._add_panels()
            self.enter()
            dependencies.offer_restart()

    def enter(self) -> None:
        if self.host:
            self.host.enter()

    def exit(self) -> None:
        if self.host:
            self.host.exit()

    def cleanup(self) -> None:
        if self.host:
            self.host.cleanup()
            self.host = None

    def _add_panels(self) -> None:
        from OncoDLLib.hosts.slicer.host import SlicerHost

        self.install_button.hide()
        self.host = SlicerHost(self.layout)


class OncoDLTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_sample_patient_from_contour_to_export()

    def test_sample_patient_from_contour_to_export(self) -> None:
        if not dependencies.ensure(dependencies.FOR_PANELS + dependencies.FOR_MODELS):
            self.skipTest("OncoDL's Python packages are not installed.")
        from OncoDLLib.hosts.slicer.self_test import run_self_test

        widget = slicer.util.getModuleWidget("OncoDL")
        if not widget.host:
            widget.install_packages()
        with tempfile.TemporaryDirectory() as folder:
            run_self_test(self, widget.host.workspace, Path(folder))
        self.delayDisplay("Test passed")
