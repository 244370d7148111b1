"""The shape of a structure between its last real contour and a tip."""

from dataclasses import replace

import numpy as np

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.polygons import Polygons

_TIP_SHARE = 0.01  # of the next contour's area
_FRACTIONS = np.arange(1, 6) / 6


def with_rounded_tips(polygons: Polygons, slices: Grid) -> tuple[Polygons, Grid]:
    """Where a structure ends in a mere point or line, its surface touches that slice, and slabs would cut the dome off.

    Contours are added between the tip and its neighbour, with areas that follow the power law through the next two.
    """
    ring_slices, areas_mm2 = polygons.nearest_slices(slices)[0], polygons.areas_mm2()
    added, places = [], list(map(float, range(slices.shape[0])))
    for tip, inwards in ((ring_slices.min(), 1), (ring_slices.max(), -1)):
        rings = [np.flatnonzero(ring_slices == tip + step * inwards) for step in range(3)]
        if any(len(one) != 1 for one in rings):
            continue
        tip_mm2, near_mm2, far_mm2 = areas_mm2[np.concatenate(rings)]
        if not tip_mm2 < _TIP_SHARE * near_mm2 < _TIP_SHARE * far_mm2:
            continue
        near_mm, far_mm = np.abs(slices.levels_mm[tip + inwards * np.array([1, 2])] - slices.levels_mm[tip])
        power = np.log(far_mm2 / near_mm2) / np.log(far_mm / near_mm)
        tip_mm, ring_mm = (polygons.points_mm[polygons.starts[one] :][: polygons.sizes[one]] for (one,) in rings[:2])
        apex_mm, centre_mm = tip_mm.mean(0), ring_mm.mean(0)
        for fraction in _FRACTIONS:
            scaled_mm = (ring_mm - centre_mm) * fraction ** (power / 2) + apex_mm + fraction * (centre_mm - apex_mm)
            added.append(Polygons(scaled_mm, np.array([len(ring_mm)])))
            places.append(tip + inwards * fraction)
    origins_mm = slices.to_patient(np.outer(sorted(places), (1, 0, 0)))
    return (
        (Polygons.joined([polygons, *added]), replace(slices, origins_mm=origins_mm)) if added else (polygons, slices)
    )
