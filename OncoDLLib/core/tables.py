"""Tables as clinics keep them: CSV with any usual separator, a workbook, or JSON records."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from OncoDLLib.core.errors import OncoDLError

MAX_TABLE_BYTES, MAX_ROWS = 200 * 1024**2, 1_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SEPARATORS = ",;\t|"
_MOST_ROWS_ABOVE_HEADINGS = 30
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: dict[int, list[str]]  # by the number that a spreadsheet shows; none is blank, or shorter than the headings


def read_table(path: Path, is_known: Callable[[str], object], wanted: str) -> Table:
    """The headings are the early row, of any sheet, with the most known cells. wanted describes them, for a refusal."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise OncoDLError(f"{path.name} is over the limit of {MAX_TABLE_BYTES // 1024**2} MB for a table.")
    best: tuple[int, int, list[str], Callable[[], Iterator[list[str]]]] | None = None
    for rows_of in _readings(path):
        for number, cells in enumerate(_rows(path, rows_of, _MOST_ROWS_ABOVE_HEADINGS)):
            if (known := sum(bool(is_known(cell)) for cell in cells)) > (best[0] if best else 0):
                best = known, number, cells, rows_of
    if not best:
        raise OncoDLError(f"{path} has no column headed {wanted}. It should be CSV UTF-8 or a workbook.")
    _, above, headings, rows_of = best
    numbered = enumerate(_rows(path, rows_of, MAX_ROWS + above + 2)[above + 1 :], above + 2)
    rows = {number: cells + [""] * (len(headings) - len(cells)) for number, cells in numbered if any(cells)}
    if len(rows) > MAX_ROWS:
        raise OncoDLError(f"{path.name} has over {MAX_ROWS:,} rows. Split it.")
    return Table(headings, {number: cells for number, cells in rows.items() if cells != headings})


def number_in(text: str) -> float:
    """With a decimal point or comma. Raises ValueError for anything else."""
    if not _NUMBER.fullmatch(text := text.strip().lower()):
        raise ValueError("it is not a number")
    return float(text.replace(",", "."))


def encode_csv(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    # A spreadsheet would run text that starts like a formula.
    if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")):
        return f"'{value}"
    return round(value, 4) if isinstance(value, float) else value


def _readings(path: Path) -> list[Callable[[], Iterator[list[str]]]]:
    """A workbook's sheets, or the text under each separator."""
    if path.suffix.lower() not in _WORKBOOKS:
        text = path.read_bytes().decode("utf-8-sig", "replace")
        if path.suffix.lower() == ".json":
            return [partial(iter, _records(path, text))]
        return [partial(_split, text, mark) for mark in _SEPARATORS]
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_path(path)
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    except python_calamine.CalamineError as error:
        raise OncoDLError(f"{path.name} is damaged, protected or not a workbook. Save it again.") from error
    return [partial(_cells, sheet) for sheet in sheets if sheet.height]


def _records(path: Path, text: str) -> list[list[str]]:
    try:
        records = json.loads(text)
        headings = list(dict.fromkeys(key for record in records for key in record))
        return [headings, *([_as_text(record.get(key, "")) for key in headings] for record in records)]
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise OncoDLError(f"{path.name} is not a JSON list of records.") from error


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _cells(sheet: Any) -> Iterator[list[str]]:
    return (list(map(_as_text, row)) for row in sheet.iter_rows())


def _rows(path: Path, rows_of: Callable[[], Iterator[list[str]]], most: int) -> list[list[str]]:
    try:
        return [[cell.strip() for cell in cells] for cells in islice(rows_of(), most)]
    except csv.Error as error:
        raise OncoDLError(f"{path.name} is not a table: {error}.") from error


def _as_text(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
