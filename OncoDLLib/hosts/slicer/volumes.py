"""Choosing a volume that is already loaded in Slicer."""

from pathlib import Path
from typing import Any

import slicer

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.scan import scan_files
from OncoDLLib.panels import widgets
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.workflow.images import sources_in

_MODALITY_TAG = "0008,0060"


class LoadedVolumePanel:
    """OncoDL reads the volume's files again, since Slicer may have reversed, resampled or transformed it."""

    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self.selector = slicer.qMRMLNodeComboBox(parent)
        self.selector.setProperty("nodeTypes", ["vtkMRMLScalarVolumeNode"])
        for name in ("addEnabled", "removeEnabled", "showChildNodeTypes"):
            self.selector.setProperty(name, False)
        self.selector.setMRMLScene(slicer.mrmlScene)
        self.use_button = widgets.button(parent, "Use this volume", "head", self._use)
        self.layout = widgets.row(self.selector, self.use_button)

    def _use(self) -> None:
        with self._workspace.action():
            node = self.selector.currentNode()
            if node and (uids := node.GetAttribute("DICOM.instanceUIDs")):
                files = _database_files(uids.split())
                self._workspace.open_found(lambda progress: sources_in(scan_files(files, progress)), files[0])
            elif node and node.GetStorageNode() and node.GetStorageNode().GetFileName():
                self._workspace.open_path(Path(node.GetStorageNode().GetFullNameFromFileName()))
            else:
                raise OncoDLError("Choose a volume that was loaded from Slicer's DICOM database or from a file.")


def _database_files(instance_uids: list[str]) -> list[Path]:
    """The volume's slices, and the structure sets, registrations and doses of their study."""
    database = slicer.dicomDatabase
    files = [database.fileForInstance(uid) for uid in instance_uids]
    if not all(file and Path(file).is_file() for file in files):
        raise OncoDLError("Some of this volume's files are missing from Slicer's DICOM database. Import them again.")
    for series in database.seriesForStudy(database.studyForSeries(database.seriesForFile(files[0]))):
        others = database.filesForSeries(series)
        if others and database.fileValue(others[0], _MODALITY_TAG) in ("RTSTRUCT", "REG", "RTDOSE"):
            files += others
    return [Path(file) for file in files]
