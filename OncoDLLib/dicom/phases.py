"""The phases of a 4DCT."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.series import Series

_FEWEST_PHASES = 3


def four_d_scans(all_series: Iterable[Series]) -> list[list[Series]]:
    """Each scan's phases, in the order of the breathing cycle. A scan's phases share a frame and a grid."""
    by_scan = defaultdict(list)
    for series in all_series:
        if series.phase_percent is not None:
            first, last = series.slices[0], series.slices[-1]
            geometry = (len(series.slices), first.shape, *np.round([first.position_mm, last.position_mm], 1).ravel())
            # Reconstructions of one scan differ in the words of their descriptions.
            words = re.sub(r"[^a-z]|inh?(ale)?|exh?(ale)?", "", series.description.lower())
            by_scan[series.patient, series.frame_uid, geometry, words].append(series)
    scans = [phases for phases in by_scan.values() if len(phases) >= _FEWEST_PHASES]
    return [sorted(phases, key=_place_in_cycle) for phases in scans]


def average_of(phases: list[Series]) -> Volume:
    grid = phases[0].grid
    total = np.zeros(grid.shape, np.float32)
    for phase in phases:
        if not phase.grid.matches(grid):
            raise OncoDLError(f"{phase.summary} lies on other slices than the other phases, so they have no average.")
        total += phase.load().voxels
    return Volume(np.rint(total / len(phases)).astype(np.int16), grid, "CT")


def _place_in_cycle(series: Series) -> float:
    """Siemens counts amplitude: 0 to 100 % on the way in, then 100 to 0 % on the way out."""
    percent = series.phase_percent or 0.0
    return 200 - percent if re.search(r"%\s*ex", series.description.lower()) else percent
