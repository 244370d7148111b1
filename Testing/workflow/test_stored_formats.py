"""What a release stored must open, whole, in every later one. Never make the files in stored_v1 again."""

import shutil
from pathlib import Path

import pytest

from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.mask_folder import read_mask_folder
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.snapshot import Snapshot

STORED = Path(__file__).with_name("stored_v1")
STATES = {
    "Hippocampus_L": "accepted",
    "Hippocampus_R": "proposed",
    "Hippocampi": "rejected",
    "Hippocampi_PRV05": "edited",
}


@pytest.fixture
def stored_image():
    return open_image(STORED / "CT")


def check(review):
    assert {name: record.state for name, record in review.records.items()} == STATES
    assert review.masks["Hippocampus_L"].volume_ml == pytest.approx(1.088)
    assert review.records["Hippocampus_L"].is_edited and review.records["Hippocampus_L"].model.title == "Test model"


def test_a_version_1_case_is_found_and_opens(stored_image, tmp_path, monkeypatch):
    monkeypatch.setenv("ONCODL_HOME", str(shutil.copytree(STORED / "home", tmp_path / "home")))
    with Review(stored_image) as review:
        check(review)
        assert [event.action for event in review.case.history()] == ["propose", "edit", "accept", "reject"]


def test_a_version_1_scene_snapshot_opens(stored_image):
    with Review(stored_image) as review:
        Snapshot.from_text((STORED / "snapshot.txt").read_text()).restore(review)
        check(review)


def test_a_version_1_mask_folder_opens(stored_image):
    structures, _ = read_mask_folder(STORED / "masks", stored_image)
    assert {structure.name: structure.algorithm for structure in structures} == dict.fromkeys(STATES, "AUTOMATIC")
