"""The cohort reader: each layout, its tables, and the splits."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from OncoDLLib.contours.margins import expand
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import encode_nifti
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.recipe import Recipe
from OncoDLLib.tasks.learned.study import ANATOMY, Needs
from OncoDLLib.training.splits import Holdout
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.learning.cohorts import Cohort
from Testing.support.accuracy import SIDES
from Testing.support.cohorts import write_cohort
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case

PET_CT, HEAD = Needs(("CT", "PT"), ("GTVp",)), Needs((ANATOMY,), SIDES)
GRID = Grid.centred((4, 6, 6), (0, 0, 0), np.eye(3)[::-1] * 2)
LABELS = np.zeros(GRID.shape, "u1")
LABELS[1, 2:4, 2:4], LABELS[2, 1, 1] = 1, 2
CONTENTS = {"ct": np.where(LABELS, 40, -1000).astype("i2"), "pet": 1.5 + LABELS, "map": LABELS, "mask": LABELS % 2}
NNUNET = {"channel_names": {"0": "SUV", "1": "CT"}, "labels": {"background": 0, "tumour": 1, "other": 2}}
LAYOUTS = {
    "a folder each": ("{0}/CT", "{0}/pet_suv", "{0}/gtv"),
    "with masks": ("{0}/ct", "{0}/PET", "{0}/masks/GTVp"),
    "HECKTOR 2021": ("hecktor_nii/{0}/{0}_ct", "hecktor_nii/{0}/{0}_pt", "hecktor_nii/{0}/{0}_gtvt"),
    "HECKTOR 2022": ("imagesTr/{0}__CT", "imagesTr/{0}__PT", "labelsTr/{0}"),
    "HECKTOR 2025": ("{0}/{0}__CT", "{0}/{0}__PT", "{0}/{0}"),
    "one folder": ("{0}_CT", "{0}_PT", "{0}_GTVp"),
    "nnU-Net": ("imagesTr/{0}_0001", "imagesTr/{0}_0000", "labelsTr/{0}"),
}


def loaded(cohort, task, needs, fields=()):
    return [(one.patient, one.load(needs)) for one in cohort.subjects(task, needs, fields, print)]


def write_layout(folder, layout, patients):
    ct, pet, drawn = LAYOUTS[layout]
    for patient in patients:
        for pattern, kind in ((ct, "ct"), (pet, "pet"), (drawn, "map" if drawn.endswith("}") else "mask")):
            (path := folder / f"{pattern.format(patient)}.nii.gz").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_nifti(Volume(CONTENTS[kind], GRID)))
    if layout == "nnU-Net":
        (folder / "dataset.json").write_text(json.dumps(NNUNET))
    return folder


@given(
    st.sampled_from(list(LAYOUTS)),
    st.sets(st.from_regex(r"\A[A-H]{0,4}[0-9]([_-]?[0-9]{1,3})?\Z"), min_size=2, max_size=3),
)
def test_each_layout_gives_the_same_studies(tmp_path_factory, layout, patients):
    found = loaded(Cohort(write_layout(tmp_path_factory.mktemp("cohort"), layout, patients)), "gtv", PET_CT)
    assert sorted(patient for patient, _ in found) == sorted(patients)
    for _, study in found:
        assert study.image("CT").voxels.min() == -1000 and study.image("PT").voxels.max() == 3.5
        assert np.array_equal(study.mask("GTVp").full(), LABELS == 1)


def test_a_table_joins_by_id_as_a_spreadsheet_leaves_it_and_names_what_is_unclear(tmp_path):
    folder, table = write_layout(tmp_path / "cohort", "a folder each", ["007", "008", "009"]), tmp_path / "table.csv"
    table.write_text("Our patients\n\nPatient ID;HPV\n7;Positive\n8;neg\n9;pos\n9;neg\n10;pos\n")
    first, second, third = Cohort(folder, [table]).subjects("hpv", PET_CT, (), (said := []).append)
    assert first.values["hpv"] and not second.values["hpv"] and "are both this patient's" in third.problem
    assert "have no images, such as '10'" in said[0]
    table.write_text("patient_id,hpv\nA,1\n")
    with pytest.raises(OncoDLError, match="No row"):
        Cohort(folder, [table]).subjects("hpv", PET_CT, (), print)


def test_thousands_are_never_read_as_decimals(tmp_path):
    folder, table = write_layout(tmp_path / "cohort", "a folder each", "ABCD"), tmp_path / "table.csv"
    table.write_text("id;pfs_days;gtvp_mm3\nA;1 250;12 345,6\nB;1,250;1\nC;310.500;1\nD;1;12.345\n")
    a, b, c, d = Cohort(folder, [table]).subjects("pfs", PET_CT, ["gtvp_ml"], print)
    assert (a.values["pfs_days"], a.values["gtvp_ml"], c.values["pfs_days"]) == pytest.approx((1250, 12.3456, 310.5))
    assert "thousands or decimals" in b.problem and "thousands or decimals" in d.problem


def test_kits_kidneys_take_their_masses_and_their_sides_from_the_patient(tmp_path):
    needs = Needs(("CT",), ("Kidney_L", "Kidney_R"))
    for _, study in loaded(Cohort(write_cohort("renal", tmp_path, 2)), "renal", needs, ["size_cm"]):
        assert study.mask("Kidney_L").centroid_mm[0] > 20 > -20 > study.mask("Kidney_R").centroid_mm[0]
        assert {"aua", "size_cm"} <= study.values.keys()


def test_a_real_dicom_study_and_its_conversion_give_the_same_tumour_by_the_sites_name_for_it(tmp_path):
    case = dicom_case("pet-ct-mr-sts002")
    with pytest.raises(OncoDLError, match="roi_names"):
        loaded(Cohort(case), "gtv", PET_CT)[0][1].mask("GTVp")
    (data_folder() / "roi_names.csv").write_text("standard name,other spellings\nGTVp,GTV_Mass_CT\n")
    oncodl("convert", case, "--out", tmp_path)
    from_dicom, from_files = (
        Cohort(one).subjects("gtv", PET_CT, (), print)[0].load(PET_CT) for one in (case, tmp_path)
    )
    assert from_dicom.mask("GTVp").volume_ml == pytest.approx(from_files.mask("GTVp").volume_ml)
    assert from_dicom.digests == from_files.digests and len(from_dicom.digests) == 2


def test_only_accepted_cases_and_reviewed_sets_are_learnt_from(review, tmp_path):
    review.enlist()
    with pytest.raises(OncoDLError, match="No patient"):
        loaded(Cohort(accepted=True), "hippocampus", HEAD)
    review.edit(SIDES[1], edited := expand(review.masks[SIDES[1]], 2))
    review.accept(*SIDES)
    structures = [review.structure(side) for side in SIDES]
    for reviewed in (True, True, False):
        export_structures(review.image, structures, tmp_path / "CT", reviewed=reviewed)
    review.close()
    found = [
        one
        for cohort in (Cohort(accepted=True), Cohort(tmp_path / "CT"))
        for one in loaded(cohort, "hippocampus", HEAD)
    ]
    assert len(found) == 3 and len({patient for patient, _ in found}) == 1
    assert all(study.mask(SIDES[1]).same_voxels(edited) for _, study in found)


@given(st.lists(st.booleans(), min_size=10, max_size=60), st.integers(2, 5), st.integers(0, 99))
def test_folds_test_each_patient_once_and_share_the_outcomes_evenly(outcomes, folds, seed):
    strata = {f"P{number}": [one] for number, one in enumerate(outcomes)}
    tests = Holdout(outer_folds=folds).tests(strata, {}, 0.2, seed)
    assert sorted(one for test in tests for one in test) == sorted(strata)
    assert np.ptp([sum(strata[one][0] for one in test) for test in tests]) <= 1


def test_a_recipe_takes_changes_and_a_file_and_names_each_mistake(tmp_path):
    (path := tmp_path / "our recipe.toml").write_text('based_on = "hpv-cnn"\nepochs = 7', "utf-8-sig")
    recipe = Recipe.named(path, ["Field = 6, 8, 8", "flips=left-right", "learning-rate=1e-3"])
    assert (recipe.name, recipe.epochs, recipe.field, recipe.flips) == ("our-recipe", 7, (6, 8, 8), ("left-right",))
    for change, words in (("epoch=1", "no setting"), ("epochs=many", "epochs"), ("field=1,2", "field")):
        with pytest.raises(OncoDLError, match=words):
            Recipe.named("hpv-cnn", [change])
