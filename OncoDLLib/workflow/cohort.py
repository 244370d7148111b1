"""Running a job over every patient under a folder, with resume and a table of failures."""

from __future__ import annotations

import filecmp
import hashlib
import json
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import filelock

from OncoDLLib.core.errors import OncoDLError, plain_message
from OncoDLLib.core.files import refuse_to_overwrite, replace_file, safe_name, write_new_files
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.tables import encode_csv
from OncoDLLib.dicom.index import Index
from OncoDLLib.dicom.scan import DAMAGED, files_under
from OncoDLLib.workflow.cohort_jobs import Outcome, PatientJob
from OncoDLLib.workflow.executors import PatientTask, run_locally, run_on_cluster

FAILURES_NAME, NOTES_NAME = "failures.csv", "notes.csv"
_RUN_FOLDER = ".oncodl-run"


@dataclass(frozen=True)
class CohortResult:
    done: int
    done_before: int
    failed: int
    files: list[Path]  # of the patients who are done


def run_cohort(
    folder: Path,
    out: Path,
    options: PatientJob,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """A patient is skipped if the same files were done with the same options, and the results are still there."""
    if folder.resolve() == out.resolve():
        raise OncoDLError("The results need a folder of their own. Choose another --out.")
    state = out.resolve() / _RUN_FOLDER
    state.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(state / "lock", blocking=False).acquire()
    except filelock.Timeout as error:
        raise OncoDLError(f"Another run is writing into {out}.") from error
    with lock, closing(Index(state / "index.sqlite")) as index:
        index.update(folder, progress, apart_from=out)
        patients = by_patient(index.files(folder))
        if not patients:
            raise OncoDLError(f"{folder} holds no DICOM.")
        signatures = {patient: _signature(rows, options) for patient, rows in patients.items()}
        outcomes = {patient: found for patient in patients if (found := _earlier(state, signatures[patient], out))}
        done_before = len(outcomes)
        tasks = [
            PatientTask(patient, [Path(row["path"]) for row in rows], state / "staging", options)
            for patient, rows in patients.items()
            if patient not in outcomes
        ]
        try:
            for task, staged, outcome in run_on_cluster(tasks, scheduler) if scheduler else run_locally(tasks, workers):
                outcomes[task.patient] = _release(staged, out, outcome, state / f"{signatures[task.patient]}.json")
                progress(len(outcomes) / len(patients), "Patients")
        finally:
            shutil.rmtree(state / "staging", ignore_errors=True)
            ordered = sorted(outcomes.items())
            _write_table(out / FAILURES_NAME, "cause", ((*who, line) for who, one in ordered for line in one.failures))
            _write_table(out / NOTES_NAME, "note", ((*who, line) for who, one in ordered for line in one.notes))
    failed = sum(bool(outcome.failures) for outcome in outcomes.values())
    markers = (state / f"{signatures[patient]}.json" for patient, outcome in outcomes.items() if not outcome.failures)
    files = [out / name for marker in markers for name in json.loads(marker.read_text("utf-8"))["files"]]
    return CohortResult(len(outcomes) - failed - done_before, done_before, failed, files)


def by_patient(rows: Sequence[sqlite3.Row]) -> dict[tuple[str, str], list[sqlite3.Row]]:
    """Files by patient ID and name. A damaged file goes with the patient of its folder, so that it is reported."""
    patients: dict[tuple[str, str], list[sqlite3.Row]] = defaultdict(list)
    owners: dict[Path, tuple[str, str]] = {}
    first_names: dict[str, str] = {}
    for row in (row for row in rows if not row["problem"]):
        # Planning systems respell names, so an ID decides where there is one. Series are kept apart either way.
        name = (
            first_names.setdefault(row["patient_id"], row["patient_name"]) if row["patient_id"] else row["patient_name"]
        )
        patients[row["patient_id"], name].append(row)
        owners[Path(row["path"]).parent] = row["patient_id"], name
    for row in (row for row in rows if row["problem"] == DAMAGED):
        patients[owners.get(Path(row["path"]).parent, ("", ""))].append(row)
    return dict(patients)


def sort_into(rows: Sequence[sqlite3.Row], tree: Path, progress: Progress = no_progress) -> int:
    """Copy files to tree/<patient>/<study>/<series>/. Returns how many were not there yet."""
    copied = 0
    for done, row in enumerate(row for row in rows if not row["problem"]):
        progress(done / len(rows), "Copying")
        patient, study = f"{row['patient_id']}_{row['patient_name']}", f"{row['study_date']}_{_short(row['study_uid'])}"
        series = (
            f"{row['modality']}_{row['series_number']}_{row['series_description'][:40]}_{_short(row['series_uid'])}"
        )
        contents = Path(row["path"]).read_bytes()
        name = f"{row['instance_number'].zfill(5)}_{hashlib.sha256(contents).hexdigest()[:16]}.dcm"
        if not (target := tree.joinpath(*map(safe_name, (patient, study, series, name)))).exists():
            write_new_files({target: contents})
            copied += 1
    return copied


def _short(uid: str) -> str:
    return hashlib.sha256(uid.encode()).hexdigest()[:8]


def _signature(rows: Sequence[sqlite3.Row], options: object) -> str:
    files = sorted((row["sop_uid"], row["size"], row["mtime_ns"]) for row in rows)
    return hashlib.sha256(repr((files, options)).encode()).hexdigest()[:32]


def _earlier(state: Path, signature: str, out: Path) -> Outcome | None:
    if not (marker := state / f"{signature}.json").exists():
        return None
    record = json.loads(marker.read_text("utf-8"))
    return Outcome([], record["notes"]) if all((out / name).exists() for name in record["files"]) else None


def _release(staged: Path, out: Path, outcome: Outcome, marker: Path) -> Outcome:
    """Only now do a patient's files get their place, so a worker that dies leaves nothing behind."""
    names = [path.relative_to(staged) for path in files_under(staged)]
    try:
        new = [name for name in names if not ((out / name).is_file() and filecmp.cmp(staged / name, out / name, False))]
        refuse_to_overwrite(*(out / name for name in new))
        for name in new:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).rename(out / name)
    except (OncoDLError, OSError) as error:
        outcome.failures.append(plain_message(error))
    if not outcome.failures:
        replace_file(marker, json.dumps({"files": list(map(str, names)), "notes": outcome.notes}).encode())
    return outcome


def _write_table(path: Path, heading: str, rows: Iterable[Sequence[str]]) -> None:
    replace_file(path, encode_csv([["patient_id", "patient_name", heading], *rows]))
