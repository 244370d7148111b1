import json
import shutil
import sqlite3
import time
import zipfile
from contextlib import closing

import numpy as np
import pytest

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import write_new_files
from OncoDLLib.core.image_files import encode_nifti
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow import editing
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.mask_folder import read_mask_folder, write_mask_folder
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.sign_off import sign
from OncoDLLib.workflow.uncertainty import least_certain_points_mm
from OncoDLLib.workflow.worklist import Worklist
from Testing.support.commands import oncodl
from Testing.support.doses import write_dose, write_plan
from Testing.support.geometry import MODEL, ball, phantom, two_balls, whole_brain_of_balls

LEFT, ZONE, PTV = "Hippocampus_L", "Hippocampi_PRV05", "PTV_3000"


@pytest.fixture
def brain(image):
    with Review(image) as review:
        review.propose(whole_brain_of_balls(image.volume.grid))
        yield review


def test_the_ptv_follows_the_brain_and_the_hippocampi_even_through_another_protocol(brain):
    brain.accept_all()
    editing.apply_margin(brain, LEFT, 2)
    assert brain.masks[PTV].same_voxels(brain.masks["Brain"] - expand(brain.masks["Hippocampi"], 5))
    assert brain.records[PTV].state == "edited" and brain.records["Brain"].state == "accepted"
    brain.accept_all()
    brain.propose(two_balls(brain.image.volume.grid))
    assert brain.masks[PTV].same_voxels(brain.masks["Brain"] - brain.masks[ZONE])
    assert list(brain.records)[-1] == PTV and brain.records[PTV].state != "accepted"


def test_what_is_to_be_drawn_by_hand_is_never_accepted_empty_and_outlasts_contouring_again(brain, tmp_path):
    grid = brain.image.volume.grid
    assert brain.state_shown("OpticChiasm") == "draw by hand"
    assert brain.accept_all() == ["OpticChiasm is empty, so it cannot be accepted. Draw it, or reject it."]
    with pytest.raises(OncoDLError, match="Accept or reject OpticChiasm"):
        sign(brain)
    brain.edit("OpticChiasm", drawn := ball(grid, (0, -15, 0), 3))
    brain.propose(whole_brain_of_balls(grid))
    assert brain.masks["OpticChiasm"].same_voxels(drawn) and brain.structure("OpticChiasm").algorithm == "MANUAL"


def test_a_metastasis_at_the_avoidance_zone_blocks_the_ptv_until_it_is_resolved(brain):
    grid = brain.image.volume.grid
    brain.edit(brain.add(" GTV "), ball(grid, (0, 0, 14), 2))
    brain.accept_all()
    assert brain.records[PTV].state == "accepted" and brain.records["GTV"].spec.roi_type == "GTV"
    brain.edit("GTV", ball(grid, (12, 0, 12), 3) - brain.masks[ZONE])
    assert brain.records[PTV].state == "proposed" and "GTV touches Hippocampi_PRV05" in brain.flags[0]
    with pytest.raises(OncoDLError, match="GTV touches"):
        brain.accept(PTV)
    with pytest.raises(OncoDLError, match="Met touches Zone"):
        brain.rename("GTV", "Met"), brain.rename(ZONE, "Zone"), brain.accept("Zone", PTV)
    brain.reject("Met")
    brain.accept("Zone", PTV)
    brain.accept("Met")
    assert brain.records[PTV].state == "proposed"


def test_a_metastasis_among_mask_files_blocks_the_export_too(image, tmp_path):
    write_mask_folder(image, whole_brain_of_balls(grid := image.volume.grid), tmp_path / "masks")
    assert "Left out: OpticChiasm (empty)." in read_mask_folder(tmp_path / "masks", image)[1]
    tumour = Volume(ball(grid, (12, 0, 8), 3).full().view(np.uint8), grid)
    write_new_files({tmp_path / "masks/gtv1.nii.gz": encode_nifti(tumour)})
    with pytest.raises(OncoDLError, match="gtv1 touches"):
        read_mask_folder(tmp_path / "masks", image)


def test_computed_edits_undo_and_revert(brain):
    first = dict(brain.masks)
    editing.combine(brain, "Brain", "subtract", "Brainstem")
    editing.combine(brain, brain.add("Copy"), "add", "Eye_L")
    editing.combine(brain, "Copy", "intersect", "Lens_L")
    assert brain.masks["Copy"].same_voxels(first["Eye_L"] & first["Lens_L"])
    assert [brain.undo(), brain.undo(), brain.undo(), brain.undo()] == ["Copy", "Copy", "Brain", None]
    assert brain.masks[PTV].same_voxels(first[PTV]) and brain.undo(redo=True) == "Brain"
    assert brain.masks["Brain"].same_voxels(first["Brain"] - first["Brainstem"])
    editing.revert(brain, "Brain")
    assert brain.records["Brain"].state == "proposed" and not brain.can_undo(redo=True)
    with pytest.raises(OncoDLError, match="no empty slice"):
        editing.fill_between(brain, "Brain")


