"""The real window on a virtual screen, used with the mouse."""

import subprocess
import sys

import numpy as np
import pytest

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.patient import Patient
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.review import Review
from Testing.support.data import ROOT, dicom_case, independent_faults
from Testing.support.display import click, click_item, settle
from Testing.support.geometry import phantom

LEFT, RIGHT = "Hippocampus_L", "Hippocampus_R"


@pytest.fixture
def balls(window, mouse, review, tmp_path):
    review.close()
    mouse.drop(window, tmp_path / "CT")
    return window.workspace.review


def listed(window):
    table = window.panel.structures.list.widget
    return [[table.item(row, column).text() for column in range(3)] for row in range(table.rowCount())]


def columns_of(pixels, colour):
    return np.argwhere(np.abs(pixels - colour).max(-1) < 4)[:, 1]


@pytest.mark.parametrize("case", ["rt-headneck-ihero", "ct-gantry-tilt"])
def test_open_contour_correct_accept_and_export(window, mouse, monkeypatch, tmp_path, case):
    mouse.drop(window, dicom_case(case))
    review, axial = window.workspace.review, window.views.panes["Axial"]
    series = review.image.source.series
    assert series.patient.id in window.banner.name.text() and not window.panel.export.export_button.isEnabled()
    click(window.panel.contour.contour_button)
    assert window.panel.status.progress.isVisible()
    settle(window.workspace)
    assert [row[2] for row in listed(window)] == [
        "proposed"
    ] * 4 and "RTOG 0933" in window.panel.structures.limit.text()
    assert [text.GetInput() for text in axial.texts[:4]] == ["R", "L", "P", "A"]
    assert columns_of(mouse.screen(axial), (64, 200, 255)).max() < columns_of(mouse.screen(axial), (255, 176, 46)).min()

    proposed = dict(review.masks)
    start_mm = proposed[LEFT].inner_point_mm
    mouse.use_tool(window, "Paint")
    mouse.drag(window, [start_mm, start_mm + np.array([16, 0, 0])])
    added = review.masks[LEFT] - proposed[LEFT]
    assert added.voxels.shape[0] == 1 and added.start[0] == round(series.grid.to_index(start_mm)[0])
    assert added.points_mm()[:, 0].max() == pytest.approx(start_mm[0] + 18, abs=1.5)
    assert added.centroid_mm[1] == pytest.approx(start_mm[1], abs=1.5)
    assert [row[2] for row in listed(window)] == ["edited", "proposed", "edited", "edited"]

    for _ in range(4):
        click(window.panel.structures.accept_button)
    monkeypatch.setattr(window, "choose_folder", lambda *_: tmp_path)
    click(window.panel.export.export_button)
    settle(window.workspace)
    (path,) = tmp_path.iterdir()
    exported = read_structure_set(path)
    left, right, _, zone = (exported.mask(roi, series) for roi in exported.rois)
    assert left.same_voxels(proposed[LEFT] | added) and right.same_voxels(proposed[RIGHT])
    assert zone.same_voxels(expand(left | right, 5))
    assert independent_faults(path, dicom_case(case)) == [] and path.name in window.panel.export.receipt.toPlainText()

    mouse.select_row(window, 0)
    mouse.use_tool(window, "Undo")
    assert review.masks[LEFT].same_voxels(proposed[LEFT]) and not window.panel.export.receipt.isVisible()


def loop(centre_mm, radius_mm):
    return [centre_mm + radius_mm * np.array([np.cos(turn), np.sin(turn), 0]) for turn in np.linspace(0, 6.2, 16)]


def test_each_tool_edits_only_the_selected_structure(window, mouse, balls):
    left, right = balls.masks[LEFT], balls.masks[RIGHT]
    middle_mm = left.inner_point_mm
    over_right_mm = np.array([-15, 2, middle_mm[2]])

    mouse.use_tool(window, "Draw")
    mouse.drag(window, loop(over_right_mm, 4))
    drawn = balls.masks[LEFT] - left
    assert drawn.voxels.shape[0] == 1 and drawn.voxels.sum() == pytest.approx(np.pi * 16, rel=0.2)
    assert np.allclose(drawn.centroid_mm, over_right_mm, atol=0.8)
    assert "Part of Hippocampus_L" in window.panel.structures.flags.text()
    mouse.use_tool(window, "Islands")
    assert balls.masks[LEFT].same_voxels(left)

    mouse.use_tool(window, "Erase")
    mouse.drag(window, [over_right_mm, middle_mm])
    erased = balls.masks[LEFT]
    assert (left - erased).voxels.shape[0] == 1 and (erased - left).is_empty
    mouse.use_tool(window, "Scissors")
    mouse.drag(window, loop(middle_mm + np.array([4, 0, 0]), 2))
    cut = balls.masks[LEFT]
    assert (erased - cut).voxels.shape[0] >= 3
    mouse.use_tool(window, "Smooth")
    assert not balls.masks[LEFT].same_voxels(cut) and balls.masks[LEFT].volume_ml > 0.6 * cut.volume_ml

    for tool, expected in (("Undo", cut), ("Undo", erased), ("Redo", cut)):
        mouse.use_tool(window, tool)
        assert balls.masks[LEFT].same_voxels(expected)
    assert balls.masks[RIGHT].same_voxels(right) and listed(window)[1][2] == "proposed"
    mouse.select_row(window, 3)
    assert not window.tools.named["Paint"].isEnabled() and "follows" in window.hint.text()


