"""Fine-tuning on a site's contours. That it improves real scans is measured by the fine_tuning benchmark."""

import numpy as np
import pytest

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import choose_device
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.training import hippocampus
from OncoDLLib.training.learners.fine_tuning import HippocampusTuner
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.learning.cohorts import Cohort
from Testing.support.accuracy import SIDES, write_labelled_cohort
from Testing.support.commands import oncodl


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_labelled_cohort(tmp_path_factory.mktemp("cohort"), 5)


def test_problems_come_first_and_the_bundle_is_measured_on_others(cohort, tmp_path):
    left, right = (cohort / "1119/masks" / f"{side}.nii.gz" for side in SIDES)
    contents = left.read_bytes()
    left.write_bytes(right.read_bytes())
    right.write_bytes(contents)
    printed = oncodl("train", "hippocampus", cohort, "--modality", "MR", "--steps", 1, "--out", tmp_path)
    assert printed.index("Left out 1119/masks") < printed.index("swapped") < printed.index("Training on 2 patients")
    tuned, shipped = Bundle.open(tmp_path), Bundle.open("head")
    assert "On 2 held-out patients, Dice is 0.8" in tuned.card.main_limit and "anatomical" not in tuned.card.main_limit
    assert tuned.weights("fine") != shipped.weights("fine") and tuned.weights("coarse") == shipped.weights("coarse")
    with pytest.raises(OncoDLError, match="takes MR, not CT"):
        contour(read_image_file(cohort / "1003/image.nii.gz", "CT"), model=tmp_path)
    assert tuned.card.results[0].result in oncodl("models", tmp_path)


def test_a_varied_patch_keeps_its_labels_on_its_anatomy(cohort):
    network, random = ready_segmenter(Bundle.open("head"), "fine", choose_device()), np.random.default_rng(0)
    needs = HippocampusTuner.needs
    study = Cohort(cohort, modality="MR").subjects("hippocampus", needs, (), print)[0].load(needs)
    example = hippocampus.Example.of(*study.images.values(), *map(study.mask, SIDES), network)
    for _ in range(3):
        channels, truth = hippocampus._varied(example, 1, random, "cpu")
        found, drawn = network.predict(channels, mirror=False).where("hippocampus"), truth.numpy() == 1
        assert 2500 < drawn.sum() < 6000 and 2 * (found & drawn).sum() / (found.sum() + drawn.sum()) > 0.7
