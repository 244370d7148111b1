"""From a 4DCT to an exported avoidance structure, and a renal mass's risk, in the real window."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow import editing
from OncoDLLib.workflow.sending import send_files
from OncoDLLib.workflow.settings import Settings
from Testing.support.breathing import Breath, write_4dct, write_spect
from Testing.support.commands import oncodl
from Testing.support.data import independent_faults
from Testing.support.display import click, reveal, settle
from Testing.support.doses import write_dose
from Testing.support.geometry import ball

F50 = "zSynthetic_F50"


def test_map_compare_accept_and_export_on_another_phase(window, mouse, tmp_path):
    breath, workspace, panel = Breath(3), window.workspace, window.panel.lungs
    case, settings = write_4dct(tmp_path / "case", breath), Path(os.environ["ONCODL_HOME"], "settings.toml")
    write_spect(case / "NM", breath)
    workspace.open_path(case, series="3")
    settle(workspace)
    review = workspace.review
    click(panel.map_button)
    settle(workspace)
    settle(workspace)
    assert re.search("Exhale: .* 0%.* Inhale: .*50%", panel.facts.text()) and "SPECT" in panel.limit.text()
    assert review.masks[F50].volume_ml == pytest.approx(review.masks["Lungs"].volume_ml / 2, rel=0.08)
    washed = mouse.screen(window.views.panes["Coronal"])
    panel.threshold.setValue(100)
    assert (np.ptp(washed, axis=-1) > 40).mean() > 2 * (
        np.ptp(mouse.screen(window.views.panes["Coronal"]), axis=-1) > 40
    ).mean()
    click(panel.compare_button)
    settle(workspace)
    assert float(re.search(r"Spearman ([\d.]+)", panel.findings.text())[1]) > 0.6 and panel.picture.isVisible()

    review.add("Avoid")
    for launder in (lambda: review.rename(F50, "Good lung"), lambda: editing.combine(review, "Avoid", "add", F50)):
        with pytest.raises(OncoDLError, match="in its name too"):
            launder()
    review.accept(F50)
    with pytest.raises(OncoDLError, match="export_synthetic"):
        review.export(tmp_path / "out")
    settings.write_text("export_synthetic = true")
    (path,) = review.export(tmp_path / "out").files
    (roi,) = read_structure_set(path).rois
    assert roi.roi_type == "AVOIDANCE" and "Synthetic, not measured" in roi.description
    assert independent_faults(path, case / "50") == []
    settings.unlink()
    with pytest.raises(OncoDLError, match="export_synthetic"):
        send_files([path], "TPS@127.0.0.1:1", Settings())

    grid, series = review.image.volume.grid, review.image.source.series
    write_dose(case / "dose.dcm", series, Volume(np.full(grid.shape, 25.0), grid))
    workspace.close()
    assert "zSynthetic_F70" in oncodl("review", case, "percentile", "70", "--series", "3")
    oncodl("report", case, "--series", "3", "--out", page := tmp_path / "report.html")
    assert all(
        words in page.read_text("utf-8") for words in ("Lower third", "lung dose, synthetic: 25.0 Gy", "F50 Dice")
    )


def test_a_renal_mass_by_ruler_and_by_contour(window, mouse, image, tmp_path):
    mouse.drop(window, tmp_path / "CT")
    workspace, form = window.workspace, window.panel.predict.forms["renal mass"]
    reveal(window.panel.predict.question).setCurrentText("Renal mass")
    assert "ruler" in form.notes.text() and not form.results[0].headline.text()
    click(form.ruler_button)
    middle_mm = image.volume.grid.corners_mm().mean(0)
    for end_mm in (-12, 12):
        mouse.drag(window, [np.add(middle_mm, (end_mm, 0, 0))])
    assert form.fields["size_cm"].text() == "2.4" and not workspace.ruler.is_measuring
    small = form.results[0].headline.text()
    assert "adjuvant therapy" in small and form.results[0].drawing.isVisible()

    with workspace.action():
        workspace.review.edit(workspace.review.add("Mass"), ball(image.volume.grid, middle_mm, 18))
    form.fields["contour"].setCurrentText("Mass")
    assert (
        float(form.fields["size_cm"].text()) == pytest.approx(3.6, abs=0.15)
        and form.results[0].headline.text() != small
    )
    with workspace.action():
        workspace.review.reject("Mass")
    assert not form.results[0].headline.text()
    window.panel.predict.question.setCurrentIndex(0)