def test_renaming_and_deleting_keep_the_case_whole(brain, image, tmp_path):
    for name in ("", "brain", "a\\b", "x" * 65):
        with pytest.raises(OncoDLError):
            brain.add(name)
    with pytest.raises(OncoDLError, match="needed by PTV_3000"):
        brain.delete("Brain")
    brain.accept_all()
    brain.rename("Brain", "CTV_3000")
    brain.delete("Lens_L")
    assert brain.names_in("proposed") == ["CTV_3000", "OpticChiasm", PTV]
    assert brain.case.history()[-1].details["structures"] == {"Lens_L": None}
    brain.close()
    with Review(image) as again:
        editing.apply_margin(again, "CTV_3000", -2)
        again.accept_all()
        rois = {roi.name: roi for roi in read_structure_set(again.export(tmp_path / "out").files[0]).rois}
        assert "Lens_L" not in rois and rois["CTV_3000"].roi_type == "CTV"
        assert rois[PTV].mask(image.volume.grid).same_voxels(again.masks["CTV_3000"] - again.masks[ZONE])


def test_a_sign_off_records_the_review_and_any_change_voids_it(review, monkeypatch):
    now = time.monotonic()
    for pause_s in (30, 3600):  # the second is a break, of which two minutes count
        now += pause_s
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        review.note_activity()
    before = review.masks[LEFT]
    editing.apply_margin(review, LEFT, 1)
    review.annotate(LEFT, grade="3", comment="tail")
    review.accept_all()
    signed = sign(review, "Dr A")
    left, right = signed.structures[LEFT], signed.structures["Hippocampus_R"]
    assert review.sign_off == signed and signed.seconds_spent == pytest.approx(150, abs=3)
    assert signed.models == {MODEL.checksum: MODEL.title} and review.image.source.series.uid in signed.input_uids
    assert left.dice == pytest.approx(2 * before.volume_ml / (before.volume_ml + left.volume_ml), abs=1e-3)
    assert (left.grade, left.comment, right.dice, right.added_path_mm) == (
        "3",
        "tail",
        1,
        0,
    ) and left.added_path_mm > 100
    review.reject(ZONE)
    event = review.case.history()[-2]
    assert review.sign_off is None and event.details["reviewer"] == "Dr A" and len(event.details["slice_uids"]) == 20
    with closing(sqlite3.connect(review.case.path)) as database, pytest.raises(sqlite3.IntegrityError):
        database.execute("DELETE FROM history")


def test_the_least_certain_slice_has_the_thickest_doubt_and_not_the_longest_edge(image):
    voxels = np.zeros((3, 30, 30), bool)
    voxels[0, :, ::29] = voxels[0, ::29] = voxels[2, :5, :5] = True
    points_mm = least_certain_points_mm(Mask.of(image.volume.grid, voxels, (4, 0, 0)))
    assert [image.volume.grid.to_index(point_mm)[0] for point_mm in points_mm] == [6, 4]


def test_the_worklist_follows_each_case(image, tmp_path):
    worklist = Worklist()
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        for path in phantom(tmp_path / "other", patient=Patient("Other", "P-2")).source.paths:
            archive.write(path, path.name)
    with Review(image) as review, Review(open_image(tmp_path / "other.zip")) as other:
        stages = []
        steps = lambda: review.propose(two_balls(image.volume.grid)), lambda: review.accept(LEFT), review.accept_all
        for step in (review.enlist, *steps, lambda: sign(review), other.enlist):
            step()
            stages.append(worklist.entries()[0].stage)
        assert stages == ["not contoured", "to review", "in review", "decided", "signed", "signed"]
        first, second = worklist.entries()
        with pytest.raises(OncoDLError, match="another OncoDL window"):
            first.remove()
    assert second.listing.paths == (str(tmp_path / "other.zip"),) and second.find()[1].patient.id == "P-2"
    write_dose(
        tmp_path / "CT/late.dcm", image.source.series, Volume(np.ones(image.volume.grid.shape), image.volume.grid)
    )
    assert [source.modality for source in first.find()[0]] == ["CT", "RTDOSE"]
    shutil.rmtree(tmp_path / "CT")
    with pytest.raises(OncoDLError, match="no longer in"):
        first.find()
    assert "P-2" not in oncodl("worklist", "--remove", "P-2") and len(worklist.entries()) == 1


def test_a_review_and_its_report_on_the_command_line(brain, tmp_path):
    folder, series, grid = tmp_path / "CT", brain.image.source.series, brain.image.volume.grid
    brain.annotate("Brain", comment="<script>alert(1)</script>")
    brain.reject("OpticChiasm")
    brain.close()
    write_dose(
        folder / "rd.dcm", series, Volume(np.full(grid.shape, 31.0), grid), write_plan(folder / "rp.dcm", series)
    )
    assert "Write it as: grow NAME MM" in oncodl("review", folder, "grow", LEFT, refused=True)
    for words in (["grow", LEFT, "1,5mm"], ["accept", "all"], ["sign", "Dr A"]):
        printed = oncodl("review", folder, *words)
    assert "Signed by Dr A" in printed
    oncodl("report", folder, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("http") == page.count("http-equiv") + 1
    for text in (
        "data:image/png",
        "<svg",
        "Signed by Dr A",
        MODEL.main_limit,
        series.uid,
        "unacceptable",
        "not evaluated",
    ):
        assert text in page, text
    actions = [json.loads(line)["action"] for line in oncodl("review", folder, "history").splitlines()]
    assert actions[-4:] == ["edit", "accept", "sign", "report"]
