"""Fusion, PET, existing structures, gaps and sending, in the real window."""

import shutil

import numpy as np
import pytest

from OncoDLLib.contours.metrics import dice
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from Testing.support.data import dicom_case, independent_faults
from Testing.support.display import click, settle
from Testing.support.files import rewrite, write_ct_and_mr
from Testing.support.servers import name_destination, storescp


def choose(window, widget, words):
    widget.setCurrentIndex(next(index for index in range(widget.count()) if words in widget.itemText(index)))
    settle(window.workspace)


def test_register_approve_contour_on_the_mr_and_send_on_the_ct(window, mouse, tmp_path, monkeypatch):
    truth, panel = write_ct_and_mr(tmp_path), window.panel
    with storescp(tmp_path / "tps") as port:
        name_destination(port)
        mouse.drop(window, tmp_path / "CT")
        plain = mouse.screen(window.views.panes["Axial"])
        monkeypatch.setattr(window, "choose_folder", lambda *_: tmp_path / "MR")
        click(panel.fusion.add_button)
        settle(window.workspace)
        assert "Not approved" in panel.fusion.alignment.text() and not panel.contour.contour_button.isEnabled()
        blended = mouse.screen(window.views.panes["Axial"])
        panel.fusion.checkerboard.click()
        checkered = mouse.screen(window.views.panes["Axial"])
        in_head = plain.max(-1) > 30
        assert (blended == plain)[in_head].mean() < 0.1 and 0.3 < (checkered == plain)[in_head].mean() < 0.7

        click(panel.fusion.approve_button)
        click(panel.contour.contour_button)
        settle(window.workspace)
        assert "Drawn on MR" in panel.structures.limit.text()
        click(panel.structures.accept_all_button)
        click(panel.export.echo_button)
        settle(window.workspace)
        assert "answers" in panel.status.next_step.text()
        for button in (panel.export.registration_button, panel.export.export_button):
            click(button)
            settle(window.workspace)
        assert "confirmed 1 RTSTRUCT" in panel.export.receipt.toPlainText()
    (path,), (_,) = (tmp_path / "tps").glob("RS*"), (tmp_path / "tps").glob("RG*")
    sent, review = read_structure_set(path), window.workspace.review
    assert independent_faults(path, tmp_path / "CT") == [] and review.case.history()[-1].action == "send"
    assert dice(sent.mask(sent.rois[0], review.image.source.series), truth[0]) > 0.8

    click(panel.export.export_button)
    settle(window.workspace)
    assert "cannot be reached" in panel.status.error.text() and not panel.export.receipt.isVisible()


def test_a_pet_overlay_shows_its_suv_rule_and_its_contour_lands_on_the_ct(window, mouse):
    window.workspace.open_path(dicom_case("pet-ct-mr-sts002"), modality="CT")
    settle(window.workspace)
    choose(window, window.panel.fusion.choice, "PT")
    assert "stored as SUV" in window.panel.suv.used.text() and not window.panel.fusion.approve_button.isVisible()
    choose(window, window.panel.imports.choice, "GTV_Mass_PET")
    click(window.panel.imports.import_button)
    settle(window.workspace)
    assert window.workspace.review.masks["GTV_Mass_PET"].volume_ml == pytest.approx(53, rel=0.02)
    axial = window.views.panes["Axial"]
    mouse.send_mouse(
        axial, "MouseMove", mouse.pixel_of(axial, window.workspace.review.masks["GTV_Mass_PET"].centroid_mm)
    )
    assert " HU " in window.readout.text() and " SUV " in window.readout.text()
    red, _, blue = np.moveaxis(mouse.screen(window.views.panes["Axial"]), -1, 0)
    assert (red > blue + 40).mean() > 0.02


def test_a_missing_weight_is_asked_for_and_remembered(window, mouse, tmp_path):
    folder = shutil.copytree(dicom_case("pet-suv-dro") / "DRO/DRO_0_0/PT", tmp_path / "PET")
    for path in folder.iterdir():
        rewrite(path, PatientWeight=None)
    mouse.drop(window, folder)
    panel = window.panel.suv
    assert "weight in kg" in panel.problem.text() and window.workspace.review.image.unit == "BQML"
    panel.answer.setText("70")
    click(panel.use_button)
    settle(window.workspace)
    mouse.drop(window, folder)
    assert "70 kg (entered)" in panel.used.text() and not panel.problem.isVisible()
    assert window.workspace.review.image.volume.voxels.max() == pytest.approx(4, abs=0.005)


def test_a_dose_over_a_whole_imported_set(window, mouse):
    mouse.drop(window, dicom_case("rt-prostate-uneven-ihero"))
    choose(window, window.panel.fusion.choice, "RTDOSE")
    choose(window, window.panel.imports.choice, "All of")
    click(window.panel.imports.import_button)
    settle(window.workspace)
    review = window.workspace.review
    assert len(review.names_in("proposed")) == 9 and window.workspace.error == ""
    start_mm, before = review.masks["Prostate"].inner_point_mm, dict(review.masks)
    mouse.use_tool(window, "Erase")
    mouse.drag(window, [start_mm, start_mm + np.array([30, 0, 0])])
    assert [name for name, mask in review.masks.items() if not mask.same_voxels(before[name])] == ["Prostate"]


def test_a_gap_is_shown_and_can_be_interpolated(window, mouse, image, tmp_path):
    image.source.paths[9].unlink()
    mouse.drop(window, tmp_path / "CT")
    assert "1 slice(s) are missing" in window.panel.series.notes.text()
    window.panel.series.fill_gaps.click()
    shown = window.workspace.shown.volume_node.GetImageData().GetScalarComponentAsDouble(5, 6, 9, 0)
    assert shown == pytest.approx(image.volume.voxels[[8, 10], 6, 5].mean(), abs=0.5)
