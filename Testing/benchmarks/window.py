"""The desktop app under software OpenGL. Each time runs from the event to the end of the redraw."""

import itertools
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil

from OncoDLLib.core.patient import Patient
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.workflow.images import open_image
from Testing.benchmarks.timing import compare
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case
from Testing.support.display import settle, virtual_display


def run(scratch, options):
    with virtual_display():
        from OncoDLLib.hosts.desktop.application import application
        from OncoDLLib.hosts.desktop.window import MainWindow

        qt_application = application()
        _start_up()
        window = MainWindow()
        window.show()
        for case in ("rt-headneck-ihero", "ct-gantry-tilt"):
            _review(qt_application, window, case)
        _next_patient(qt_application, window.workspace)
        _twenty_patients(window.workspace, scratch)
        window.close()


_UNTIL_DRAWN = """
import os, sys
from vtkmodules.qt.QVTKRenderWindowInteractor import QVTKRenderWindowInteractor as view
from OncoDLLib.cli.main import main
view.paintEvent = lambda self, event, paint=view.paintEvent: (paint(self, event), os._exit(0))
main()
"""


def _start_up():
    launch = [sys.executable, "-c", "import qtpy.QtWidgets\n" + _UNTIL_DRAWN]
    starts = {
        "oncodl --help": lambda: oncodl("--help"),
        "oncodl, to the first view": lambda: subprocess.run(launch, check=True),
    }
    for title, start in starts.items():
        compare(title, {"OncoDL": start}, rounds=5)


def _twenty_patients(workspace, scratch):
    """The planning CT under twenty names, each contoured, accepted and exported."""
    volume, held_gb = open_image(dicom_case("rt-headneck-ihero")).volume, []
    for number in range(20):
        write_simulated_series(volume, scratch / f"P{number}", Patient(f"P{number}", f"P{number}"))
        for act in (
            partial(workspace.open_path, scratch / f"P{number}"),
            workspace.contour,
            workspace.reviewing.accept_all,
            partial(workspace.exporting.export, scratch / "out"),
        ):
            act()
            settle(workspace)
            assert not workspace.error, workspace.error
        held_gb.append([psutil.Process(pid).memory_info().rss / 1e9 for pid in (None, workspace.worker.pid)])
    for title, held in zip(("window", "worker"), np.transpose(held_gb), strict=True):
        print(f"  The {title} after patients 1, 5, 10, 15 and 20:", *held[[0, 4, 9, 14, 19]].round(2), "GB")


def _next_patient(qt_application, workspace):
    """Between the two patients, each with its whole-brain structures, once the other has been loaded ahead."""
    from qtpy.QtTest import QTest

    seconds = {}
    workspace.host.confirm = lambda _: True
    for visit in range(8):
        if visit < 2:
            workspace.contour("whole-brain")
            settle(workspace)
        workspace.queue.look()
        QTest.qWait(2500)
        start = time.perf_counter()
        workspace.queue.step(1)
        while workspace.job:
            qt_application.processEvents()
        qt_application.processEvents()
        seconds.setdefault(workspace.review.image.volume.grid.shape[0], []).append(time.perf_counter() - start)
    for slices, times in seconds.items():
        print(f"  Next patient, {slices} slices and 15 structures, drawn: {np.median(times[1:]):.2f} s")


def _review(qt_application, window, case):
    from Testing.support import desktop

    workspace, axial = window.workspace, window.views.panes["Axial"]
    workspace.open_path(dicom_case(case))
    settle(workspace)
    workspace.contour()
    settle(workspace)
    start = time.perf_counter()
    workspace.contour()
    settle(workspace)
    print(f"  {case}: Contour pressed to contours drawn, {time.perf_counter() - start:.2f} s")

    frames = []
    observer = axial.view.render_window().AddObserver("EndEvent", lambda *_: frames.append(None))

    def drawn(act):
        frames.clear()
        act()
        while not frames:
            qt_application.processEvents()

    notches = itertools.cycle([1, 1, -1, -1])
    compare("Scroll a slice", {"OncoDL": lambda: drawn(lambda: desktop.turn_wheel(axial, next(notches)))}, rounds=39)

    desktop.use_tool(window, "Paint")
    centre_mm = workspace.review.masks["Hippocampus_L"].inner_point_mm
    path = (
        desktop.pixel_of(axial, centre_mm + 9 * np.array([np.cos(n / 7), np.sin(n / 7), 0])) for n in itertools.count()
    )
    desktop.send_mouse(axial, "MouseMove", first := next(path))
    desktop.send_mouse(axial, "MouseButtonPress", first, desktop.LEFT, desktop.LEFT)
    compare(
        "Move the brush",
        {"OncoDL": lambda: drawn(lambda: desktop.send_mouse(axial, "MouseMove", next(path), held=desktop.LEFT))},
        rounds=40,
    )
    start = time.perf_counter()
    desktop.send_mouse(axial, "MouseButtonRelease", next(path), desktop.LEFT)
    while not workspace.review.names_in("edited"):
        qt_application.processEvents()
    qt_application.processEvents()
    print(f"  End a stroke: saved, derived and drawn in {time.perf_counter() - start:.2f} s")
    axial.view.render_window().RemoveObserver(observer)
