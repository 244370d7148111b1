"""Reading clinical values as people spell them, from a form or from a table's columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.tables import number_in, read_table

_MISSING = {
    "", "na", "nan", "none", "null", "unknown", "unk", "notknown", "notrecorded", "nottested", "notdone",
    "notavailable", "missing", "pending", "nd", "nk", "tbd", "?",
}  # fmt: skip
_ID_HEADINGS = (
    "patientid", "id", "mrn", "patient", "caseid", "case", "patientno", "patientnumber", "studyid", "subjectid",
    "subject", "pid", "patid", "hospitalnumber",
)  # fmt: skip


def squeezed(text: str) -> str:
    return re.sub(r"[\s!-/:->@\[-`{-~\u2010-\u2015\u2212]", "", unicodedata.normalize("NFKC", text).lower())


@dataclass(frozen=True)
class Field:
    label: str
    headings: str  # the other spellings of its column, squeezed
    parse: Callable[[str], Any]  # from lower-case text; raises ValueError with the cause
    choices: tuple[str, ...] = ()  # what a form offers; none for typed text
    not_missing: tuple[str, ...] = ()  # words that elsewhere mean that there is no value


def one_of(meanings: Mapping[Any, str], ignoring: str = "(?!)") -> Callable[[str], Any]:
    """Each value has its squeezed spellings, between spaces. What matches ignoring is dropped first."""
    values = {spelling: value for value, spellings in meanings.items() for spelling in spellings.split()}

    def parse(text: str) -> Any:
        word = re.sub(r"[^\w+-]|_|(?<=[a-z])-(?=[a-z])", "", re.sub(ignoring, "", re.sub(r"(?<=\d)[.,]0+$", "", text)))
        if word not in values:
            raise ValueError(f"it should be like {', '.join(spellings.split()[0] for spellings in meanings.values())}")
        return values[word]

    return parse


def amount(low: float, high: float, unit: str = "(?!)", factor: float = 1) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not low <= (value := factor * number_in(re.sub(f"(?:{unit})$", "", text))) <= high:
            raise ValueError(f"it should be from {low / factor:g} to {high / factor:g}")
        return value

    return parse


def large_amount(high: float, factor: float = 1) -> Callable[[str], float]:
    """One that often runs to thousands, so that 1,250 can be read two ways."""

    def parse(text: str) -> float:
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) and factor * float(re.sub(r"\D", "", text)) <= high:
            raise ValueError("its separator could mark thousands or decimals; save the column without one")
        if grouped := re.fullmatch(r"[1-9]\d{0,2}([\s'])\d{3}(?:\1\d{3})*(?:[.,]\d+)?", text):
            text = text.replace(grouped[1], "")
        return amount(0, high, factor=factor)(text)

    return parse


def with_units(headings: str, *units: str) -> str:
    return " ".join(heading + unit for heading in headings.split() for unit in units)


YES_OR_NO = {True: "yes y 1 true + x ja oui", False: "no n 0 false - none nein non"}
AGE = Field(
    "Age",
    with_units("age ageatdiagnosis ageatrt ageatsurgery ageatnephrectomy", "", "years", "yrs", "y", "yr"),
    amount(0, 120, r"\s*(?:y|yrs?|years?)"),
)
SEX = Field(
    "Sex",
    "gender sexmf",
    one_of(
        {
            True: "male m man",
            False: "female f woman w",
            None: "other o u transgendermaletofemale transgenderfemaletomale",
        }
    ),
    ("Male", "Female"),
)


@dataclass(frozen=True)
class Row:
    number: int
    patient_id: str
    texts: dict[str, str]
    problem: str = ""


@dataclass(frozen=True)
class Form:
    fields: Mapping[str, Field]
    simplify: Callable[[dict[str, Any]], dict[str, Any]] = dict  # puts values that have several columns into one

    def values(self, texts: Mapping[str, str]) -> dict[str, Any]:
        """Without those that are missing. Raises OncoDLError for one that cannot be read."""
        found = ((name, self._value(name, text)) for name, text in texts.items() if text)
        return self.simplify({name: value for name, value in found if value is not None})

    def values_in(self, row: Row) -> dict[str, Any]:
        if row.problem:
            raise OncoDLError(row.problem)
        return self.values(row.texts)

    def as_shown(self, texts: Mapping[str, str], shown: Sequence[str]) -> dict[str, str]:
        """A table's row in the fields of a panel, each spelt as the panel's choice for it where it has one."""
        values, result = self.values(texts), {}
        for name, value in values.items():
            if name in shown:
                same = (one for one in self.fields[name].choices if self._value(name, one) == value)
                result[name] = next(same, None) or (f"{value:g}" if isinstance(value, float) else texts.get(name, ""))
        return result

    def rows(self, path: Path) -> tuple[list[Row], list[str]]:
        """The table's rows, and the headings that mean nothing here."""
        table = read_table(path, self._field_headed, "age, sex or any other clinical value")
        columns: dict[str, int] = {}
        for column, heading in enumerate(table.headings):
            name = self._field_headed(heading)
            if name and columns.setdefault(name, column) != column and name != "patient_id":
                raise OncoDLError(
                    f"In {path.name}, {table.headings[columns[name]]!r} and {heading!r} say the same. Keep one."
                )
        if columns.keys() <= {"patient_id"}:
            raise OncoDLError(
                f"{path.name} has no column of clinical values. Its headings are: {', '.join(table.headings)}."
            )
        unused = [
            heading for column, heading in enumerate(table.headings) if heading and column not in columns.values()
        ]
        return list(_rows_of(table.rows, columns, len(table.headings))), unused

    @cached_property
    def _names(self) -> dict[str, str]:
        names = {
            word: name
            for name, one in self.fields.items()
            for word in (squeezed(name), squeezed(one.label), *one.headings.split())
        }
        return names | dict.fromkeys(_ID_HEADINGS, "patient_id")

    def _field_headed(self, heading: str) -> str | None:
        return self._names.get(squeezed(heading).replace("?", ""))

    @cached_property
    def _value(self) -> Callable[[str, str], Any]:
        @lru_cache(maxsize=20_000)
        def value(name: str, text: str) -> Any:
            field, word = self.fields[name], squeezed(text)
            if word in _MISSING and word not in field.not_missing and text.strip() not in field.not_missing:
                return None
            try:
                return field.parse(re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", text).strip().lower()))
            except ValueError as error:
                raise OncoDLError(f"{field.label} {text!r} cannot be read: {error}.") from error

        return value


def _rows_of(rows: Mapping[int, list[str]], columns: dict[str, int], width: int) -> Iterator[Row]:
    for number, cells in rows.items():
        texts = {name: cells[column] for name, column in columns.items()}
        patient_id, problem = texts.pop("patient_id", f"row {number}"), ""
        if any(cells[width:]):
            problem = "It has more cells than there are headings. Is a decimal comma splitting one?"
        elif "\ufffd" in patient_id:
            problem = "Its ID has a letter that is not UTF-8. Save the table as CSV UTF-8."
        yield Row(number, patient_id, texts, problem)


def agreed(what: str, *values: Any) -> Any:
    if len(given := {value for value in values if value is not None}) > 1:
        raise OncoDLError(f"Two values disagree about {what}.")
    return given.pop() if given else None
