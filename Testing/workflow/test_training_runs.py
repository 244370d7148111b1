"""From a cohort to a model in use: resuming, two processes, evaluation, and what the panels are offered."""

import csv
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
from scipy import stats

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.statistics import log_rank_p
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.training import loop
from OncoDLLib.training.splits import Holdout
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.learning.cohorts import Cohort
from OncoDLLib.workflow.learning.evaluating import evaluate
from OncoDLLib.workflow.learning.predicting import predict_cohort
from OncoDLLib.workflow.learning.runs import train
from Testing.support.cohorts import scaled_down, set_options, write_cohort
from Testing.support.data import ROOT, shared

SMALL = ("widths=4,4", "field=16,16,16", "voxel_mm=2,3,4.5", "epochs=2", "dropout=0.2")


def test_a_run_that_is_stopped_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "REPORT_S", 0), monkeypatch.setattr(loop, "SAVE_S", 0)
    recipe, cohort = scaled_down("hippocampus-unet", *SMALL), Cohort(write_cohort("hippocampus", tmp_path / "in", 8))

    def stop(_, step):
        if "step 3," in step:
            raise KeyboardInterrupt

    unbroken, steps = train(recipe, cohort, tmp_path / "unbroken"), []
    with pytest.raises(KeyboardInterrupt):
        train(recipe, cohort, tmp_path / "broken", progress=stop)
    assert not (tmp_path / "broken").exists()
    resumed = train(recipe, cohort, tmp_path / "broken", progress=lambda _, step: steps.append(step))
    assert "step 3," in next(one for one in steps if "loss" in one)
    assert resumed.member_weights() == unbroken.member_weights()
    assert resumed.card.beats_chance is None and not site_models.kept()


def test_two_processes_train_one_model(tmp_path):
    cohort = write_cohort("hippocampus", tmp_path / "in", 8)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--nproc-per-node=2"]
    command = ["-m", "OncoDLLib.cli", "train", "hippocampus-unet", cohort, "--out", tmp_path / "model"]
    done = subprocess.run(
        [*launcher, *command, *set_options("hippocampus-unet", *SMALL)],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Training on 6 patients") == done.stdout.count("Wrote") == 1
    state = safetensors.torch.load(Bundle.open(tmp_path / "model").member_weights()[0])
    # Four patients in twos make two steps an epoch for one process, and one for two.
    assert {one.item() for name, one in state.items() if name.endswith("batches_tracked")} in ({1}, {2})


def test_a_model_is_offered_until_it_fails_and_never_tested_on_its_own_patients(tmp_path):
    cohort = Cohort(write_cohort("hpv", tmp_path / "in", 54, voxel_mm=4))
    recipe = scaled_down(
        "hpv-cnn",
        "voxel_mm=4,4,4",
        "field=4,4,4",
        "shift_mm=0,0,0",
        "clinical=age",
        "epochs=8",
        "steps=10",
        "widths=8",
        "dense=32",
        "dropout=0",
        "learning_rate=0.005",
        'channels=[{image="CT", window=[100, 200]}]',
    )
    bundle = train(recipe, cohort, tmp_path / "ours", Holdout(by_centre=True))
    assert bundle.card.beats_chance and list(site_models.offered("hpv")) == ["ours"]
    report = (tmp_path / "ours/report.html").read_text("utf-8")
    assert all(words in report for words in ("Clinical only", "Image only", "Centre B", "<svg")) and "P00" not in report
    assert not list(data_folder().glob("training/*/checkpoints"))
    with pytest.raises(OncoDLError, match="none of these patients"):
        evaluate("ours", cohort, tmp_path / "again")

    shuffled = Cohort(write_cohort("hpv", tmp_path / "other", 20, shuffled=True, seed=2, voxel_mm=4))
    predict_cohort("hpv", shuffled, tmp_path / "predicted.csv", "ours")
    results = evaluate("ours", shuffled, tmp_path / "evaluated")[0]
    with (tmp_path / "predicted.csv").open(encoding="utf-8-sig") as file:
        predicted = {row["patient_id"]: float(row["probability"]) for row in csv.DictReader(file)}
    assert predicted == pytest.approx({name: one["predicted"] for name, one in results.by_patient.items()}, abs=1e-3)
    assert results.beats_chance is False and not site_models.offered("hpv")


@pytest.mark.parametrize(("task", "metric"), [("hpv", "AUC"), ("pfs", "Harrell's C")])
def test_a_shipped_model_is_evaluated_on_a_real_table(task, metric, tmp_path):
    heading, *rows = shared("data/cohorts/head_neck_harmonised.csv").read_text().splitlines()
    rows = [one for one in rows if one.endswith(",test")][:120]
    (table := tmp_path / "table.csv").write_text("\n".join([heading, *rows]))
    (results,) = evaluate(task, Cohort(tables=[table]), tmp_path)
    assert 0.65 < results.figures[metric].value < 0.95 and results.beats_chance
    assert ("Log-rank p" in (tmp_path / "report.html").read_text("utf-8")) == (task == "pfs")


def test_log_rank_on_the_leukaemia_remissions():
    """Freireich and others (1963), whose chi-square is 16.79."""
    treated = [6, 6, 6, 7, 10, 13, 16, 22, 23, -6, -9, -10, -11, -17, -19, -20, -25, -32, -32, -34, -35]
    weeks = np.array([*treated, 1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23])
    assert stats.chi2.isf(log_rank_p(np.abs(weeks), weeks > 0, np.arange(42) < 21), 1) == pytest.approx(16.79, abs=0.01)
