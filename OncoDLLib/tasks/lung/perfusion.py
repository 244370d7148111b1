"""Synthetic perfusion: the change of mass from exhale to inhale, which is blood (after Castillo et al. 2021)."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.lung.anatomy import VOXEL_MM, Thorax, grown, shrunk
from OncoDLLib.tasks.lung.function import FunctionMap
from OncoDLLib.tasks.lung.motion import LEVELS, Motion, blurred, register

_LEAST_BREATH = 0.04  # of the lungs' volume
_MOST_FOLDED, _LEAST_MATCH, _LEAST_MATCH_WITH_PLANNING = 0.001, 0.6, 0.45
_SUBREGION_SIGMA_MM, _PLEURA_STEPS, _BEYOND_STEPS, _VESSEL_G_ML = 10, 2, 8, 0.4
_LEAST_MASS_CHANGE, _USUAL_MASS_CHANGE, _MOST_MASS_CHANGE = 0.01, (0.02, 0.15), 0.35


def map_function(exhale: Thorax, inhale: Thorax, device: str, progress: Progress = no_progress) -> FunctionMap:
    for name, phase in (("exhale", exhale), ("inhale", inhale)):
        if phase.is_cut_off:
            raise OncoDLError(f"The {name} scan cuts the lungs off, so their change of mass cannot be measured.")
    exhale_ml, inhale_ml = exhale.lungs.volume_ml, inhale.lungs.volume_ml
    if inhale_ml < (1 + _LEAST_BREATH) * exhale_ml:
        raise OncoDLError(
            f"There is too little breathing motion: the lungs hold {exhale_ml:.0f} and {inhale_ml:.0f} mL, and should "
            f"differ by {_LEAST_BREATH:.0%}. Choose the inhale and the exhale phase."
        )
    motion = _checked(
        register(exhale.ct, inhale.ct, exhale.lungs, _shift_mm(exhale, inhale), device, LEVELS, progress),
        exhale,
        _LEAST_MATCH,
    )
    before, after = (blurred(torch.as_tensor(one.ct.voxels, device=device) / 1000 + 1, 0.6) for one in (exhale, inhale))
    after = motion.carried(after) * motion.jacobian
    # Where density is high or steep, a small error of registration is a large one of mass.
    weights = torch.as_tensor(shrunk(exhale.sides > 0, _PLEURA_STEPS), device=device) / (
        1 + (blurred(before + after, 1) / 2 / _VESSEL_G_ML) ** 4
    )
    gain, swelling, total = blurred(
        torch.stack([after - before, motion.jacobian - 1, torch.ones_like(before)]) * weights,
        _SUBREGION_SIGMA_MM / VOXEL_MM,
    )
    total = total.clamp(min=1e-5)
    share = float(((gain / total).abs() * weights).sum() / (before * weights).sum())
    if share < _LEAST_MASS_CHANGE:
        raise OncoDLError(f"The lungs' mass changes by only {share:.1%}, so a map would show noise, not perfusion.")
    if share > _MOST_MASS_CHANGE:
        raise OncoDLError(
            f"The lungs' mass changes by {share:.0%}, which is not blood. Use phases of one scan, without contrast."
        )
    facts = (
        f"The lungs go from {exhale_ml:.0f} to {inhale_ml:.0f} mL, and their mass changes by {share:.1%}.",
        f"The registered phases' patterns correlate at {motion.match:.2f}.",
    )
    is_usual = _USUAL_MASS_CHANGE[0] < share < _USUAL_MASS_CHANGE[1]
    flags = [f"A change of mass of {share:.1%} is unusual, so the map may show mostly noise or artefact."] * (
        not is_usual
    )
    return FunctionMap(
        _volume(1000 * (gain / total).abs(), exhale, "PERFUSION"),
        _volume(100 * (swelling / total).clamp(min=0), exhale, "VENTILATION"),
        facts,
        tuple(flags),
    )


def carried(mapped: FunctionMap, exhale: Thorax, planning: Thorax, device: str) -> FunctionMap:
    """To another CT of the same lungs, which are seldom at exhale there."""
    if planning.is_cut_off:
        raise OncoDLError("The planning CT cuts the lungs off, so the map cannot be carried to it.")
    motion = register(planning.ct, exhale.ct, planning.lungs, _shift_mm(planning, exhale), device, LEVELS[:-1])
    _checked(motion, planning, _LEAST_MATCH_WITH_PLANNING)
    return replace(
        mapped,
        perfusion=_volume(motion.carried(mapped.perfusion.voxels), planning, "PERFUSION"),
        ventilation=_volume(motion.carried(mapped.ventilation.voxels), planning, "VENTILATION"),
        facts=(*mapped.facts, f"It was carried to this CT deformably; their patterns correlate at {motion.match:.2f}."),
    )


def _shift_mm(fixed: Thorax, moving: Thorax) -> np.ndarray:
    return moving.lungs.centroid_mm - fixed.lungs.centroid_mm


def _checked(motion: Motion, fixed: Thorax, least_match: float) -> Motion:
    if (folded := (motion.jacobian.cpu().numpy()[fixed.sides > 0] <= 0).mean()) > _MOST_FOLDED:
        raise OncoDLError(f"The registration folds over in {folded:.1%} of the lungs. Look for sorting artefacts.")
    if not motion.match >= least_match:
        raise OncoDLError(
            f"The lungs could not be registered: their patterns correlate at {motion.match:.2f}. Check that the scans "
            "are of one patient, in one position, and free of sorting artefacts."
        )
    return motion


def _volume(voxels: Tensor, thorax: Thorax, modality: str) -> Volume:
    return Volume(voxels.cpu().numpy() * grown(thorax.sides > 0, _BEYOND_STEPS), thorax.ct.grid, modality)
