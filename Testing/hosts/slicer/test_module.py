import importlib.metadata
import importlib.util
import shutil
import subprocess
import tomllib
import types

import numpy as np
import pytest
from pydicom.uid import PositronEmissionTomographyImageStorage

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dicom.series_writer import write_simulated_series
from Testing.support.data import ROOT, dicom_case, independent_faults, require
from Testing.support.display import click, reveal, settle
from Testing.support.files import rewrite
from Testing.support.geometry import PATIENT, axial_grid, ball

LEFT, RIGHT = "Hippocampus_L", "Hippocampus_R"


@pytest.fixture
def application(qt_application, monkeypatch, tmp_path):
    require(importlib.util.find_spec("slicer"), "slicer-core")
    from Testing.support.slicer_application import SlicerApplication

    running = SlicerApplication(monkeypatch, tmp_path)
    yield running
    running.close_module()


@pytest.fixture
def host(application, review, tmp_path):
    """The module, with the phantom and its two balls open."""
    review.close()
    opened = application.open_module()
    opened.workspace.open_path(tmp_path / "CT")
    settle(opened.workspace)
    return opened


def paint(host, segment, stroke, mode="Add"):
    from Testing.support import mrml

    mrml.paint(host.editor.widget.logic, segment, stroke, mode)
    settle(host.workspace)


def states(host):
    return [record.state for record in host.workspace.review.records.values()]


def test_from_the_dicom_database_to_a_checked_export(application, monkeypatch, planning_ct, tmp_path):
    import slicer

    from Testing.support.slicer_application import DicomDatabase

    case, series = dicom_case("rt-headneck-ihero"), planning_ct.source.series
    monkeypatch.setattr(slicer, "dicomDatabase", DicomDatabase(case), raising=False)
    loaded = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    loaded.SetAttribute("DICOM.instanceUIDs", " ".join(one.uid for one in reversed(series.slices)))
    host = application.open_module()
    host.volumes.selector.chosen = loaded
    click(host.volumes.use_button)
    settle(host.workspace)
    assert host.toolbar.isVisible() and "ART13T01" in host.banner.name.text()
    assert host.panel.export.kind_choice.count() == 5

    click(host.panel.contour.contour_button)
    settle(host.workspace)
    proposed = host.workspace.review.masks[LEFT]
    stroke = ball(series.grid, proposed.inner_point_mm + np.array([7, 0, 0]), 4)
    assert host.editor.widget.currentSegmentID() == LEFT
    paint(host, LEFT, stroke)
    click(host.panel.structures.accept_all_button)
    monkeypatch.setattr(host, "choose_folder", lambda *_: tmp_path / "out")
    click(host.panel.export.export_button)
    settle(host.workspace)

    (path,) = (tmp_path / "out").iterdir()
    exported = read_structure_set(path)
    assert len(exported.rois) == 4 and exported.mask(exported.rois[0], series).same_voxels(proposed | stroke)
    assert independent_faults(path, case) == []


def test_painting_over_another_structure_does_not_cut_it_and_undo_restores(host):
    review = host.workspace.review
    left, right = review.masks[LEFT], review.masks[RIGHT]
    host.workspace.reviewing.accept_all()
    paint(host, LEFT, right)
    assert review.masks[RIGHT].same_voxels(right) and review.masks[LEFT].same_voxels(left | right)
    assert states(host)[:2] == ["edited", "accepted"] and "accepted" not in states(host)[2:]
    click(host.undo_button)
    settle(host.workspace)
    assert review.masks[LEFT].same_voxels(left) and review.masks["Hippocampi_PRV05"].same_voxels(
        expand(left | right, 5)
    )
    click(host.redo_button)
    settle(host.workspace)
    assert review.masks[LEFT].same_voxels(left | right)


def test_the_two_structure_lists_follow_each_other(host):
    host.editor.widget.setCurrentSegmentID(RIGHT)
    host.editor.widget.on_segment_changed()
    assert host.panel.structures.list.row == 1
    host.workspace.select("Hippocampi")
    assert host.editor.widget.is_read_only


