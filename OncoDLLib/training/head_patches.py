"""What each head network learns, and batches of simulated patches to learn it from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import NetworkCard
from OncoDLLib.tasks.brain.preprocessing import AIR_HU, network_channels, orbits_centre_mm
from OncoDLLib.training.anatomy import SHAPE
from OncoDLLib.training.chance import Chance
from OncoDLLib.training.simulation import varied_ct, varied_mr
from OncoDLLib.training.tissues import PARENCHYMA, TISSUE_INDEX, TISSUES, VENTRICLES, among

_EYE = ("vitreous", "eye_wall", "lens")
_CEREBELLUM = ("cerebellar_white", "peduncle", "cerebellar_cortex")
_OPTIC_CLASSES = {"optic_nerve": ("optic_nerve",), "chiasm": ("chiasm",)}
_MOST_TURN_RADIANS = (0.55, 0.28, 0.3)  # nodding, tilting sideways, turning


@dataclass(frozen=True)
class Lesson:
    patch: tuple[int, int, int]
    ct_count: int
    mr_count: int
    wander_mm: float  # how far the patch strays from its landmark
    classes: dict[str, tuple[str, ...]]  # a tissue goes to the first class that lists it
    around_orbits: bool = False
    stripped_share: float = 0.15


LESSONS = {
    "coarse": Lesson((80, 80, 80), 5, 3, 55, {
        "hippocampus": ("hippocampus", "hippocampal_rim"), "brainstem": ("brainstem",), "eye": _EYE,
        "ventricle": VENTRICLES, "cerebellum": _CEREBELLUM, "cerebrum": (*PARENCHYMA, "csf"),
    }),
    "fine": Lesson((112, 80, 64), 5, 3, 6, {
        "hippocampus": ("hippocampus",), "amygdala": ("amygdala",), "ventricle": VENTRICLES,
        "white_matter": ("white_matter", "lesion", "hippocampal_rim"), "cortex": ("cortex",),
        "csf": ("csf", "outer_csf"), "brainstem": ("brainstem",), "thalamus": ("thalamus",),
        "ventral_diencephalon": ("ventral_diencephalon", "midbrain"), "cerebellum": _CEREBELLUM,
    }, stripped_share=0.3),
    "organs": Lesson((96, 112, 96), 3, 1, 48, {
        "brainstem": ("brainstem", "midbrain", "peduncle"), "eye": _EYE, **_OPTIC_CLASSES,
        "brain": (*PARENCHYMA, *VENTRICLES, "csf", "vessel"),
    }),
    "optics": Lesson((112, 96, 64), 5, 1, 7, {
        **_OPTIC_CLASSES, "lens": ("lens",), "eye": _EYE,
    }, around_orbits=True, stripped_share=0),
}  # fmt: skip


class HeadPatches:
    """Each call gives new patches: the networks' input channels, and each voxel's class."""

    def __init__(self, anatomies: Sequence[Volume], lesson: Lesson, card: NetworkCard, device: str) -> None:
        self._lesson, self._voxel_mm = lesson, card.voxel_mm
        self._maps = torch.from_numpy(np.stack([anatomy.voxels for anatomy in anatomies])).to(device)
        self._last = torch.tensor(SHAPE, device=device).view(1, 3, 1, 1, 1) - 1
        landmarks = [_orbits(one) if lesson.around_orbits else np.array(SHAPE) / 2 for one in anatomies]
        self._landmarks = torch.tensor(np.array(landmarks), dtype=torch.float32, device=device)
        classes = np.zeros(len(TISSUES), int)
        for name, tissues in reversed(lesson.classes.items()):
            classes[among(*tissues)] = card.classes.index(name)
        self._classes = torch.from_numpy(classes).to(device)
        self._turn = torch.tensor(_MOST_TURN_RADIANS, device=device)
        tetrahedron = (
            [(0, 0, 0), (1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)] if card.voxel_mm > 1 else [(0, 0, 0)]
        )
        self._samples_mm = torch.tensor(tetrahedron, device=device).view(-1, 1, 3, 1, 1, 1) * card.voxel_mm * 0.3

    def __call__(self, generator: torch.Generator, most: int | None = None) -> tuple[Tensor, Tensor]:
        """most limits the patches of each modality."""
        lesson = self._lesson
        ct_count, mr_count = (min(count, most or count) for count in (lesson.ct_count, lesson.mr_count))
        chance = Chance(generator, ct_count + mr_count, lesson.patch, self._voxel_mm)
        tissues, scanned = self._posed(chance), self._field_of_view(chance)
        ct = varied_ct(tissues[:ct_count], replace(chance, count=ct_count))
        mr = varied_mr(tissues[ct_count:], replace(chance, count=mr_count), lesson.stripped_share)
        channels = [
            network_channels(torch.where(scanned[:ct_count], ct, AIR_HU)[:, 0], "CT"),
            network_channels((mr * scanned[ct_count:])[:, 0], "MR"),
        ]
        return torch.cat(channels), (self._classes[tissues[:, :1]] * scanned)[:, 0]

    def _posed(self, chance: Chance) -> Tensor:
        """A random map, mirrored, turned, stretched and warped."""
        count = chance.count
        picked = chance.between(0, len(self._maps) - 0.001).long()
        axis = chance.between(-1, 1, 3).view(count, 1, 3) * self._turn
        identity = torch.eye(3, device=chance.device).expand(count, 3, 3)
        skew = torch.linalg.cross(identity, axis.expand(count, 3, 3))
        half_turns = axis.norm(dim=2, keepdim=True) / torch.pi
        matrix = identity + skew * half_turns.sinc() + skew @ skew * (half_turns / 2).sinc() ** 2 / 2  # Rodrigues
        stretch = chance.between(0.92, 1.08, 3).view(count, 1, 3) * chance.between(0.92, 1.12).view(count, 1, 1)
        matrix = matrix @ (identity * stretch + chance.between(-0.04, 0.04, 9).view(count, 3, 3))
        matrix[:, :, 0] *= chance.between(-1, 1).sign().view(count, 1)

        at_mm = chance.positions_mm() + chance.between(-1, 1, 3) * self._lesson.wander_mm
        at_mm = at_mm + chance.field(30, channels=3) * chance.between(0, 3)
        at_mm += chance.field(10, channels=3) * chance.between(0, 0.9)
        at = sum(matrix[:, :, column].view(count, 3, 1, 1, 1) * at_mm[:, column, None] for column in range(3))
        at = at + self._landmarks[picked.flatten()].view(count, 3, 1, 1, 1)
        samples = []
        for offset_mm in self._samples_mm:
            x, y, z = (at + offset_mm).round_().int().clamp_(min=0).minimum(self._last).split(1, 1)
            samples.append(self._maps.view(-1)[((picked * SHAPE[0] + x) * SHAPE[1] + y) * SHAPE[2] + z])
        return torch.cat(samples, 1).long()

    def _field_of_view(self, chance: Chance) -> Tensor:
        x, y, z = chance.positions_mm().split(1, 1)
        if self._voxel_mm <= 1:
            return z > chance.between(
                -130 if self._lesson.around_orbits else -75, -22 + 20 * self._lesson.around_orbits
            )
        in_circle = x**2 + y**2 < chance.between(95, 240) ** 2
        return in_circle & (z > chance.between(-260, -35)) & (z < chance.between(35, 260))


def _orbits(anatomy: Volume) -> np.ndarray:
    eyes, hippocampi = (
        Mask.of(anatomy.grid, anatomy.voxels == TISSUE_INDEX[name]) for name in ("vitreous", "hippocampus")
    )
    return anatomy.grid.to_index(orbits_centre_mm(eyes.centroid_mm, hippocampi.centroid_mm))
