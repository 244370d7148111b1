"""The panels' host inside Slicer."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import slicer

from OncoDLLib.hosts.slicer import dependencies
from OncoDLLib.hosts.slicer.editor import EFFECTS, EmbeddedEditor
from OncoDLLib.hosts.slicer.volumes import LoadedVolumePanel
from OncoDLLib.panels import widgets
from OncoDLLib.panels.banner import PatientBanner
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.keys import Keys
from OncoDLLib.panels.main_panel import MainPanel
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.scene import slice_views
from OncoDLLib.scene.case_scene import CaseScene
from OncoDLLib.scene.saved_work import saved_work_in
from OncoDLLib.workflow.worker import Worker

_OTHER_IMAGE = "The views show another image, so this patient's contours are hidden."


class SlicerHost:
    def __init__(self, layout: Any) -> None:
        self.workspace = Workspace(self, Worker(shutil.which("PythonSlicer") or "PythonSlicer"))
        self.panel = MainPanel(self.workspace, None)
        self.volumes = LoadedVolumePanel(self.workspace, self.panel.series.widget)
        self.panel.series.widget.layout().insertLayout(1, self.volumes.layout)
        self.editor = EmbeddedEditor(self._on_segment_chosen)
        self.undo_button = widgets.button(self.panel.edit.widget, "Undo", "undo", self.workspace.reviewing.undo)
        self.redo_button = widgets.button(self.panel.edit.widget, "Redo", "redo", self._redo)
        self.panel.edit.widget.layout().addLayout(widgets.row(self.undo_button, self.redo_button))
        self.panel.edit.widget.layout().addWidget(self.editor.widget)
        self.keys = Keys(self.workspace, slicer.util.mainWindow() or self.panel.widget)
        self.keys.set_enabled(False)
        self._hides_contours = False
        layout.addWidget(self.panel.status.widget)
        layout.addWidget(self.panel.widget)

        # The module panel scrolls; a toolbar does not.
        self.toolbar = qt.QToolBar("OncoDL patient")
        self.toolbar.setObjectName("OncoDLPatientToolBar")
        self.toolbar.toggleViewAction().setVisible(False)
        self.banner = PatientBanner(self.workspace)
        self.other_image = widgets.label(self.banner.widget, widgets.ERROR_STYLE)
        self.banner.widget.layout().addWidget(self.other_image, 2, 0, 1, 2)
        self.toolbar.addWidget(self.banner.widget)
        if window := slicer.util.mainWindow():
            window.addToolBarBreak()
            window.addToolBar(self.toolbar)
        self.toolbar.hide()

        self._recorded: tuple[object, object] = (None, None)
        self.workspace.listeners.append(self._record_work)
        self._view_observers: list[tuple[Any, int]] = []
        # A right click or Slicer's toolbar can end clicking too. The panels follow once that event is over.
        self._mode_timer = qt.QTimer(self.panel.widget)
        self._mode_timer.setSingleShot(True)
        self._mode_timer.timeout.connect(self.workspace.notify)
        interaction = self.scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
        self._observers = [
            (subject, subject.AddObserver(event, method))
            for subject, event, method in (
                (self.scene, self.scene.StartCloseEvent, self._on_scene_closing),
                (self.scene, self.scene.EndImportEvent, self._on_scene_loaded),
                (interaction, interaction.InteractionModeChangedEvent, self._on_mouse_mode_changed),
            )
        ]
        self._check_views()
        self._on_scene_loaded()

    def enter(self) -> None:
        self.toolbar.show()
        self.keys.set_enabled(True)
        if self.workspace.shown and not self._views_show(self.workspace.shown):
            self.workspace.reset_views()
        if dependencies.are_installed(dependencies.FOR_MODELS) and not self.workspace.job:
            with self.workspace.action():
                self.workspace.worker.start()

    def exit(self) -> None:
        self.editor.exit()
        self.workspace.lesioning.stop()  # else a click in another module would contour a lesion
        self.workspace.ruler.close()
        self.keys.set_enabled(False)
        self.toolbar.hide()

    def cleanup(self) -> None:
        for subject, observer in self._observers:
            subject.RemoveObserver(observer)
        self._mode_timer.stop()
        self.workspace.shut_down()
        self.exit()
        self.toolbar.deleteLater()
        self.keys.delete()

    @property
    def scene(self) -> Any:
        return slicer.mrmlScene

    @property
    def tool_names(self) -> list[str]:
        return ["Navigate", *EFFECTS, "Hide"]

    def use_tool(self, name: str) -> None:
        self._hides_contours = name == "Hide" and not self._hides_contours
        if name == "Navigate" and self.workspace.ruler.is_measuring:
            self.workspace.ruler.close()
        self.editor.use_tool(name)
        self._check_views()

    def choose_folder(self, title: str, start: Path | None) -> Path | None:
        chosen = qt.QFileDialog.getExistingDirectory(self.panel.widget, title, str(start or ""))
        return Path(chosen) if chosen else None

    def choose_file(self, title: str, name_filter: str) -> Path | None:
        chosen = qt.QFileDialog.getOpenFileName(self.panel.widget, title, "", name_filter)
        return Path(chosen) if chosen else None

    def confirm(self, question: str) -> bool:
        return bool(slicer.util.confirmYesNoDisplay(question, "OncoDL"))

    def prepare_models(self, packages: Sequence[str] = ()) -> bool:
        return dependencies.ensure([*dependencies.FOR_MODELS, *packages])

    def attach_editor(self, shown: CaseScene | None) -> None:
        self.editor.attach(shown)
        self._hides_contours = False
        for node, observer in self._view_observers:
            node.RemoveObserver(observer)
        watched = slice_views.composite_nodes(self.scene) if shown else []
        self._view_observers = [(node, node.AddObserver("ModifiedEvent", self._check_views)) for node in watched]
        self._check_views()

    def edit_segment(self, name: str | None) -> None:
        self.editor.edit_segment(name)

    def _redo(self) -> None:
        self.workspace.reviewing.undo(redo=True)

    def _record_work(self) -> None:
        review, shown = self.workspace.review, self.workspace.shown
        if review and shown and not (self._recorded[0] is shown and self._recorded[1] is review.case.record):
            self._recorded = shown, review.case.record
            shown.record_work()

    def _on_segment_chosen(self, name: str) -> None:
        if self.workspace.review and name in self.workspace.review.records and name != self.workspace.selected:
            self.workspace.select(name, centre=False)

    def _views_show(self, shown: CaseScene) -> bool:
        backgrounds = {node.GetBackgroundVolumeID() for node in slice_views.composite_nodes(self.scene)}
        return backgrounds <= {shown.volume_node.GetID(), None}

    def _check_views(self, *_: object) -> None:
        shown = self.workspace.shown if self._view_observers else None
        is_other_image = shown is not None and not self._views_show(shown)
        widgets.show_lines(self.other_image, [_OTHER_IMAGE] * is_other_image)
        if shown:
            shown.set_contours_visible(not (is_other_image or self._hides_contours))

    def _on_mouse_mode_changed(self, *_: object) -> None:
        self._mode_timer.start(0)

    def _on_scene_closing(self, *_: object) -> None:
        self.workspace.close()

    def _on_scene_loaded(self, *_: object) -> None:
        with self.workspace.action():
            ours = self.workspace.shown.nodes if self.workspace.shown else []
            if saved := saved_work_in(self.scene, apart_from=ours):
                self.workspace.open_found(saved[-1].find_source)
