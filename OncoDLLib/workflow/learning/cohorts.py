"""The one cohort reader: images in any layout, joined to tables by the patient's ID."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.tasks.clinical_values import Form, Row
from OncoDLLib.tasks.learned.study import Needs, Study
from OncoDLLib.training.clinical_cohort import GROUPING, WITH_OUTCOMES
from OncoDLLib.training.outcomes import OUTCOME_FIELDS
from OncoDLLib.training.renal import WITH_OUTCOME
from OncoDLLib.workflow.images import FILE_MODALITIES
from OncoDLLib.workflow.learning.dicom_layouts import accepted_subjects, subjects_in_dicom
from OncoDLLib.workflow.learning.file_layouts import subjects_in_files
from OncoDLLib.workflow.learning.subjects import Subject

_PUBLISHED_TABLES = ("hecktor*info*.csv", "hecktor*endpoint*.csv", "kits*.json", "knight.json")
_OTHER_COLUMNS = {
    "sex": ("male",), "n": ("n2_sub",), "m": ("m1",), "size_cm": ("size_mm",), "gtvp_ml": ("gtvp_mm3",),
    "smoking": ("ever_smoker", "current_smoker"), "site": ("subsite", "tonsil_or_bot"),
}  # fmt: skip


@dataclass(frozen=True)
class Cohort:
    folder: Path | None = None
    tables: Sequence[Path] = ()
    accepted: bool = False  # the cases that were accepted here, in place of a folder
    modality: str | None = None  # of files named image, and the one to use where a CT or an MR would do

    @classmethod
    def given(cls, path: Path | None, tables: Sequence[Path], accepted: bool, modality: str | None) -> Cohort:
        """On the command line, where the path may be a table."""
        is_table = path is not None and path.is_file() and path.suffix.lower() not in (".zip", "")
        return cls(None if is_table else path, [path, *tables] if path and is_table else tables, accepted, modality)

    def subjects(
        self, task: str, needs: Needs, fields: Collection[str] | None, say: Callable[[str], None]
    ) -> list[Subject]:
        """Of the tables' clinical values, only those fields are read; with None, all are."""
        if self.modality and self.modality.upper() not in FILE_MODALITIES:
            raise OncoDLError(f"There is no modality {self.modality!r}. Choose from: {', '.join(FILE_MODALITIES)}.")
        form = WITH_OUTCOME if task in ("renal", "kidneys") else WITH_OUTCOMES
        if unknown := set(fields or ()) - form.fields.keys():
            raise OncoDLError(f"There is no clinical value {unknown.pop()!r}. Choose from: {', '.join(form.fields)}.")
        wanted = {*(form.fields if fields is None else fields), *GROUPING, "sex", "site", *OUTCOME_FIELDS.get(task, ())}
        wanted |= {other for name in wanted for other in _OTHER_COLUMNS.get(name, ())}
        tables = [(path, form.rows(path)[0]) for path in self.tables or self._published(task)]
        subjects = self._found(needs, form) if needs.images else _rows_alone(tables)
        if not subjects:
            wanted_of_each = " and ".join(needs.structures or needs.images)
            raise OncoDLError(f"No patient was found with {wanted_of_each}." if needs.images else "The table is empty.")
        for path, rows in tables:
            subjects = _joined(subjects, rows, path, form, wanted, say)
        return subjects

    def _published(self, task: str) -> list[Path]:
        folders = [self.folder, self.folder / "dataset", self.folder / "data"] if self.folder else []
        found = [path for folder in folders for pattern in _PUBLISHED_TABLES for path in sorted(folder.glob(pattern))]
        return found if task in OUTCOME_FIELDS else [path for path in found if "info" in path.name]

    def _found(self, needs: Needs, form: Form) -> list[Subject]:
        if self.accepted == bool(self.folder):
            raise OncoDLError("Give a folder of scans, or --accepted.")
        if not self.folder:
            return list(accepted_subjects(needs, self.modality, form))
        folder = self.folder.resolve()
        files = subjects_in_files(folder, self.modality) if folder.is_dir() else []
        return files or list(subjects_in_dicom(folder, needs, self.modality))


def patients_named(names: Sequence[str], subjects: Sequence[Subject]) -> list[str]:
    """By their IDs or their folders."""
    patients: list[str] = []
    for name in names:
        exact = {one.patient for one in subjects if name in (one.patient, one.title.partition("/")[0])}
        if not (meant := exact or {one.patient for one in subjects if plain_id(one.patient) == plain_id(name)}):
            raise OncoDLError(f"There is no patient {name!r} to leave out.")
        patients += meant
    return patients


def plain_id(patient_id: str) -> str:
    """As a spreadsheet may have changed it."""
    return patient_id.strip().casefold().lstrip("0")


def _rows_alone(tables: Sequence[tuple[Path, list[Row]]]) -> list[Subject]:
    patients = dict.fromkeys(row.patient_id for _, rows in tables for row in rows)
    return [Subject(patient, patient, [], lambda _: Study({})) for patient in patients]


def _joined(
    subjects: list[Subject], rows: list[Row], path: Path, form: Form, wanted: set[str], say: Callable[[str], None]
) -> list[Subject]:
    patients = {one.patient for one in subjects}
    alike = Counter(map(plain_id, patients))
    loosely = {plain_id(patient): patient for patient in patients if alike[plain_id(patient)] == 1}
    owned: dict[str | None, list[Row]] = {}
    for row in rows:
        owned.setdefault(
            row.patient_id if row.patient_id in patients else loosely.get(plain_id(row.patient_id)), []
        ).append(row)
    if strangers := owned.pop(None, []):
        example = f"such as {strangers[0].patient_id!r}; the images have IDs such as {subjects[0].patient!r}"
        if not owned:
            raise OncoDLError(f"No row of {path.name} is of these patients. It has IDs {example}.")
        say(f"{len(strangers)} rows of {path.name} have no images, {example}.")

    def with_row(subject: Subject) -> Subject:
        values: dict[str, Any] = dict(subject.values)
        try:
            own = owned.get(subject.patient, [])
            if len({tuple(row.texts.items()) for row in own}) > 1:
                raise OncoDLError(f"Rows {own[0].number} and {own[1].number} are both this patient's. Keep one.")
            for row in own[:1]:
                found = form.values_in(
                    replace(row, texts={key: one for key, one in row.texts.items() if key in wanted})
                )
                if differing := [name for name in found if values.get(name, found[name]) != found[name]]:
                    raise OncoDLError(f"Its {differing[0]} differs from the one given elsewhere.")
                values |= found
        except OncoDLError as error:
            return replace(subject, problem=subject.problem or f"In {path.name}: {error}")
        return replace(subject, values=values)

    return list(map(with_row, subjects))
