"""A site's own model on images, in the real window."""

from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.reports.case_report import write_case_report
from Testing.support.cohorts import after_one_step
from Testing.support.display import click, settle
from Testing.support.geometry import ball


def test_a_prediction_with_its_saliency_lasts_until_the_contour_changes(window, mouse, image, tmp_path):
    workspace, form = window.workspace, window.panel.predict.forms["head and neck"]
    panel, bundle = window.panel.predict.image_models["head and neck"], after_one_step("hpv-cnn", tmp_path)[0]
    assert "do not offer" in site_models.offer(bundle)
    site_models.offer(bundle.with_card(beats_chance=True))
    mouse.drop(window, tmp_path / "CT")
    review, headline = workspace.review, panel.results["hpv"].headline
    form.fields["site"].setCurrentText("Tonsil")
    click(panel.predict_button)
    assert "Contour that first" in workspace.error
    with workspace.action():
        review.edit(review.add("GTVp"), ball(image.volume.grid, (10, 0, 0), 6))
        workspace.show_structures(page="Predict")
    click(panel.predict_button)
    settle(workspace)
    assert "Probability of HPV, from the images" in headline.text()
    assert headline.text().partition(":")[0] in write_case_report(review, tmp_path / "report.html").read_text("utf-8")
    click(panel.saliency_button)
    assert workspace.fusing.shows("SALIENCY")
    assert abs(workspace.fusing.fusion.volume.grid.corners_mm().mean(0) - (10, 0, 0)).max() < 1
    with workspace.action():
        review.edit("GTVp", ball(image.volume.grid, (10, 0, 0), 8))
    assert "out of date" in headline.text() and "%" not in headline.text() and not workspace.fusing.fusion
