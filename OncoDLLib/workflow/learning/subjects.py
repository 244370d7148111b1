"""One scan of a cohort, and the checks that it passes before a model sees it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from OncoDLLib.contours.sides import swapped_sides
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.gtv.request import refuse_unless_suv
from OncoDLLib.tasks.learned.study import Needs, Study
from OncoDLLib.workflow.roi_names import RoiNames

_ALSO_THE_PRIMARY = ("gtv", "gtvt", "gtv_t", "tumour", "tumor", "lesion")
_HIGHEST_LOWEST_HU = -150


@dataclass(frozen=True, eq=False)
class Subject:
    """One observer's contours on one scan, with the patient's clinical values."""

    patient: str
    title: str
    files: Sequence[Path]
    read: Callable[[Needs], Study]
    values: Mapping[str, Any] = field(default_factory=dict)
    problem: str = ""

    def load(self, needs: Needs) -> Study:
        """With those of the structures that it has. Raises OncoDLError for what cannot be used."""
        if self.problem:
            raise OncoDLError(self.problem)
        try:
            study = self.read(needs) if needs.images else Study({})
        except OSError as error:
            raise OncoDLError(f"It cannot be read: {error.strerror}.") from error
        for image in study.images.values():
            _refuse_wrong_units(image)
        for problem in swapped_sides(study.masks):
            raise OncoDLError(problem)
        return replace(
            study, masks={name: one for name, one in study.masks.items() if not one.is_empty}, values=self.values
        )

    @property
    def key(self) -> str:
        """Changes with any of its files."""
        stamps = [(str(path), (now := path.stat()).st_size, now.st_mtime_ns) for path in self.files if path.exists()]
        return hashlib.sha256(repr((self.title, stamps)).encode()).hexdigest()


def matched(names: Iterable[str], wanted: Sequence[str]) -> dict[str, str]:
    """For each wanted structure, the one name that stands for it."""
    table, found = RoiNames.of_this_site(), {}
    standard = {name: (table.match(name) or name).casefold() for name in names}
    for structure in wanted:
        meant = [name for name, own in standard.items() if own == structure.casefold()]
        if structure == "GTVp" and not meant:
            meant = [name for name, own in standard.items() if own in _ALSO_THE_PRIMARY]
        if len(meant := [structure] if structure in meant else meant) > 1:
            raise OncoDLError(f"Both {meant[0]!r} and {meant[1]!r} could be {structure}. Rename one.")
        if meant:
            found[structure] = meant[0]
    return found


def _refuse_wrong_units(image: Volume) -> None:
    if image.modality == "PT":
        refuse_unless_suv(image)
    elif image.modality == "CT" and image.thinned(3)[0].min() > _HIGHEST_LOWEST_HU:
        raise OncoDLError("The CT shows no air, so it is not in Hounsfield units, or is not a CT.")
