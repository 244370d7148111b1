import csv
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from unittest.mock import ANY

import pytest

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.patient import Patient
from OncoDLLib.dicom.index import Changes, Index
from OncoDLLib.workflow import executors
from OncoDLLib.workflow.cohort import CohortResult, run_cohort
from OncoDLLib.workflow.convert import ConvertOptions
from OncoDLLib.workflow.images import find_sources, open_image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.roi_names import RoiNames
from Testing.support.commands import oncodl
from Testing.support.data import dicom_case, independent_faults
from Testing.support.geometry import phantom
from Testing.support.servers import wait_until


@pytest.fixture
def cohort(tmp_path):
    for number in range(6):
        phantom(
            tmp_path / f"in/{number}", patient=Patient(f"Phantom^{number}", "=1+1" if number == 5 else f"../P{number}")
        )
    return tmp_path / "in"


def failures(out):
    with (out / "failures.csv").open(encoding="utf-8-sig") as file:
        return [(row["patient_id"], row["cause"]) for row in csv.DictReader(file)]


def test_a_rescan_reads_only_what_changed(cohort, tmp_path):
    with closing(Index(tmp_path / "index.sqlite")) as index:
        assert index.update(cohort) == Changes(120, 0, 0)
        shutil.rmtree(cohort / "0")
        (cohort / "1/CT0001.dcm").write_bytes(b"")
        assert index.update(cohort / "2") == Changes(0, 20, 0) and index.update(cohort) == Changes(1, 99, 20)
        assert [row["files"] for row in index.database.execute("SELECT * FROM series ORDER BY patient_name")] == [
            19,
            20,
            20,
            20,
            20,
        ]
    with closing(sqlite3.connect(tmp_path / "other.sqlite")) as other:
        other.execute("CREATE TABLE mine (a)")
    with pytest.raises(OncoDLError, match="not an index"):
        Index(tmp_path / "other.sqlite")


def test_several_processes_make_the_same_index(cohort, monkeypatch):
    monkeypatch.setattr("OncoDLLib.dicom.index._FEWEST_FILES_FOR_PROCESSES", 0)
    with closing(Index()) as one, closing(Index()) as two:
        assert one.update(cohort) == two.update(cohort, processes=2)
        assert list(map(tuple, one.files(cohort))) == list(map(tuple, two.files(cohort)))


def test_the_index_holds_references_and_sorting_copies_everything_once(tmp_path):
    case = dicom_case("rt-eclipse-holes-reg")
    assert "Copied 121 files" in oncodl("index", case, "--sort-into", tmp_path / "tree")
    assert "Copied 0 files" in oncodl("index", case, "--sort-into", tmp_path / "tree")
    assert [source.summary for source in find_sources(tmp_path / "tree")] == [
        source.summary for source in find_sources(case)
    ]
    query = """SELECT DISTINCT source.modality, target.modality FROM links JOIN files source USING (path)
        JOIN files target ON links.uid IN (target.series_uid, target.sop_uid)"""
    with closing(sqlite3.connect(data_folder() / "index.sqlite")) as database:
        assert set(database.execute(query)) >= {
            ("RTSTRUCT", "CT"),
            ("RTPLAN", "RTSTRUCT"),
            ("RTDOSE", "RTPLAN"),
            ("REG", "CT"),
        }
        assert database.execute("SELECT count(*) FROM patients").fetchone() == (1,)


def test_one_bad_patient_stops_nothing_and_a_second_run_does_only_what_is_left(cohort, tmp_path):
    out, broken = tmp_path / "out", cohort / "5/CT0003.dcm"
    whole = broken.read_bytes()
    broken.write_bytes(whole[:-50])
    assert "1 patient(s) failed" in oncodl("convert", cohort, "--out", out, refused=True)
    ((patient_id, cause),) = failures(out)
    assert patient_id == "'=1+1" and "CT0003.dcm" in cause and len(list(out.glob("*/image.nii.gz"))) == 5
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"}

    broken.write_bytes(whole)
    next(out.glob("*P2*/image.nii.gz")).unlink()
    assert run_cohort(cohort, out, ConvertOptions()) == CohortResult(done=2, done_before=4, failed=0, files=ANY)
    assert failures(out) == [] and len(list(out.glob("*/image.nii.gz"))) == 6


