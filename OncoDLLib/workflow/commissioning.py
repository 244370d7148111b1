"""A phantom with known answers, for checking the way to a planning system and back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from OncoDLLib.contours.metrics import dice
from OncoDLLib.contours.tracing import trace
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.positions import POSITIONS, stored_as
from OncoDLLib.core.resample import resample
from OncoDLLib.core.structure import Structure
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.headers import text
from OncoDLLib.dicom.rtstruct.reader import Roi, read_structure_set
from OncoDLLib.dicom.scan import Contents, StructureSetFile
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.workflow.export import export_structures
from OncoDLLib.workflow.images import contents_meant_by, open_image

MOST_VOLUME_ERROR, MOST_SHIFT_MM, LEAST_DICE = 0.03, 0.3, 0.95
_ID_PREFIX = "ONCODL-QA-"
_CENTRE_MM = np.array([10.0, -20.0, 30.0])  # off the origin, so that a lost sign shows
_SHAPE, _SLICE_MM = (40, 128, 160), 2.5
_GRID = Grid.centred(_SHAPE, _CENTRE_MM, np.diag([1, 1, _SLICE_MM])[::-1])

Block = tuple[tuple[int, int], tuple[int, int], tuple[int, int]]  # x, y and z from the centre, in mm


@dataclass(frozen=True)
class _Insert:
    blocks: tuple[Block, ...]
    hu: int
    holes: tuple[Block, ...] = ()

    @property
    def volume_ml(self) -> float:
        return (
            sum(sign * np.prod(np.diff(block)) for sign, some in ((1, self.blocks), (-1, self.holes)) for block in some)
            / 1000
        )

    def mask(self, grid: Grid) -> Mask:
        points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) - _CENTRE_MM
        inside = [
            ((points > np.array(b)[:, 0]) & (points < np.array(b)[:, 1])).all(-1) for b in (*self.blocks, *self.holes)
        ]
        return Mask.of(grid, np.logical_xor.reduce(inside))


INSERTS = {
    "External": _Insert((((-70, 70), (-50, 50), (-40, 40)),), 0),
    "Block_L": _Insert((((35, 55), (-40, -20), (10, 30)),), 1000),
    "Block_R": _Insert((((-60, -30), (20, 40), (-30, -20)),), -600),
    "Ring_Nested": _Insert((((-20, 20), (-40, 0), (-30, -10)),), 300, holes=(((-10, 10), (-30, -10), (-30, -10)),)),
    "Ring_Keyhole": _Insert((((10, 50), (5, 45), (-5, 5)),), 300, holes=(((20, 40), (15, 35), (-5, 5)),)),
    "Islands": _Insert((((-60, -50), (-30, -20), (15, 25)), ((-30, -20), (10, 20), (15, 25))), 600),
}


@dataclass(frozen=True)
class Finding:
    position: str
    subject: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{'pass' if self.passed else 'FAIL'}  {self.position:5}{self.subject:14}{self.detail}"


def write_phantoms(folder: Path) -> list[Path]:
    """A CT and a structure set in a folder for each patient position. Each position is a patient of its own."""
    refuse_to_overwrite(*(folder / position for position in POSITIONS))
    phantom = _phantom()
    for position in POSITIONS:
        patient = Patient(f"SIMULATED^OncoDL QA {position}", _ID_PREFIX + position, sex="O")
        write_simulated_series(stored_as(phantom, position), folder / position, patient, position)
        image = open_image(folder / position)
        structures = []
        for name, insert in INSERTS.items():
            mask, roi_type = insert.mask(image.volume.grid), "EXTERNAL" if name == "External" else "ORGAN"
            polygons = trace(mask, keyholes=True) if name == "Ring_Keyhole" else None
            structures.append(
                Structure(name, mask, roi_type=roi_type, description=f"{insert.volume_ml:g} mL", polygons=polygons)
            )
        export_structures(image, structures, folder / position, reviewed=True)
    return [folder / position for position in POSITIONS]


def check_returned(path: Path) -> list[Finding]:
    """Compare what a planning system exported with the phantom's known shapes."""
    contents = contents_meant_by(path)
    if not any(found.patient.id.startswith(_ID_PREFIX) for found in contents.structure_sets):
        raise OncoDLError(f"{path} holds no structure set of a patient whose ID starts with {_ID_PREFIX}.")
    return [finding for position in POSITIONS for finding in _check_position(position, contents)]


def _phantom() -> Volume:
    voxels = np.full(_SHAPE, -1000, np.int16)
    for insert in INSERTS.values():
        voxels[insert.mask(_GRID).full()] = insert.hu
    return Volume(voxels, _GRID, "CT")


def _check_position(position: str, contents: Contents) -> Iterator[Finding]:
    returned = [
        found for found in contents.structure_sets if found.patient.id == _ID_PREFIX + position and not _is_ours(found)
    ]
    if not returned:
        yield Finding(position, "structure set", False, "none came back from the planning system")
        return
    phantom = _phantom()
    for series in (one for one in contents.series if one.patient.id == _ID_PREFIX + position and one.modality == "CT"):
        worst_hu = np.abs(resample(series.load(), phantom.grid, -1000) - phantom.voxels).max()
        yield Finding(position, "CT", bool(worst_hu < 5), f"differs by up to {worst_hu:.0f} HU")
        for found in (found for found in returned if series.frame_uid not in found.frame_uids):
            yield Finding(position, "structure set", False, f"{found.path.name} is not in its CT's frame of reference")
    for found in returned:
        rois = {roi.name.casefold(): roi for roi in read_structure_set(found.path).rois}
        for name, insert in INSERTS.items():
            yield Finding(position, name, *_compare(rois.get(name.casefold()), insert))


def _is_ours(found: StructureSetFile) -> bool:
    return text(read_structure_set(found.path).dataset, "Manufacturer") == "OncoDL"


def _compare(roi: Roi | None, insert: _Insert) -> tuple[bool, str]:
    fine = Grid.centred((_SHAPE[0], 4 * _SHAPE[1], 4 * _SHAPE[2]), _CENTRE_MM, np.diag([0.25, 0.25, _SLICE_MM])[::-1])
    if roi is None or (mask := roi.mask(fine)).is_empty:
        return False, "missing or empty"
    coarse = insert.mask(_GRID)
    truth = Mask.of(fine, coarse.voxels.repeat(4, 1).repeat(4, 2), coarse.start * (1, 4, 4))
    error, overlap = mask.volume_ml / insert.volume_ml - 1, dice(mask, truth)
    shift_mm = float(np.linalg.norm(mask.centroid_mm - truth.centroid_mm))
    passed = abs(error) <= MOST_VOLUME_ERROR and shift_mm <= MOST_SHIFT_MM and overlap >= LEAST_DICE
    return passed, f"{mask.volume_ml:.2f} of {insert.volume_ml:g} mL, moved {shift_mm:.2f} mm, Dice {overlap:.3f}"
