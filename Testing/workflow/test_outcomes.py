"""HPV and progression-free survival: the form, the models, tables and refitting, on the real cohorts."""

import csv
import os
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.statistics import auc, concordance, kaplan_meier
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.tasks.head_neck.evidence import facts_from
from OncoDLLib.tasks.head_neck.form import FORM
from OncoDLLib.tasks.head_neck.staging import N_LEVELS
from OncoDLLib.tasks.head_neck.survival import ang_risk_groups
from OncoDLLib.tasks.radiomics.delineations import largest_slice
from OncoDLLib.training.head_neck import train_hpv, train_pfs
from OncoDLLib.workflow.outcomes.head_neck_case import HEAD_AND_NECK
from Testing.support.commands import oncodl
from Testing.support.data import shared
from Testing.support.geometry import ball
from Testing.support.tables import predicted, read_rows, write_rows

WHOLE = {
    "age": "58", "sex": "M", "site": "tonsil", "tnm_edition": "7", "t": "T2", "n": "N2b", "ecog": "0",
    "smoking": "former", "pack_years": "15", "chemo": "yes", "gtvp_ml": "12.5",
}  # fmt: skip


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def ajcc_7_categories(**texts):
    return [N_LEVELS[level] for level in facts_from(FORM.values({"site": "tonsil", **texts})).possible("n")]


def test_the_shipped_models_hold_on_patients_they_were_not_fitted_on(tmp_path):
    table = shared("data/cohorts/head_neck_harmonised.csv")
    assert "Row 3 (RADCURE-0006): The model is for the oropharynx only." in oncodl(
        "predict", "hpv", table, "--out", tmp_path / "hpv.csv"
    )
    oncodl("predict", "pfs", table, "--out", tmp_path / "pfs.csv")
    rows = [
        one | hpv | pfs
        for one, hpv, pfs in zip(*map(read_rows, (table, tmp_path / "hpv.csv", tmp_path / "pfs.csv")), strict=True)
    ]
    zurich = [row for row in rows if row["centre"] == "Zurich" and row["hpv"] and row["probability"]]
    assert len(zurich) > 270 and auc(column(zurich, "hpv") == 1, column(zurich, "probability")) > 0.72
    test, quebec = (
        [row for row in rows if row[key] == value and row["risk"]]
        for key, value in (("split", "test"), ("cohort", "Quebec"))
    )
    for group, least in ((test, 0.76), (quebec, 0.68)):
        assert concordance(column(group, "pfs_days"), column(group, "pfs_event") == 1, column(group, "risk")) > least
    (survival,) = kaplan_meier(column(test, "pfs_days"), column(test, "pfs_event") == 1, np.array([1096]))
    assert column(test, "risk").mean() == pytest.approx(1 - survival, abs=0.05)


@pytest.mark.parametrize(("task", "train"), [("hpv", train_hpv), ("pfs", train_pfs)])
def test_the_publishers_tables_give_the_shipped_models(task, train, tmp_path):
    train([shared("data/cohorts")], tmp_path / "model")
    shipped, refitted = (
        predicted(task, [WHOLE], tmp_path, model=model)[0] for model in (task, str(tmp_path / "model"))
    )
    name = "probability" if task == "hpv" else "risk"
    assert float(refitted[name]) == pytest.approx(float(shipped[name]), abs=0.003)
    assert any("MDA" in result.data for result in Bundle.open(task).card.results)


def test_test_rows_never_reach_a_sites_fit(tmp_path):
    rows = [row | {"cohort": ""} for row in read_rows(shared("data/cohorts/head_neck_harmonised.csv"))[:1200]]
    flipped = [row | {"hpv": str(int(row["hpv"] == "0"))} if row["split"] == "test" else row for row in rows]
    assert flipped != rows
    bundles = [
        train_hpv([write_rows(tmp_path / f"{n}.csv", one)], tmp_path / str(n)) for n, one in enumerate((rows, flipped))
    ]
    assert bundles[0].parameters() == bundles[1].parameters() and bundles[0].card.version == "site"
    with pytest.raises(OncoDLError, match="A fit needs 40"):
        train_hpv([write_rows(tmp_path / "few.csv", rows[:60])], tmp_path / "few")


@pytest.mark.parametrize(
    ("texts", "categories"),
    [
        ({"tnm_edition": "8", "n": "N1", "hpv": "p16+"}, ["1", "2a", "2b"]),
        ({"tnm_edition": "8", "n": "N2", "hpv": "p16+"}, ["2c"]),
        ({"tnm_edition": "8", "n": "N1", "hpv": "p16-"}, ["1"]),
        ({"tnm_edition": "7", "n": "N1", "hpv": "p16+"}, ["1"]),
        ({"n": "N1", "hpv": "p16+"}, ["1", "2a", "2b"]),
        ({"tnm_edition": "8", "n": "N1", "node_count": "3", "largest_node_cm": "2,5"}, ["2b"]),
        ({"node_count": "1", "largest_node_cm": "4", "node_side": "ipsilateral"}, ["2a"]),
        ({"largest_node_cm": "6.5"}, ["3"]),
    ],
)
def test_the_ajcc_7_category_follows_from_the_edition_and_the_nodes(texts, categories):
    assert ajcc_7_categories(**texts) == categories


