import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.statistics import auc, roc_curve
from OncoDLLib.core.structure import Structure
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.dose.scorecard import Scorecard
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.export import ExportOptions, export_structures
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.qa.comparison import compare, lint_set
from OncoDLLib.workflow.qa.contour_sets import ContourSet
from OncoDLLib.workflow.qa.plan_check import PlanCheck, open_dose, parse_prescription
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case
from Testing.support.doses import write_dose, write_plan
from Testing.support.geometry import ball, phantom, whole_brain_of_balls


def rtstruct(image, folder, masks, file_format="rtstruct"):
    structures = [Structure(name, mask) for name, mask in masks.items() if not mask.is_empty]
    return export_structures(image, structures, folder, ExportOptions(file_format), reviewed=True).files[0]


def moved(mask, columns):
    return Mask.of(mask.grid, mask.voxels, mask.start + np.array([0, 0, columns]))


@pytest.fixture
def masks(image):
    found = whole_brain_of_balls(image.volume.grid).masks
    return found | {"OpticChiasm": ball(image.volume.grid, (0, -15, 0), 3)}


def sparing_dose(masks, hippocampi_gy=8.0, target_gy=31.0):
    spared = expand(masks["Hippocampi"], 2.5).full()
    return Volume(np.where(spared, hippocampi_gy, target_gy), masks["Brain"].grid)


def verdicts(image, folder, masks, dose, plan=(30, 10), stated=None, use=None, **changes):
    series = image.source.series
    uid = write_plan(folder / "plan.dcm", series, *plan) if plan else "1.2"
    check = PlanCheck.of(
        ContourSet.open(rtstruct(image, folder, masks)),
        open_dose(write_dose(folder / "rd.dcm", series, dose, uid, **changes)),
        [],
    )
    return check.scores(Scorecard.named("hippocampal-avoidance"), stated and parse_prescription(stated), use)


@pytest.mark.parametrize(
    ("hippocampi_gy", "rtog", "nrg"),
    [(9, "per protocol", "acceptable"), (9.5, "acceptable", "acceptable"), (10.5, "unacceptable", "unacceptable")],
)
def test_the_scorecard_grades_by_each_trials_limits(image, masks, tmp_path, hippocampi_gy, rtog, nrg):
    # 31 Gy in the optic pathway is within RTOG 0933's limit, and a variation in NRG-CC001.
    results = verdicts(image, tmp_path / "plan", masks, sparing_dose(masks, hippocampi_gy))
    assert [(one.trial.name, one.verdict) for one in results] == [("RTOG 0933", rtog), ("NRG-CC001", nrg)]
    assert results[0].scores[0].value == pytest.approx(hippocampi_gy, abs=1e-3)


def test_a_missing_ambiguous_or_uncovered_structure_is_not_evaluated(image, masks, tmp_path):
    dose = sparing_dose(masks)
    clinic = {"hippo left": masks["Hippocampus_L"], "Rt Hippocampus": masks["Hippocampus_R"], "WB": masks["PTV_3000"]}
    clinic |= {
        "chiasm": masks["OpticChiasm"],
        "Optic Chiasm": masks["OpticChiasm"],
        "Lt. Optic Nerve": masks["OpticNrv_L"],
    }
    rtog, _ = verdicts(image, tmp_path / "a", clinic, dose, use={"PTV_3000": "WB"})
    assert rtog.verdict == "not evaluated"
    assert [one.why_not for one in rtog.scores] == [""] * 6 + ["missing", "several structures match"]
    half = Volume(dose.voxels[:10], replace(dose.grid, origins_mm=dose.grid.origins_mm[:10]))
    assert {one.why_not for one in verdicts(image, tmp_path / "b", masks, half)[0].scores} == {"off the dose grid"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"DoseSummationType": "BEAM"}, "BEAM dose"),
        ({"DoseUnits": "RELATIVE"}, "not a dose in Gy"),
        ({"plan": (20, 5)}, "only for 30 Gy in 10"),
        ({"plan": (30, 15)}, "only for 30 Gy in 10"),
        ({"plan": (20, 5), "stated": "30/10"}, "RT Plan prescribes 20"),
        ({"plan": None}, "prescription is unknown"),
        ({"plan": None, "stated": "25 Gy in 10"}, "only for 30 Gy in 10"),
        ({"DoseGridScaling": 1e-5}, "median dose"),
        ({"PatientID": "other"}, "belongs to"),
        ({"FrameOfReferenceUID": "1.2.3"}, "different frames"),
    ],
)
def test_the_scorecard_refuses_a_dose_that_its_limits_are_not_for(image, masks, tmp_path, options, message):
    with pytest.raises(OncoDLError, match=message):
        verdicts(image, tmp_path / "plan", masks, sparing_dose(masks), **options)


@pytest.mark.parametrize("text", ["30/10", "30 Gy in 10", "30,0GY IN 10 fractions", "3000 cGy / 10#"])
def test_prescriptions_as_they_are_written(text):
    assert str(parse_prescription(text)) == "30 Gy in 10"


