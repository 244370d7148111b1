"""Matching the names that clinics give structures to TG-263's, through a table that a site can add to."""

from __future__ import annotations

import csv
import re
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.core.resources import RESOURCES

TABLE_NAME = "roi_names.csv"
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
    words = re.findall(r"[^\W_]+|[+]", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^[LR])(?=[A-Z][a-z])", " ", name).casefold())
    sides = "".join(_SIDES[word] for word in words if word in _SIDES)
    words = [word for word in words if word not in _SIDES]
    return [("".join(words), sides), ("".join(sorted(words)), sides)]


def _read_table(path: Path) -> dict[tuple[str, str], str]:
    """Each row is a standard name and then its other spellings. One ending in _L or _R stands for both sides."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise OncoDLError(f"{path} is not UTF-8. Save it as CSV UTF-8.") from error
    header = next((n for n, line in enumerate(lines) if re.match(r'[\s,;"]*standard[\s_"]', line.lower() + " ")), None)
    if header is None:
        raise OncoDLError(f"{path} has no header row. Its first column must be headed 'standard name'.")
    table: dict[tuple[str, str], str] = {}
    for row in csv.reader(lines[header + 1 :], delimiter=max(",;\t|", key=lines[header].count), skipinitialspace=True):
        names = [cell.strip() for cell in row if cell.strip()]
        is_paired = bool(names) and names[0].endswith(("_L", "_R"))
        for spelling, stated_side in (key for name in names for key in _keys(name)):
            for side in "LR" if is_paired else [stated_side]:
                standard = names[0][:-1] + side if is_paired else names[0]
                if table.setdefault((spelling, side), standard) != standard:
                    raise OncoDLError(
                        f"In {path}, {spelling!r} stands for both {table[spelling, side]} and {standard}."
                    )
    return table
