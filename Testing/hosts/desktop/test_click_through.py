"""Reviewing with single keys, and the Compare and Dose pages."""

import time

import numpy as np
import pytest

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.structure import Structure
from OncoDLLib.core.volume import Volume
from OncoDLLib.scene.arrays import read_segment
from OncoDLLib.scene.slice_views import position_mm
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.review import Review
from Testing.support.display import click, click_item, press, reveal, settle
from Testing.support.doses import write_dose, write_plan
from Testing.support.geometry import ball, phantom, two_balls, whole_brain_of_balls

LEFT, RIGHT = "Hippocampus_L", "Hippocampus_R"


def centre_mm(window):
    node = window.views.panes["Axial"].node
    return position_mm(node, *(np.array(node.GetDimensions()[:2]) / 2))


def guide(window, name):
    shown = window.workspace.shown
    return (
        read_segment(shown.guide_node, name, shown.view.grid)
        if shown.guide_node.GetSegmentation().GetSegment(name)
        else None
    )


def click_row(window, table, row):
    click_item(reveal(table.widget), table.widget.visualItemRect(table.widget.item(row, 0)))
    settle(window.workspace)


def wait_until(condition, workspace):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        settle(workspace)


def test_three_patients_are_reviewed_by_single_keys(window, mouse, tmp_path):
    from qtpy.QtTest import QTest

    workspace, reviews = window.workspace, []
    for number in range(3):
        image = phantom(tmp_path / str(number), patient=Patient(f"Patient^{number}", f"P{number}"))
        proposal = two_balls(grid := image.volume.grid)
        proposal.doubts[LEFT] = doubt = ball(grid, (15, 0, 5), 1.9)
        reviews.append(review := Review(image))
        review.enlist()
        review.propose(proposal)
    reviews[0].close(), reviews[2].close()  # the second stays open, as in another window
    workspace.queue.look()
    wait_until(lambda: len(workspace.queue.entries) == 3, workspace)
    press(window, "N")
    review = workspace.review
    assert "P0" in window.banner.name.text() and workspace.selected == LEFT

    press(window, "U")
    assert centre_mm(window)[2] == pytest.approx(5) and guide(window, "uncertain").same_voxels(doubt)
    press(window, "Left", "O", "Question")
    assert centre_mm(window)[2] == pytest.approx(3) and not guide(window, "uncertain") and window.keys.help.isVisible()
    press(window, "P")
    mouse.drag(window, [np.array([15, 0, 3]), np.array([26, 0, 3])])
    press(window, "Escape", "B")
    assert review.records[LEFT].is_edited and guide(window, "before").same_voxels(proposal.masks[LEFT])
    press(window, "V", "4")
    assert not review.records[LEFT].is_edited and not window.keys.help.isVisible()

    window.panel.structures.comment.setFocus()
    QTest.keyClicks(window.panel.structures.comment, "a rare")
    press(window, "Down")
    window.panel.structures.comment.clearFocus()
    assert (review.records[LEFT].grade, review.records[LEFT].comment, workspace.selected) == ("4", "a rare", RIGHT)
    press(window, "R", "A")
    assert review.names_in("accepted") == [LEFT] and review.records[RIGHT].comment == ""
    click(window.panel.sign.sign_button)
    assert "Signed by" in window.panel.sign.signed.text()

    press(window, "N")
    assert "another OncoDL window" in workspace.error and workspace.review is review
    reviews[1].close()
    press(window, "N")
    assert "P2" in window.banner.name.text()
    wait_until(lambda: workspace.queue.loaded and workspace.queue.loaded.image.source.patient.id == "P1", workspace)
    ahead = workspace.queue.loaded.image
    press(window, "N")
    assert workspace.review.image is ahead
    press(window, "M")
    assert workspace.review.sign_off and "P0" in window.banner.name.text()


def test_a_metastasis_is_added_and_the_plan_that_comes_back_is_checked(window, mouse, image, tmp_path, monkeypatch):
    workspace, panel, series, grid = window.workspace, window.panel, image.source.series, image.volume.grid
    proposal = whole_brain_of_balls(grid)
    with Review(image) as review:
        review.propose(proposal)
    left = proposal.masks[LEFT]
    physician = [
        Structure("hippo left", left | ball(grid, (21, 0, 1), 5)),
        Structure("Rt Hippo", proposal.masks[RIGHT]),
    ]
    export_structures(image, physician, tmp_path / "CT", reviewed=True)
    plan_uid, spared = write_plan(tmp_path / "CT/plan.dcm", series), expand(proposal.masks["Hippocampi"], 2.5).full()
    for name, gy in (("a", 8), ("b", 12)):
        write_dose(
            tmp_path / f"CT/{name}.dcm", series, Volume(np.where(spared, gy, 31.0), grid), plan_uid, SeriesNumber=gy
        )
    mouse.drop(window, tmp_path / "CT")
    review = workspace.review

    panel.edit.name.setText("GTV")
    click(panel.edit.new_button)
    assert "Draw GTV by hand" in panel.status.next_step.text()
    press(window, "P")
    for key in ("Left", "Right", "Right"):
        press(window, key)
        if centre_mm(window)[2] != left.inner_point_mm[2]:
            mouse.drag(window, [np.array([12, 10, centre_mm(window)[2]])] * 2)
    press(window, "Escape", "L")
    assert review.masks["GTV"].voxels.any((1, 2)).tolist() == [True] * 3
    click(panel.structures.accept_all_button)
    assert "GTV touches" in panel.status.next_step.text() and review.records["PTV_3000"].state == "proposed"
    workspace.select("GTV")
    monkeypatch.setattr(window, "confirm", lambda _: True)
    click(panel.edit.delete_button)
    assert not workspace.shown.drawn_node.GetSegmentation().GetSegment("GTV") and not workspace.error

    click(panel.compare.compare_button)
    settle(workspace)
    assert (
        "left fail, right pass, both fail" in panel.compare.verdict.text()
        and "anatomical" in panel.compare.verdict.text()
    )
    click_row(window, panel.compare.list, 0)
    assert centre_mm(window)[0] == pytest.approx(25.5) and guide(window, "reference").same_voxels(physician[0].mask)

    click(panel.dose.evaluate_button)
    settle(workspace)
    assert panel.dose.verdicts.text() == "RTOG 0933: not evaluated\nNRG-CC001: not evaluated"
    assert panel.dose.scores.widget.item(0, 1).text() == "8.00 Gy" and not panel.dose.plot.pixmap().isNull()
    (line,) = window.scene.GetNodesByName("OncoDL 20 Gy")
    assert line.GetPolyData().GetBounds()[1] == pytest.approx(
        Mask.of(grid, spared).points_mm()[:, 0].max() + 0.5, abs=0.1
    )
    panel.dose.distance.setValue(0.5)
    panel.dose.region.setCurrentText("Hippocampi")
    click(panel.dose.gamma_button)
    settle(workspace)
    assert "0.00 % of" in panel.dose.gamma_result.text() and workspace.fusing.fusion.overlay.volume.modality == "GAMMA"

    monkeypatch.setattr(window, "choose_folder", lambda *_: tmp_path / "out")
    click(panel.sign.report_button)
    settle(workspace)
    page = next((tmp_path / "out").iterdir()).read_text("utf-8")
    assert "left fail" in page and "NRG-CC001" in page and "Not signed" in page
    workspace.select(LEFT)
    workspace.reviewing.apply_margin(1)
    assert workspace.checking.checks.plan is None and not guide(window, "reference") and not workspace.fusing.fusion