def test_the_dose_commands(image, masks, tmp_path):
    structures, series = rtstruct(image, tmp_path / "CT", masks), image.source.series
    dose = write_dose(tmp_path / "CT/rd.dcm", series, sparing_dose(masks))
    other = write_dose(tmp_path / "other.dcm", series, sparing_dose(masks, 12))
    found = json.loads(oncodl("dvh", structures, dose, "--json", "--metric", "V20Gy", "--curves", tmp_path / "dvh.csv"))
    assert found["Hippocampi"]["mean_gy"] == pytest.approx(8, abs=1e-3) and found["PTV_3000"]["V20Gy"] == 100
    assert found["Brain"]["volume_ml"] == pytest.approx(masks["Brain"].volume_ml, rel=0.005)
    assert (tmp_path / "dvh.csv").read_text("utf-8-sig").startswith("dose_gy,Hippocampus_L")
    assert "RTOG 0933: per protocol" in oncodl("scorecard", structures, dose, "--prescription", "30/10")
    within = ["--structures", structures, "--within", "hippocampi", "--mm", "0.5", "--map", tmp_path / "map.nii.gz"]
    assert json.loads(oncodl("gamma", dose, other, *within, "--json"))["pass_percent"] == 0
    assert ((read_image_file(tmp_path / "map.nii.gz").voxels > 1) == masks["Hippocampi"].full()).all()


@pytest.mark.parametrize("kind", ["with images", "without images", "mask files"])
def test_the_rtog_verdict_is_per_side_whatever_the_names_and_formats(image, masks, tmp_path, kind):
    left, right = masks["Hippocampus_L"], masks["Hippocampus_R"]
    reference = rtstruct(
        image, tmp_path / ("CT" if kind == "with images" else "a"), {"Hippocampus_L": left, "Hippocampus_R": right}
    )
    test = rtstruct(
        image,
        tmp_path / "b",
        {"hippo_left": moved(left, 8), "Rt Hippo": moved(right, -3), "Eye": left},
        "nifti" if kind == "mask files" else "rtstruct",
    )
    result = compare(ContourSet.open(reference), ContourSet.open(test.parent))
    assert result.rtog_0933 == {"left": False, "right": True, "both": False}
    assert [pair.agreement.hausdorff_mm for pair in result.pairs.values()] == pytest.approx([8, 3], abs=0.1)
    assert "anatomical hippocampus" in result.verdict_lines[1] and result.notes[0].endswith("Eye.")


def test_sets_of_different_patients_are_not_compared(image, masks, tmp_path):
    other = phantom(tmp_path / "other", patient=Patient("Other", "P-2"))
    paths = [rtstruct(one, tmp_path / name, {"Brain": masks["Brain"]}) for one, name in ((image, "a"), (other, "b"))]
    assert "belongs to" in oncodl("compare", *paths, refused=True)


def test_the_lint_reads_other_systems_sets(image, masks, tmp_path):
    assert lint_set(ContourSet.open(rtstruct(image, tmp_path / "a", masks), image.source.series)) == []
    wrong = {
        "Lt Hippo": masks["Hippocampus_R"],
        "Rt Hippo": masks["Hippocampus_L"],
        "Hippocampi_05": expand(masks["Hippocampi"], 2),
    }
    printed = oncodl("lint", rtstruct(image, tmp_path / "b", wrong))
    assert "sides look swapped" in printed and "under 5 mm" in printed
    real = [fault.text for fault in lint_set(ContourSet.open(dicom_case("rt-headneck-ihero")))]
    assert real and not any("swapped" in text for text in real)


def test_roc_counts_ties_as_half():
    truth, scores = np.array([True, True, False, False]), np.array([3.0, 2, 2, 1])
    assert auc(truth, scores) == np.trapezoid(*roc_curve(truth, scores)[::-1]) == 0.875


def test_cohort_qa_picks_out_the_contours_that_the_reference_fails(demo_folder, tmp_path):
    scan = open_image(demo_folder).volume
    truth = {name: mask for name, mask in contour(scan).masks.items() if name.startswith("Hippocampus")}
    for patient, shift in {"=good": 1, "bad": 10}.items():
        write_simulated_series(scan, tmp_path / "cohort" / patient, Patient("<b>Name</b>", patient))
        image = open_image(tmp_path / "cohort" / patient)
        rtstruct(image, tmp_path / "cohort" / patient, truth | {"Hippocampus_L": moved(truth["Hippocampus_L"], shift)})
        rtstruct(image, tmp_path / "reference", truth)
    command = (
        "qa",
        tmp_path / "cohort",
        "--reference",
        tmp_path / "reference",
        "--out",
        tmp_path / "out",
        "--workers",
        1,
    )
    printed = oncodl(*command)
    assert "1 of 2 sets fail" in printed and "Hausdorff distance to the model: AUC 1.00" in printed
    rows = list(csv.DictReader((tmp_path / "out/qa.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["patient_id"], row["rtog_0933"]) for row in rows if row["against"] == "reference"] == [
        ("'=good", "pass"), ("'=good", "pass"), ("bad", "fail"), ("bad", "pass")
    ]  # fmt: skip
    assert len(re.findall("<svg", (tmp_path / "out/qa.html").read_text("utf-8"))) == 3
    shutil.rmtree(tmp_path / "cohort/bad")
    assert "0 of 1 sets fail" in oncodl(*command)
