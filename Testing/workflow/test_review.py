import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.dicom.rtstruct import contour_encoding
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.export import ExportOptions, export_structures
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.transfer import take_in
from Testing.support.data import ROOT
from Testing.support.geometry import axial_grid, ball, phantom, tilted_uneven_grid, two_balls

LEFT, RIGHT, BOTH, ZONE = "Hippocampus_L", "Hippocampus_R", "Hippocampi", "Hippocampi_PRV05"


def states(review):
    return [record.state for record in review.records.values()]


def grow_left(review):
    review.edit(LEFT, review.masks[LEFT] | ball(review.image.volume.grid, (20, 8, 0), 4))


def test_an_edit_cancels_acceptance_and_derived_structures_follow(review):
    review.accept(*review.records)
    before = review.masks[LEFT]
    grow_left(review)
    assert states(review) == ["edited", "accepted", "edited", "edited"]
    assert review.masks[ZONE].same_voxels(expand(review.masks[LEFT] | review.masks[RIGHT], 5))
    review.edit(LEFT, before)
    assert states(review) == ["proposed", "accepted", "proposed", "proposed"]


def test_a_derived_structure_waits_for_its_sources(review):
    with pytest.raises(OncoDLError, match="Edit those instead"):
        review.edit(ZONE, review.masks[LEFT])
    with pytest.raises(OncoDLError, match="made from Hippocampus_R"):
        review.accept(ZONE, LEFT)
    assert set(states(review)) == {"proposed"}
    review.reject(LEFT)
    assert states(review) == ["rejected", "proposed", "rejected", "rejected"]
    review.edit(RIGHT, expand(review.masks[RIGHT], 1))
    assert states(review) == ["rejected", "edited", "rejected", "rejected"]
    review.accept(LEFT)
    assert states(review) == ["accepted", "edited", "edited", "edited"]


def test_empty_or_foreign_masks_go_nowhere(review):
    with pytest.raises(OncoDLError, match="another image"):
        review.edit(LEFT, ball(tilted_uneven_grid(), (15, 0, 0), 5))
    review.edit(LEFT, Mask.empty(axial_grid()))
    with pytest.raises(OncoDLError, match="empty"):
        review.accept(LEFT)


def test_only_accepted_structures_are_exported_with_their_provenance(review, tmp_path):
    with pytest.raises(OncoDLError, match="No structure has been accepted"):
        review.export(tmp_path)
    grow_left(review)
    review.accept(LEFT, RIGHT, ZONE)
    review.reject(BOTH)
    receipt, again = review.export(tmp_path), review.export(tmp_path)
    dataset = pydicom.dcmread(receipt.files[0])
    rois = {roi.ROIName: roi.ROIGenerationAlgorithm for roi in dataset.StructureSetROISequence}
    assert rois == {LEFT: "SEMIAUTOMATIC", RIGHT: "AUTOMATIC", ZONE: "SEMIAUTOMATIC"}
    assert [item.RTROIInterpretedType for item in dataset.RTROIObservationsSequence] == ["ORGAN", "ORGAN", "AVOIDANCE"]
    assert all(
        "Test model" in roi.ROIDescription and "Two balls." in roi.ROIDescription
        for roi in dataset.StructureSetROISequence
    )
    assert (dataset.ApprovalStatus, dataset.StructureSetLabel) == ("UNAPPROVED", "OncoDL reviewed")
    assert "Left out: Hippocampi (rejected)." in receipt.notes and again.files != receipt.files


def test_an_unreviewed_set_keeps_its_label_in_a_copy_and_its_limits_when_imported(review, tmp_path):
    structures = two_balls(axial_grid()).structures
    (unreviewed,) = export_structures(review.image, structures, tmp_path, reviewed=False).files
    review.accept(LEFT)
    assert (
        read_structure_set(review.export(tmp_path, ExportOptions(add_to=unreviewed)).files[0]).label == "AI UNREVIEWED"
    )
    found = read_structure_set(unreviewed)
    review.accept(*take_in(review, found, found.rois[3:]))
    assert "Two balls." in read_structure_set(review.export(tmp_path).files[0]).rois[1].description