def test_views_centre_scroll_pan_zoom_and_read_out(window, mouse, balls):
    from qtpy.QtCore import Qt

    from OncoDLLib.scene.slice_views import position_mm

    axial, volume = window.views.panes["Axial"], balls.image.volume

    def centre_mm(pane=axial):
        return position_mm(pane.node, *(np.array(pane.node.GetDimensions()[:2]) / 2))

    mouse.select_row(window, 1)
    target_mm = balls.masks[RIGHT].inner_point_mm
    assert all(
        np.allclose(centre_mm(pane), target_mm, atol=0.5) for pane in window.views.panes.values() if pane.is_slice
    )
    mouse.send_mouse(axial, "MouseMove", mouse.pixel_of(axial, volume.grid.to_patient((9, 30, 40))))
    k = round(volume.grid.to_index(target_mm)[0])
    assert window.readout.text().startswith(f"{volume.voxels[k, 30, 40]} HU")

    mouse.turn_wheel(axial, 2)
    assert centre_mm()[2] == pytest.approx(target_mm[2] + 4) and axial.texts[4].GetInput() == f"Axial  {k + 3} / 20"
    mouse.drag(window, [centre_mm(), centre_mm() + np.array([10, 0, 0])], button=Qt.MouseButton.MiddleButton)
    assert centre_mm()[0] == pytest.approx(target_mm[0] - 10, abs=1)
    field_mm = axial.node.GetFieldOfView()[0]
    mouse.turn_wheel(axial, 1, Qt.KeyboardModifier.ControlModifier)
    assert axial.node.GetFieldOfView()[0] < field_mm

    display = window.workspace.shown.volume_node.GetDisplayNode()
    assert (display.GetWindow(), display.GetLevel()) == (80, 40)
    window.tools.window_choice.textActivated.emit("Bone")
    assert display.GetWindow() == 1800


def test_several_series_wait_for_a_choice_and_names_stay_text(window, mouse, review, tmp_path):
    from qtpy.QtCore import Qt

    review.close()
    phantom(tmp_path / "other", patient=Patient("<h1>Other</h1>", "P-2"))
    mouse.drop(window, tmp_path)
    choices = window.panel.series.series_list
    assert choices.count() == 2 and window.workspace.review is None
    for row, name, structures in ((0, "Phantom, Test", 4), (1, "<h1>Other</h1>", 0), (0, "Phantom, Test", 4)):
        if choices.isVisible():
            click_item(choices, choices.visualItemRect(choices.item(row)))
        else:
            window.panel.series.series_choice.setCurrentIndex(row)
        settle(window.workspace)
        assert window.banner.name.text().startswith(name) and len(listed(window)) == structures
        assert window.scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 3
    assert window.banner.name.textFormat() == Qt.TextFormat.PlainText


def test_refusals_and_cancelling_lose_nothing(window, mouse, balls, monkeypatch, tmp_path, demo_folder):
    (tmp_path / "empty").mkdir()
    mouse.drop(window, tmp_path / "empty")
    assert "no 3D image" in window.panel.status.error.text() and window.workspace.review is balls
    click(window.panel.contour.contour_button)
    settle(window.workspace)
    assert "not a head scan" in window.panel.status.error.text() and len(listed(window)) == 4
    click(window.panel.structures.reject_button)
    monkeypatch.setattr(window, "confirm", lambda _: False)
    click(window.panel.contour.contour_button)
    assert window.workspace.job is None and listed(window)[0][2] == "rejected"

    mouse.drop(window, demo_folder)
    click(window.panel.contour.contour_button)
    click(window.panel.status.cancel_button)
    settle(window.workspace)
    assert listed(window) == [] and not window.panel.status.error.isVisible()
    click(window.panel.contour.contour_button)
    settle(window.workspace)
    assert len(listed(window)) == 4


PAINT_AND_WAIT = """
import pathlib, sys, time
from OncoDLLib.hosts.desktop.application import application
from OncoDLLib.hosts.desktop.window import MainWindow
from Testing.support import desktop
application = application()
window = MainWindow()
window.show()
window.workspace.open_path(pathlib.Path(sys.argv[1]))
desktop.settle(window.workspace)
start_mm = window.workspace.review.masks["Hippocampus_L"].inner_point_mm
desktop.use_tool(window, "Paint")
desktop.drag(window, [start_mm, start_mm + (12, 0, 0)])
print("painted; torch loaded:", "torch" in sys.modules, flush=True)
time.sleep(99)
"""


def test_a_stroke_survives_the_window_being_killed(one_window, review, tmp_path):
    review.close()
    with subprocess.Popen(
        [sys.executable, "-c", PAINT_AND_WAIT, tmp_path / "CT"], stdout=subprocess.PIPE, cwd=ROOT
    ) as app:
        said = app.stdout.readline()
        app.kill()
    assert said.strip() == b"painted; torch loaded: False"
    with Review(review.image) as reopened:
        assert (
            reopened.records[LEFT].state == "edited" and reopened.masks[LEFT].volume_ml > review.masks[LEFT].volume_ml
        )
