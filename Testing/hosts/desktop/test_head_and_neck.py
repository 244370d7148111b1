"""From a PET/CT to marked lesions and predictions, in the real window."""

import pytest

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.resample import resample_mask
from Testing.support.display import click, press, settle
from Testing.support.pet import head_and_neck_pet, write_pet_ct


def test_click_mark_find_and_predict(window, mouse, tmp_path):
    pet, (primary, _) = head_and_neck_pet(1, lesion_count=2)
    workspace, tumour, form = window.workspace, window.panel.tumour, window.panel.predict.forms["head and neck"]
    mouse.drop(window, write_pet_ct(tmp_path / "case", pet))
    settle(workspace)
    review = workspace.review
    click(tumour.mode_buttons["new"])
    workspace.look_at(primary.inner_point_mm, around=primary)
    mouse.drag(window, [primary.inner_point_mm])
    first = review.masks["Lesion_1"]
    assert dice(first, resample_mask(primary, first.grid)) > 0.75
    tumour.looseness.setValue(-8)
    settle(workspace)
    assert review.masks["Lesion_1"].volume_ml < 0.9 * first.volume_ml
    press(window, "Escape")
    assert workspace.lesioning.mode is None
    click(tumour.mark_buttons["GTVp"])

    click(tumour.find_button)
    settle(workspace)
    click(tumour.mark_buttons["GTVn"])
    for _ in review.names_kept[2:]:
        click(tumour.mark_buttons["physiological"])
    assert review.names_kept == ["GTVp", "GTVn"]

    for name, text in {"site": "Tonsil", "t": "T2", "n": "N1"}.items():
        form.fields[name].setCurrentText(text)
    assert "edition" in form.notes.text() and not form.results[0].headline.text()
    form.fields["tnm_edition"].setCurrentText("TNM 8")
    before = [result.headline.text() for result in form.results]
    assert "Probability of HPV" in before[0] and "provisional" in form.notes.text()
    workspace.select("GTVp")
    window.panel.edit.operation.setCurrentText("Grow by")
    click(window.panel.edit.apply_button)
    settle(workspace)
    assert float(form.fields["gtvp_ml"].text()) == pytest.approx(review.masks["GTVp"].volume_ml, abs=0.01)
    assert form.results[1].headline.text() != before[1]
