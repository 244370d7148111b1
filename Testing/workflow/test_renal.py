"""Renal mass risk, on the real KNIGHT and KiTS patients."""

import json

import numpy as np
import pytest
from hypothesis import given, settings

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.statistics import auc
from OncoDLLib.tasks.renal.size import size_cm
from OncoDLLib.training.renal import train_renal
from Testing.support.commands import oncodl
from Testing.support.data import shared
from Testing.support.geometry import ball, seeds
from Testing.support.tables import predicted, read_rows

CLASSES = ("p_benign", "p_low_risk", "p_intermediate_risk", "p_high_risk", "p_very_high_risk")


def records(name):
    return json.loads(shared(f"data/cohorts/kits/{name}.json").read_text())


def test_it_is_calibrated_and_as_good_as_size_on_the_further_patients(tmp_path):
    oncodl("predict", "renal", shared("data/cohorts/kits/kits23.json"), "--out", tmp_path / "out.csv")
    pairs = list(zip(records("kits23"), read_rows(tmp_path / "out.csv"), strict=True))[300:]
    pairs = [(one, row) for one, row in pairs if one["aua_risk_score"] and row["probability"]]
    chances = np.array([[float(row[name]) for name in ("probability", *CLASSES)] for _, row in pairs])
    is_candidate = np.array(["high" in one["aua_risk_score"] for one, _ in pairs])
    assert len(pairs) > 175 and auc(is_candidate, chances[:, 0]) > 0.79
    assert chances[:, 0].mean() == pytest.approx(is_candidate.mean(), abs=0.05)
    assert chances[:, 1:].sum(1) == pytest.approx(1, abs=1e-3) and chances[:, 4:].sum(1) == pytest.approx(
        chances[:, 0], abs=1e-3
    )


def test_the_publishers_table_gives_the_shipped_model_and_nothing_after_surgery_is_used(tmp_path):
    scrubbed = [
        {key: one[key] for key in one if not key.startswith(("patholog", "tumor_", "malignant"))}
        for one in records("knight")
    ]
    (table := tmp_path / "site.json").write_text(json.dumps(scrubbed))
    train_renal(table, tmp_path / "model")
    shipped, refitted = (
        predicted("renal", [{"size": "5"}], tmp_path, model=one)[0] for one in ("renal", str(tmp_path / "model"))
    )
    assert float(refitted["probability"]) == pytest.approx(float(shipped["probability"]), abs=0.003)


def test_units_gaps_and_range(tmp_path):
    rows = [
        {"radiographic_size": "6,5"},
        {"Tumour size (mm)": "65"},
        {"age": "60"},
        {"radiographic_size": "35"},
        {"radiographic_size": "65"},
    ]
    cm, mm, no_size, huge, mm_as_cm = predicted("renal", rows, tmp_path)
    assert cm["probability"] == mm["probability"] != ""
    assert float(no_size["probability_high"]) - float(no_size["probability_low"]) > 0.6
    assert "holds for masses" in huge["not_scored"] and "cannot be read" in mm_as_cm["not_scored"]


@pytest.mark.parametrize("case", ["case_00015", "case_00061", "case_00148"])
def test_a_real_contours_size_is_near_the_radiologists(case):
    labels = read_image_file(shared(f"data/cohorts/kits/masks/{case}_segmentation.nii.gz"))
    (reported_cm,) = (one["radiographic_size"] for one in records("knight") if one["case_id"] == case)
    assert size_cm(Mask.of(labels.grid, labels.voxels == 2)) == pytest.approx(reported_cm, abs=0.45)


@settings(max_examples=15)
@given(seeds)
def test_a_balls_size_is_its_diameter_on_any_axes(seed):
    random = np.random.default_rng(seed)
    steps_mm = random.permutation(np.eye(3)) * random.uniform(0.7, 2.5, (3, 1)) * random.choice([-1, 1], (3, 1))
    grid, radius_mm = Grid.centred((80, 80, 80), random.normal(0, 1, 3), steps_mm), random.uniform(8, 22)
    assert size_cm(ball(grid, (0, 0, 0), radius_mm)) == pytest.approx(radius_mm / 5, abs=0.15)