def test_a_killed_local_worker_loses_no_patient(cohort, tmp_path, monkeypatch):
    workers, killed = [], []

    class Watched(executors.Worker):
        def start(self):
            workers.append(self)
            return super().start()

    def kill_once(fraction, step):
        if step == "Patients" and not killed:
            killed.append(wait_until(lambda: workers[-1].pid))
            os.kill(killed[0], signal.SIGTERM)

    monkeypatch.setattr(executors, "Worker", Watched)
    assert run_cohort(cohort, tmp_path / "out", ConvertOptions(), workers=1, progress=kill_once) == CohortResult(
        6, 0, 0, ANY
    )
    assert killed and len(list((tmp_path / "out").glob("*/image.nii.gz"))) == 6


def test_a_dask_worker_killed_midway_loses_no_patient(cohort, tmp_path):
    from distributed import LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"}) as cluster:
        pids = [worker.pid for worker in cluster.workers.values()]
        killed = []

        def kill_once(fraction, step):
            if step == "Patients" and not killed:
                killed.append(fraction)
                os.kill(pids[0], getattr(signal, "SIGKILL", signal.SIGTERM))

        result = run_cohort(
            cohort, tmp_path / "out", ConvertOptions(), scheduler=cluster.scheduler_address, progress=kill_once
        )
        wait_until(lambda: {worker.pid for worker in cluster.workers.values()} != set(pids))
    assert result == CohortResult(6, 0, 0, ANY) and killed[0] < 0.5
    assert len(list((tmp_path / "out").rglob("*.nii.gz"))) == 6


def test_batch_contours_the_heads_lists_the_rest_and_leaves_them_ready_for_review(cohort, demo_folder, tmp_path):
    for number in range(1, 6):
        shutil.rmtree(cohort / str(number))
    shutil.copytree(demo_folder, cohort / "head")
    oncodl("batch", cohort, "--out", tmp_path / "out", "--workers", 1, refused=True)
    (path,) = (tmp_path / "out").rglob("*.dcm")
    assert independent_faults(path, demo_folder) == [] and "not a head" in failures(tmp_path / "out")[0][1]
    with Review(open_image(cohort / "head")) as review:
        assert len(review.names_in("proposed")) == 4


@pytest.mark.parametrize(
    ("name", "standard"),
    [
        ("Lt. Eye", "Eye_L"),
        ("hippo_left", "Hippocampus_L"),
        ("RT HIPPOCAMPUS", "Hippocampus_R"),
        ("LHippo", "Hippocampus_L"),
        ("Rt. Optic Nerve", "OpticNrv_R"),
        ("nerve_optic_l", "OpticNrv_L"),
        ("BrainStem", "Brainstem"),
        ("Spinal Cord", "SpinalCord"),
        ("Eye", None),
        ("lt parotid-ptv", None),
        ("CORD+MARGIN", None),
        ("Left Right Eye", None),
        ("Brain_L", None),
    ],
)
def test_names_match_tg263_and_nothing_more(name, standard):
    assert RoiNames.of_this_site().match(name) == standard


@pytest.mark.parametrize(
    "table",
    [
        "standard name,other\nEye_L,Auge\n",
        "other,notes,standard_name\nAuge,checked,Eye_L\nHirn,checked,Brain\n",
        "\ufeffOur names;;\r\n\r\nStandard Name;Other;\r\n;;\r\nEye_L ; Auge ;\r\n",
        '"STANDARD NAME"\t"other"\n"Eye_L"\t"AUGE"\n',
    ],
)
def test_a_sites_table_adds_names_however_it_was_saved(table):
    (data_folder() / "roi_names.csv").write_bytes(table.encode())
    assert [RoiNames.of_this_site().match(name) for name in ("Auge R", "Lt. Eye")] == ["Eye_R", "Eye_L"]


def test_an_ambiguous_table_names_the_cause():
    (data_folder() / "roi_names.csv").write_text("standard name,other\nBrain,hirn\nBrainstem,hirn\n")
    with pytest.raises(OncoDLError, match="both Brain and Brainstem"):
        RoiNames.of_this_site()