def test_nothing_that_depends_on_p16_reaches_the_hpv_model(tmp_path):
    staged = [
        WHOLE | {"tnm_edition": "8", "n": n, "hpv": hpv}
        for n, hpv in (("N1", "+"), ("N2b", "-"), ("N2", ""), ("N3b", ""))
    ]
    assert len({row["probability"] for row in predicted("hpv", staged, tmp_path)}) == 1
    assert HEAD_AND_NECK.evaluate(WHOLE | {"hpv": "negative"})[0].headline == "Negative in the laboratory."


@pytest.mark.parametrize(
    ("task", "name", "missing"),
    [("hpv", "probability", ("smoking", "pack_years")), ("pfs", "risk", ("ecog",)), ("pfs", "risk", ("hpv",))],
)
def test_a_missing_value_widens_the_interval(task, name, missing, tmp_path):
    known = WHOLE | {"hpv": "+"}
    whole, part = predicted(task, [known, known | dict.fromkeys(missing, "")], tmp_path)
    widths = [float(row[f"{name}_high"]) - float(row[f"{name}_low"]) for row in (whole, part)]
    assert widths[1] > 1.3 * widths[0] and missing[0] in part["missing"]
    assert task == "hpv" or float(part["risk"]) > float(whole["risk"])


def test_a_lower_local_prevalence_lowers_the_odds(tmp_path):
    usual, rare = (float(predicted("hpv", [WHOLE], tmp_path, prevalence=one)[0]["probability"]) for one in (0.75, 0.25))
    assert usual / (1 - usual) / (rare / (1 - rare)) == pytest.approx(9, rel=0.02)


def test_a_clinics_spelling_gives_the_same_result_in_csv_and_xlsx(tmp_path):
    (clean,) = predicted("pfs", [WHOLE | {"hpv": "1"}], tmp_path)
    rows = [
        ["Head and neck audit"],
        [],
        ["MRN", "Age (years)", "Gender", "Primary site", "AJCC edition", "cT", "cN",
         "ECOG PS", "Smoking status", "Pack-years", "p16", "Chemo", "GTVp (cc)"],
        ["=007", "58", "male", "Palatine tonsil", "7th", "cT2", "n2B",
         "ECOG 0", "Ex-smoker", "15", "p16+", "Y", "12,5"],
        [],
        ["008", "58", "M", "tonsil", "7", "T9"],
    ]  # fmt: skip
    with (tmp_path / "clinic.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.active["A4"].data_type = "s"
    book.save(tmp_path / "clinic.xlsx")
    for suffix in ("csv", "xlsx"):
        printed = oncodl("predict", "pfs", tmp_path / f"clinic.{suffix}", "--out", out := tmp_path / f"{suffix}.csv")
        first, second = read_rows(out)
        assert (first["patient_id"], first["risk"], second["risk"]) == ("'=007", clean["risk"], "")
        assert "Row 6 (008): T 'T9' cannot be read" in printed


@pytest.mark.parametrize(
    ("change", "words"), [({"age": "9"}, "ages"), ({"m": "M1"}, "metastases"), ({"gtvp_ml": "2000"}, "up to")]
)
def test_a_patient_outside_the_range_gets_no_number(change, words):
    result = HEAD_AND_NECK.evaluate(WHOLE | change)[1]
    assert words in result.headline and "%" not in result.headline and result.drawing is None


@pytest.mark.parametrize(
    ("change", "groups"),
    [
        ({"hpv": "+"}, ["intermediate"]),
        ({"hpv": "+", "n": "N2a"}, ["low"]),
        ({"hpv": "+", "pack_years": "10"}, ["low"]),
        ({"hpv": "-"}, ["high"]),
        ({"hpv": "-", "pack_years": "5"}, ["intermediate"]),
        ({}, ["intermediate", "high"]),
        ({"hpv": "+", "n": "N0"}, []),
        ({"site": "larynx"}, []),
    ],
)
def test_ang_groups(change, groups):
    assert ang_risk_groups(facts_from(FORM.values(WHOLE | change))) == groups


def test_words_in_another_script_are_refused_and_never_taken_as_missing():
    assert FORM.values({"age": "\uff15\uff18", "hpv": "p16 \u2212"}) == {"age": 58, "hpv": False}
    with pytest.raises(OncoDLError, match="cannot be read"):
        FORM.values({"hpv": "\u9633\u6027"})


@given(
    st.sampled_from(sorted(FORM.fields)),
    st.text(max_size=12) | st.from_regex(r"[ctnm<>]?-?\d{0,3}[.,a-c+-]?\d?", fullmatch=True),
)
def test_any_text_is_read_or_refused_by_name(name, text):
    try:
        fits = facts_from(FORM.values({name: text})).evidence.fits
    except OncoDLError as error:
        assert FORM.fields[name].label in str(error)
    else:
        assert all(any(one) for one in fits.values())


def test_a_sites_model_is_used_however_its_name_is_cased_and_a_misspelt_one_is_refused(tmp_path):
    settings = Path(os.environ["ONCODL_HOME"], "settings.toml")
    for line, words in (("HPV = 'absent'", "absent is not a model bundle"), ("hvp = 'absent'", "'hvp' is not one of")):
        settings.write_text(f"[models]\n{line}")
        with pytest.raises(OncoDLError, match=words):
            predicted("hpv", [WHOLE], tmp_path)


def test_one_drawn_slice_is_not_taken_for_the_tumours_volume(review):
    review.edit(review.add("GTVp"), whole := ball(review.image.volume.grid, (0, 0, 0), 9))
    assert "gtvp_ml" in HEAD_AND_NECK.texts(review)
    review.edit("GTVp", largest_slice(whole))
    assert "gtvp_ml" not in HEAD_AND_NECK.texts(review)