@pytest.mark.parametrize("on_another_machine", [False, True])
def test_the_work_survives_saving_closing_and_loading_the_scene(host, tmp_path, monkeypatch, on_another_machine):
    scene, bundle = host.scene, str(tmp_path / "scene.mrb")
    paint(host, LEFT, ball(host.workspace.shown.view.grid, (20, 6, 0), 4))
    host.workspace.reviewing.accept()
    edited = host.workspace.review.masks[LEFT]
    segmentations = scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode")
    assert scene.WriteToMRB(bundle)
    scene.Clear(0)
    assert host.workspace.review is None and host.banner.name.text() == "No patient open"
    if on_another_machine:
        monkeypatch.setenv("ONCODL_HOME", str(tmp_path / "elsewhere"))
    assert scene.ReadFromMRB(bundle, False)
    settle(host.workspace)
    assert states(host) == ["accepted", "proposed", "edited", "edited"]
    assert host.workspace.review.masks[LEFT].same_voxels(edited)
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == segmentations
    right = host.workspace.review.masks[RIGHT]
    paint(host, LEFT, right)
    assert host.workspace.review.masks[RIGHT].same_voxels(right)


def test_a_scene_whose_images_moved_says_so_and_keeps_its_work(host, tmp_path, monkeypatch):
    host.workspace.reviewing.accept_all()
    assert host.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    host.scene.Clear(0)
    shutil.move(tmp_path / "CT", tmp_path / "moved")
    monkeypatch.setenv("ONCODL_HOME", str(tmp_path / "elsewhere"))
    host.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    settle(host.workspace)
    assert "images are not in" in host.panel.status.error.text()
    host.workspace.open_path(tmp_path / "moved")
    settle(host.workspace)
    assert set(states(host)) == {"accepted"}


def test_contours_are_hidden_over_any_other_image(host):
    other = host.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    display = host.workspace.shown.drawn_node.GetDisplayNode()
    host.scene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode").SetBackgroundVolumeID(other.GetID())
    assert not display.GetVisibility() and host.other_image.isVisible()
    host.exit()
    assert not host.toolbar.isVisible()
    host.enter()
    assert display.GetVisibility() and not host.other_image.isVisible()


def test_erasing_everything_cannot_be_accepted(host):
    grid = host.workspace.shown.view.grid
    paint(host, LEFT, Mask.of(grid, np.ones(grid.shape)), "Remove")
    click(host.panel.structures.accept_button)
    assert "is empty" in host.panel.status.error.text() and states(host)[0] == "edited"


def test_packages_are_installed_only_on_request_and_replace_nothing(application, review, tmp_path):
    review.close()
    packaging = application.packaging
    packaging.missing, packaging.agrees = {"pydantic", "torch"}, False
    assert application.open_module() is None
    click(application.widget.install_button)
    assert application.widget.host is None
    packaging.agrees = True
    click(application.widget.install_button)
    pins = {pin.lower() for pin in packaging.constraints}
    assert {
        f"{name}=={importlib.metadata.version(name)}" for name in ("numpy", "scipy", "vtk", "simpleitk", "pydicom")
    } <= pins

    workspace, packaging.agrees = application.widget.host.workspace, False
    workspace.open_path(tmp_path / "CT")
    settle(workspace)
    workspace.contour()
    assert packaging.missing == {"torch"} and workspace.job is None


def test_only_what_is_missing_may_change(application):
    from OncoDLLib.hosts.slicer.dependencies import ensure

    application.packaging.missing = {"SimpleITK"}
    assert ensure(["numpy>=2,<99", "SimpleITK>=2"])
    pinned = {pin.partition("==")[0].lower() for pin in application.packaging.constraints}
    assert "numpy" in pinned and "simpleitk" not in pinned


def test_a_restart_is_offered_while_pydicom_has_not_found_gdcm(application, monkeypatch):
    import slicer

    from OncoDLLib.hosts.slicer.dependencies import offer_restart

    restarts = []
    monkeypatch.setattr(slicer.util, "restart", lambda: restarts.append(True), raising=False)
    offer_restart()
    assert not restarts
    application.packaging.missing = {"python-gdcm"}
    application.open_module()
    monkeypatch.setattr("pydicom.pixels.get_decoder", lambda _: types.SimpleNamespace(is_available=False))
    click(application.widget.install_button)
    assert restarts


