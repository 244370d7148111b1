"""The desktop app under software OpenGL. Each time runs from the event to the end of the redraw."""

import itertools
import time

import numpy as np

from Testing.benchmarks.timing import compare
from Testing.support.data import dicom_case
from Testing.support.display import settle, virtual_display


def run(scratch, options):
    with virtual_display():
        from OncoDLLib.hosts.desktop.window import MainWindow, application

        qt_application, window = application(), MainWindow()
        window.show()
        for case in ("rt-headneck-ihero", "ct-gantry-tilt"):
            _review(qt_application, window, case)
        _next_patient(qt_application, window.workspace)
        window.close()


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
