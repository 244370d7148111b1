"""Fine-tuning on a site's contours. That it improves real scans is measured by the fine_tuning benchmark."""

import numpy as np
import pytest
from OncoDLLib.workflow.contoured_scans import SIDES, accepted_scans, scans_in

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import choose_device
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.training import hippocampus
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.export import export_structures
from Testing.support.accuracy import write_labelled_cohort
from Testing.support.commands import oncodl


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_labelled_cohort(tmp_path_factory.mktemp("cohort"), 5)


def test_problems_come_first_and_the_bundle_is_measured_on_others(cohort, tmp_path):
    left, right = (cohort / "1119/masks" / f"{side}.nii.gz" for side in SIDES)
    contents = left.read_bytes()
    left.write_bytes(right.read_bytes())
    right.write_bytes(contents)
    printed = oncodl("train", "hippocampus", cohort, "--modality", "MR", "--steps", 1, "--out", tmp_path).splitlines()
    assert "Left out 1119/masks" in printed[0] and "swapped" in printed[0] and "Training on 2 patients" in printed[1]
    tuned, shipped = Bundle.open(tmp_path), Bundle.open("head")
    assert "On 2 others, mean Dice is 0.8" in tuned.card.main_limit and "anatomical" not in tuned.card.main_limit
    assert tuned.weights("fine") != shipped.weights("fine") and tuned.weights("coarse") == shipped.weights("coarse")
    with pytest.raises(OncoDLError, match="takes MR, not CT"):
        contour(read_image_file(cohort / "1003/image.nii.gz", "CT"), model=tmp_path)
    assert tuned.card.results[0].result in oncodl("models", tmp_path)


def test_a_varied_patch_keeps_its_labels_on_its_anatomy(cohort):
    network, random = ready_segmenter(Bundle.open("head"), "fine", choose_device()), np.random.default_rng(0)
    example = hippocampus.Example.of(*scans_in(cohort, "MR")[0].load(), network)
    for _ in range(3):
        channels, truth = hippocampus._varied(example, 1, random, "cpu")
        found, drawn = network.predict(channels, mirror=False).where("hippocampus"), truth.numpy() == 1
        assert 2500 < drawn.sum() < 6000 and 2 * (found & drawn).sum() / (found.sum() + drawn.sum()) > 0.7


def test_only_accepted_cases_and_reviewed_sets_are_learnt_from(review, tmp_path):
    review.enlist()
    review.accept(SIDES[0])
    assert list(accepted_scans()) == []
    review.edit(SIDES[1], edited := expand(review.masks[SIDES[1]], 2))
    review.accept(SIDES[1])
    structures = [review.structure(side) for side in SIDES]
    for reviewed in (True, True, False):
        export_structures(review.image, structures, tmp_path / "CT", reviewed=reviewed)
    review.close()
    scans = [*accepted_scans(), *scans_in(tmp_path / "CT", None)]
    assert len(scans) == 3 and len({scan.patient for scan in scans}) == 1
    assert all(scan.load()[2].same_voxels(edited) for scan in scans)