def test_a_failed_download_is_reported_and_can_be_tried_again(application, monkeypatch):
    import slicer

    def fail(*_, **__):
        raise subprocess.CalledProcessError(1, "pip")

    application.packaging.missing, shown = {"pydantic"}, []
    application.open_module()
    with monkeypatch.context() as broken:
        broken.setattr(application.packaging, "pip_ensure", fail)
        broken.setattr(slicer.util, "errorDisplay", shown.append, raising=False)
        click(application.widget.install_button)
    assert "could not install" in shown[0] and application.widget.host is None
    click(application.widget.install_button)
    assert application.widget.host


def test_it_asks_for_every_dependency_that_slicer_lacks(application):
    from OncoDLLib.hosts.slicer.dependencies import FOR_MODELS, FOR_PANELS

    declared = set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    bundled_or_unused = {"numpy", "scipy", "SimpleITK", "pydicom", "pillow", "highdicom", "rich", "typer", "joblib"}
    assert {one for one in declared if one.partition(">")[0] not in bundled_or_unused} == {*FOR_PANELS, *FOR_MODELS}


def test_the_modules_self_test_passes(application):
    application.open_module()
    parent = types.SimpleNamespace()
    application.module.OncoDL(parent)
    assert not parent.icon.isNull()
    application.module.OncoDLTest().runTest()


def test_the_ruler_measures_between_two_placed_points(host):
    lengths_mm = []
    host.workspace.ruler.measure(lengths_mm.append)
    assert host.workspace.ruler.is_measuring
    line = host.scene.GetFirstNodeByClass("vtkMRMLMarkupsLineNode")
    for point in ((0, 0, 0), (30, 40, 0)):
        line.AddControlPoint(point)
    settle(host.workspace)
    assert lengths_mm == [50] and not host.workspace.ruler.is_measuring


def test_escape_ends_painting_and_measuring_on_any_page(host):
    host.use_tool("Paint")
    assert host.editor.widget.effect == "Paint"
    reveal(host.panel.predict.widget)
    host.use_tool("Navigate")
    assert host.editor.widget.effect is None
    host.workspace.ruler.measure(print)
    host.use_tool("Navigate")
    settle(host.workspace)
    assert not host.workspace.ruler.is_measuring and "each end" not in host.panel.status.next_step.text()


def test_a_click_on_the_tumour_page_reaches_a_prediction(application, tmp_path):
    host, hot = application.open_module(), ball(axial_grid(), (10, -12, 2), 6)
    workspace, tumour, form = host.workspace, host.panel.tumour, host.panel.predict.forms["head and neck"]
    for path in write_simulated_series(
        Volume(1 + 9 * hot.full().astype(np.int16), hot.grid, "CT"), tmp_path / "PT", PATIENT
    ):
        rewrite(
            path, without=["RescaleType"], Modality="PT", SOPClassUID=PositronEmissionTomographyImageStorage,
            Units="GML", CorrectedImage=["ATTN", "DECY"],
        )  # fmt: skip
    workspace.open_path(tmp_path / "PT")
    settle(workspace)
    reveal(tumour.method).setCurrentText("40 % of SUVmax")
    click(tumour.mode_buttons["new"])
    selection = host.scene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    host.scene.GetNodeByID(selection.GetActivePlaceNodeID()).AddControlPoint((-10, 12, 2))  # RAS
    settle(workspace)
    lesion = workspace.review.masks["Lesion_1"]
    assert lesion.centroid_mm == pytest.approx((10, -12, 2), abs=1) and workspace.lesioning.mode == "add"
    host.exit()
    assert workspace.lesioning.mode is None
    host.enter()

    click(tumour.mark_buttons["GTVp"])
    for name, text in {"site": "Tonsil", "t": "T2", "n": "N1", "tnm_edition": "TNM 8"}.items():
        reveal(form.fields[name]).setCurrentText(text)
    assert float(form.fields["gtvp_ml"].text()) == pytest.approx(lesion.volume_ml, abs=0.01)
    assert "Probability of HPV" in form.results[0].headline.text() and form.results[0].headline.isVisible()
