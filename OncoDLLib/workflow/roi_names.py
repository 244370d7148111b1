"""Matching the names that clinics give structures to TG-263's, through a table that a site can add to."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.resources import RESOURCES
from OncoDLLib.core.tables import read_table

TABLE_NAME = "roi_names.csv"
_STANDARD_HEADING = re.compile(r"standard[\s_-]*name(?![a-z])", re.IGNORECASE)
_OTHER_HEADING = re.compile(r"other|spelling|alias|synonym|note|comment|remark", re.IGNORECASE)
_NOTES_HEADING = re.compile(r"note|comment|remark", re.IGNORECASE)
_SIDES = {"l": "L", "lt": "L", "lft": "L", "left": "L", "r": "R", "rt": "R", "rgt": "R", "right": "R"}


class RoiNames:
    """Letter case, punctuation, word order and the spelling of the side do not matter. Any other word does."""

    def __init__(self, *tables: Path) -> None:
        """Later tables take precedence."""
        self._standard: dict[tuple[str, str], str] = {}
        for table in tables:
            self._standard |= _read_table(table)

    def __repr__(self) -> str:
        return f"RoiNames({self._standard})"  # a cohort's resume compares options by their text

    @classmethod
    def of_this_site(cls) -> RoiNames:
        return cls(*(table for table in (RESOURCES / TABLE_NAME, data_folder() / TABLE_NAME) if table.exists()))

    def match(self, name: str) -> str | None:
        return next((self._standard[key] for key in _keys(name) if key in self._standard), None)


def _keys(name: str) -> list[tuple[str, str]]:
    """The words run together as written, and in alphabetical order, each with the side."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^[LR])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
    words = re.findall(r"[^\W_]+|[+]", spaced.casefold())
    sides = "".join(_SIDES[word] for word in words if word in _SIDES)
    words = [word for word in words if word not in _SIDES]
    return [("".join(words), sides), ("".join(sorted(words)), sides)]


def _read_table(path: Path) -> dict[tuple[str, str], str]:
    """A standard name that ends in _L or _R stands for both sides."""
    table: dict[tuple[str, str], str] = {}
    for name, spellings in _rows(path):
        is_paired = name.endswith(("_L", "_R"))
        for spelling, stated_side in (key for one in (name, *spellings) for key in _keys(one)):
            for side in "LR" if is_paired else [stated_side]:
                standard = name[:-1] + side if is_paired else name
                if table.setdefault((spelling, side), standard) != standard:
                    raise OncoDLError(
                        f"In {path}, {spelling!r} stands for both {table[spelling, side]} and {standard}."
                    )
    return table


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each standard name with its other spellings: every other column, but for one of notes."""
    table = read_table(
        path, lambda cell: _STANDARD_HEADING.search(cell) or _OTHER_HEADING.match(cell), "'standard name'"
    )
    columns = [column for column, heading in enumerate(table.headings) if _STANDARD_HEADING.search(heading)]
    if not columns:
        raise OncoDLError(f"{path} has no column headed 'standard name'.")
    if any("\ufffd" in cell for row in table.rows.values() for cell in row):
        raise OncoDLError(f"{path} is not UTF-8. Save it as CSV UTF-8.")
    name_column, notes = (
        columns[0],
        {column for column, heading in enumerate(table.headings) if _NOTES_HEADING.match(heading)},
    )
    for number, row in table.rows.items():
        cells = {column: cell for column, cell in enumerate(row) if cell and column not in notes}
        if name_column in cells:
            yield cells.pop(name_column), list(cells.values())
        elif cells:
            raise OncoDLError(f"Row {number} of {path} has no standard name.")
