"""Synthetic perfusion against simulated truth, its registration beside SimpleITK's, and its time and memory."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
import torch

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import encode_nifti
from OncoDLLib.core.resample import resample_within
from OncoDLLib.tasks.lung.anatomy import Thorax
from OncoDLLib.tasks.lung.motion import Motion, register
from OncoDLLib.workflow.lung_mapping import map_lungs
from Testing.benchmarks.model import PEAK_MEMORY
from Testing.benchmarks.timing import compare
from Testing.support.breathing import Breath, real_phases, registration_error_mm, scores

CONDITIONS = {
    "5 % of blood, 15 HU of noise": {},
    "2.5 %, 30 HU": {"blood_share": 0.025, "noise_hu": 30},
    "5 %, a 35 mm breath": {"depth_mm": 35},
    "Uniform, 5 %": {"uniform": True},
    "Uniform, 2.5 %, 30 HU": {"uniform": True, "blood_share": 0.025, "noise_hu": 30},
}


def run(scratch, options):
    print("  Four simulated breaths each, the least and the most: error mm; Spearman; F50 Dice; below half the median")
    for number, (title, how) in enumerate(CONDITIONS.items()):
        found = np.array([measure(Breath(100 + 4 * number + seed, **how)) for seed in range(4)])
        print(f"    {title}:", *(f"{one.min():.3f} to {one.max():.3f};" for one in found.T), flush=True)
    exhale, inhale, lung = real_phases()
    motion = register(exhale, inhale, lung, np.zeros(3), "cpu")
    before, after = (
        np.corrcoef(exhale.voxels[lung.full()], one[lung.full()])[0, 1]
        for one in (inhale.voxels, motion.carried(inhale.voxels).numpy())
    )
    print(f"  Real motion: HU correlate at {before:.2f} before and {after:.2f} after")
    print(f"    least Jacobian {motion.jacobian[lung.full()].min():.2f}")
    breath = Breath(200)
    beside_demons(breath)
    phases = [at_full_size(one) for one in (breath.exhale, breath.inhale)]
    compare("Two phases of 99 slices of 512 x 512, warm", {"Through the API": lambda: map_lungs(*phases)}, rounds=3)
    thin = [at_full_size(one, 4) for one in (breath.exhale, breath.inhale)]
    compare("The same with 396 slices", {"Through the API": lambda: map_lungs(*thin)}, rounds=1)
    for name, phase in zip("ab", phases, strict=True):
        (scratch / f"{name}.nii.gz").write_bytes(encode_nifti(phase))
    outs, peaks_gb = (scratch / str(number) for number in range(9)), []
    command = [
        sys.executable,
        "-c",
        PEAK_MEMORY,
        sys.executable,
        "-m",
        "OncoDLLib.cli",
        "perfusion",
        *scratch.glob("*.gz"),
        "--out",
    ]
    compare(
        "The whole command",
        {"OncoDL": lambda: peaks_gb.append(float(subprocess.check_output([*command, next(outs)])))},
        rounds=2,
    )
    print(f"    peak memory {max(peaks_gb):.2f} GB")


def measure(breath):
    (found,), (exhale, inhale) = map_lungs(breath.exhale, breath.inhale), map(Thorax.of, (breath.exhale, breath.inhale))
    perfusion = resample_within(found.mapped.perfusion, found.lungs.masks["Lungs"]).voxels
    return registration_error_mm(breath, exhale, inhale, ours(exhale, inhale)), *scores(breath, perfusion)


def ours(exhale, inhale):
    return register(exhale.ct, inhale.ct, exhale.lungs, inhale.lungs.centroid_mm - exhale.lungs.centroid_mm, "cpu")


def beside_demons(breath):
    exhale, inhale = map(Thorax.of, (breath.exhale, breath.inhale))
    offset = inhale.ct.grid.to_index(exhale.ct.grid.origins_mm[0])
    fixed, moving = (sitk.GetImageFromArray(one.ct.voxels.clip(-1000, -150)) for one in (exhale, inhale))
    moving.SetOrigin((-offset[::-1]).tolist())
    found = {}

    def demons():
        field, matched = None, sitk.HistogramMatching(sitk.Resample(moving, fixed, defaultPixelValue=-150), fixed)
        for shrink, iterations in ((4, 50), (2, 50), (1, 25)):
            method = sitk.FastSymmetricForcesDemonsRegistrationFilter()
            method.SetNumberOfIterations(iterations)
            method.SetStandardDeviations(1.5)
            pair = [sitk.BinShrink(one, [shrink] * 3) for one in (fixed, matched)]
            field = method.Execute(
                *pair, *([sitk.Resample(field, pair[0], useNearestNeighborExtrapolator=True)] if field else [])
            )
        indices = np.moveaxis(sitk.GetArrayFromImage(field)[..., ::-1] + offset, -1, 0) + np.indices(exhale.sides.shape)
        found["SimpleITK's demons"] = Motion(torch.tensor(indices), torch.zeros(0), 0)

    compare(
        "Registration",
        {"OncoDL": lambda: found.update(OncoDL=ours(exhale, inhale)), "SimpleITK's demons": demons},
        rounds=2,
    )
    for name, motion in found.items():
        print(f"    {name}: mean error {registration_error_mm(breath, exhale, inhale, motion):.2f} mm")


def at_full_size(phase, slices=1):
    padded = np.pad(phase.voxels, ((0, 0), (40, 40), (24, 24)), constant_values=-1000)
    voxels = padded.repeat(slices, 0).repeat(2, 1).repeat(2, 2)
    return replace(
        phase,
        voxels=voxels,
        grid=Grid.regular(voxels.shape, (0, 0, 0), phase.grid.mean_steps_mm / [[slices], [2], [2]]),
    )