def test_an_export_that_reads_back_wrong_is_not_released(review, tmp_path, monkeypatch):
    trace = contour_encoding.trace

    def shifted(mask, **options):
        polygons = trace(mask, **options)
        return replace(polygons, points_mm=polygons.points_mm + np.array([1, 0, 0]))

    monkeypatch.setattr(contour_encoding, "trace", shifted)
    review.accept(LEFT)
    with pytest.raises(OncoDLError, match="reads back changed"):
        review.export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_swapped_sides_are_not_exported(review, tmp_path):
    left, right = review.masks[LEFT], review.masks[RIGHT]
    review.edit(LEFT, right)
    review.edit(RIGHT, left)
    review.accept(LEFT, RIGHT)
    with pytest.raises(OncoDLError, match="swapped"):
        review.export(tmp_path)


def test_work_comes_back_even_after_the_folder_moves(review, tmp_path):
    grow_left(review)
    review.accept(LEFT)
    review.close()
    (tmp_path / "CT").rename(tmp_path / "moved")
    with Review(open_image(tmp_path / "moved")) as reopened:
        assert states(reopened) == states(review)
        assert all(mask.same_voxels(review.masks[name]) for name, mask in reopened.masks.items())
        assert [event.action for event in reopened.case.history()] == ["propose", "edit", "accept"]


def test_work_never_shows_on_other_images_and_is_kept(review, tmp_path):
    review.close()
    with Review(phantom(tmp_path / "same name and ID")) as other:
        assert not other.records
    slice_file = review.image.source.paths[0]
    slice_file.rename(tmp_path / "aside")
    with Review(open_image(tmp_path / "CT")) as shorter:
        assert not shorter.records and "They are kept" in shorter.notes[0]
    (tmp_path / "aside").rename(slice_file)
    with Review(open_image(tmp_path / "CT")) as whole:
        assert len(whole.records) == 4


def test_a_case_opens_in_one_window_at_a_time(review):
    with pytest.raises(OncoDLError, match="another OncoDL window"):
        Review(review.image)


def test_a_failed_save_changes_nothing(review):
    with closing(sqlite3.connect(review.case.path)) as database:
        database.execute("CREATE TRIGGER full BEFORE INSERT ON history BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
    before = review.masks[LEFT]
    with pytest.raises(OncoDLError, match="disk is full"):
        grow_left(review)
    review.close()
    with Review(review.image) as reopened:
        assert review.masks[LEFT] is before and reopened.masks[LEFT].same_voxels(before)


def test_a_newer_or_damaged_case_is_refused_and_left_alone(review):
    review.close()
    with closing(sqlite3.connect(review.case.path)) as database:
        database.execute("PRAGMA user_version = 99")
    for contents, message in ((review.case.path.read_bytes(), "newer OncoDL"), (b"junk" * 999, "could not be read")):
        review.case.path.write_bytes(contents)
        with pytest.raises(OncoDLError, match=message):
            Review(review.image)
        assert review.case.path.read_bytes() == contents


EDIT_FOREVER = """
import itertools, sys, numpy
from OncoDLLib.core.mask import Mask
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.review import Review
review = Review(open_image(sys.argv[1]))
for count in itertools.count(1):
    review.edit("Hippocampus_L", Mask.of(review.image.volume.grid, numpy.arange(2000).reshape(10, 10, 20) < count))
    print(count, flush=True)
"""


@pytest.mark.parametrize("delay_s", [0.0, 0.013, 0.11])
def test_every_finished_edit_survives_a_kill(review, tmp_path, delay_s):
    review.close()
    with subprocess.Popen(
        [sys.executable, "-c", EDIT_FOREVER, tmp_path / "CT"], stdout=subprocess.PIPE, cwd=ROOT
    ) as editor:
        first = editor.stdout.readline()
        time.sleep(delay_s)
        editor.kill()
        confirmed = int((first + editor.stdout.read()).split()[-1])
    with Review(review.image) as reopened:
        assert reopened.masks[LEFT].voxels.sum() in (confirmed, confirmed + 1)
        assert reopened.masks[BOTH].same_voxels(reopened.masks[LEFT] | reopened.masks[RIGHT])
