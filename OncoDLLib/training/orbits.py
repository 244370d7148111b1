"""Drawing the orbits that label maps lack: fat, muscles, the globe's wall, the lens, and a whole optic pathway."""

import numpy as np
from scipy.spatial import KDTree

from OncoDLLib.core.mask import Mask, box_shape, box_start
from OncoDLLib.core.volume import Volume
from OncoDLLib.training.tissues import TISSUE_INDEX, among

_SOFT = ("soft_tissue", "muscle", "fat", "skin", "outer_vessel", "outer_csf")
_ALONG = np.linspace(0, 1, 60)
_APEX = 0.62  # of the way from the globe to the chiasm


def with_orbits(anatomy: Volume, random: np.random.Generator) -> Volume:
    """A copy of a tissue map, with sizes, gaze and the nerves' course drawn at random within the adult range."""
    tissues = anatomy.voxels.copy()
    eyes_mm, nerves_mm, chiasm_mm = (
        Mask.of(anatomy.grid, tissues == TISSUE_INDEX[name]).points_mm()
        for name in ("vitreous", "optic_nerve", "chiasm")
    )
    chiasm_mm, is_left = chiasm_mm.mean(0), eyes_mm[:, 0] > eyes_mm[:, 0].mean()
    centres_mm = np.array([eyes_mm[is_left].mean(0), eyes_mm[~is_left].mean(0)])
    left = _unit(centres_mm[0] - centres_mm[1])
    forwards = _unit((ahead := centres_mm.mean(0) - chiasm_mm) - (ahead @ left) * left)
    up = np.cross(forwards, left)

    canvas = _Canvas(Volume(tissues, anatomy.grid), np.vstack([centres_mm, chiasm_mm]))
    canvas.paint("soft_tissue", True, over=("vitreous", "optic_nerve"))
    gaze = _unit(forwards + random.normal(0, 0.15) * left + random.normal(0.2, 0.25) * up)
    radius_mm, sheath_mm, muscle_mm = random.uniform([11.8, 1.9, 1.8], [13.6, 2.9, 3.0])
    for centre_mm, outwards in zip(centres_mm, (left, -left), strict=True):
        own_mm = nerves_mm[(nerves_mm - chiasm_mm) @ outwards > 0]
        end_mm = chiasm_mm + 5 * outwards + 3 * forwards
        course_mm = _course(centre_mm + (radius_mm - 1) * _unit(end_mm - centre_mm), end_mm, own_mm)
        apex_mm = course_mm[np.searchsorted(_ALONG, _APEX)]
        behind_the_lids = (canvas.points_mm - centre_mm) @ forwards < random.uniform(0, 7)
        in_orbit = canvas.tube(_line(centre_mm, apex_mm), np.interp(_ALONG, [0, 0.3, 1], [20, 18, 6]))
        canvas.paint("fat", in_orbit & behind_the_lids, over=("soft_tissue", "outer_vessel"))
        for side in (outwards, -outwards, up, -up):
            belly_mm = _line(centre_mm + radius_mm * side, apex_mm + 2.5 * side) + 2.5 * _bow(1) * side
            canvas.paint("muscle", canvas.tube(belly_mm, 1 + (muscle_mm - 1) * _bow(1)[:, 0]), over=("fat",))
        course_mm = course_mm + _bow(_APEX) * random.normal(0, 1.1, 3)
        canvas.paint("optic_nerve", canvas.tube(course_mm, np.interp(_ALONG, [0.4, _APEX], [sheath_mm, 1.9])))
        for far_mm in (end_mm, chiasm_mm + 8 * outwards - 5 * forwards + 2 * up):
            canvas.paint("chiasm", canvas.tube(_line(chiasm_mm, far_mm), np.full(len(_ALONG), 2.2)))
        _draw_globe(canvas, centre_mm, radius_mm, gaze, random)
    return Volume(tissues, anatomy.grid)


class _Canvas:
    """The part of a tissue map around some points, which is changed in place."""

    def __init__(self, anatomy: Volume, around_mm: np.ndarray) -> None:
        box = anatomy.grid.box_around(around_mm, padding=np.ceil(24 / anatomy.grid.spacing_mm))
        self._tissues = anatomy.voxels[box]
        self.points_mm = anatomy.grid.to_patient(np.moveaxis(np.indices(box_shape(box)), 0, -1) + box_start(box))

    def paint(self, tissue: str, where: np.ndarray | bool, over: tuple[str, ...] = ()) -> None:
        self._tissues[where & among(*over or TISSUE_INDEX)[self._tissues]] = TISSUE_INDEX[tissue]

    def tube(self, course_mm: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
        low_mm, high_mm = course_mm.min(0) - radii_mm.max(), course_mm.max(0) + radii_mm.max()
        inside = ((self.points_mm > low_mm) & (self.points_mm < high_mm)).all(-1)
        distances_mm, nearest = KDTree(course_mm).query(self.points_mm[inside])
        inside[inside] = distances_mm <= radii_mm[nearest]
        return inside


def _draw_globe(
    canvas: _Canvas, centre_mm: np.ndarray, radius_mm: float, gaze: np.ndarray, random: np.random.Generator
) -> None:
    offsets_mm = canvas.points_mm - centre_mm
    from_centre_mm, ahead_mm = np.linalg.norm(offsets_mm, axis=-1), offsets_mm @ gaze
    wall_mm, lens_depth_mm, lens_across_mm, lens_along_mm = random.uniform([1.2, 4, 4.2, 2.0], [2.2, 6.5, 5.2, 2.9])
    canvas.paint("soft_tissue", from_centre_mm <= radius_mm + 1, over=("air",))
    canvas.paint("eye_wall", from_centre_mm <= radius_mm, over=(*_SOFT, "optic_nerve"))
    canvas.paint("vitreous", from_centre_mm <= radius_mm - wall_mm, over=("eye_wall",))
    lens = (from_centre_mm**2 - ahead_mm**2) / lens_across_mm**2
    canvas.paint("lens", lens + ((ahead_mm - radius_mm + lens_depth_mm) / lens_along_mm) ** 2 <= 1)


def _course(start_mm: np.ndarray, end_mm: np.ndarray, through_mm: np.ndarray) -> np.ndarray:
    """A smooth curve between two points that follows what there is of the nerve's label."""
    span_mm = end_mm - start_mm
    along = np.clip((through_mm - start_mm) @ span_mm / (span_mm @ span_mm), 0, 1)
    bends = [np.sin(np.pi * np.outer(at, (1, 2))) for at in (along, _ALONG)]
    offsets_mm = through_mm - start_mm - along[:, None] * span_mm
    weights = np.linalg.solve(bends[0].T @ bends[0] + np.eye(2) * (1 + 0.02 * len(along)), bends[0].T @ offsets_mm)
    return _line(start_mm, end_mm) + bends[1] @ weights


def _line(start_mm: np.ndarray, end_mm: np.ndarray) -> np.ndarray:
    return start_mm + _ALONG[:, None] * (end_mm - start_mm)


def _bow(until: float) -> np.ndarray:
    return np.sin(np.pi * np.minimum(_ALONG / until, 1))[:, None]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
