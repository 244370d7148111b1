"""Metrics, margins, DVH and gamma, beside surface-distance, SimpleITK, dicompyler-core and pymedphys."""

import subprocess
from dataclasses import replace

import numpy as np
import pymedphys
import SimpleITK as sitk
import surface_distance

from OncoDLLib.contours.margins import expand
from OncoDLLib.contours.metrics import agreement
from OncoDLLib.core.mask import Mask
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.dose.gamma import compare_doses
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.qa.contour_sets import ContourSet
from OncoDLLib.workflow.qa.plan_check import PlanCheck, open_dose
from Testing.benchmarks.timing import compare
from Testing.support.data import dicom_case, nelms_cases

# It needs pydicom 2, so it runs in another Python, which does one round for each line that it reads.
DICOMPYLER = """
import sys, pydicom
from dicompylercore import dvhcalc
for _ in sys.stdin:
    structures, dose = (pydicom.dcmread(path) for path in sys.argv[1:])
    [dvhcalc.get_dvh(structures, dose, roi.ROINumber) for roi in structures.StructureSetROISequence]
    print(flush=True)
"""


def run(scratch, options):
    image = open_image(dicom_case("rt-headneck-ihero"))
    rois = {roi.name: roi for roi in read_structure_set(image.source.structure_sets[0].path).rois}
    for name in ("BrainStem", "BRAIN"):
        _metrics_and_margin(name, rois[name].mask(image.volume.grid))
    _histograms(options.dicompyler)
    _gamma()


def _metrics_and_margin(name, mask):
    grid, grown = mask.grid, expand(mask, 2)
    other = Mask.of(grid, grown.voxels, grown.start + np.array([0, 2, 1]))
    first, second = mask.full(), other.full()

    def theirs():
        distances = surface_distance.compute_surface_distances(first, second, grid.spacing_mm)
        surface_distance.compute_average_surface_distance(distances)
        surface_distance.compute_dice_coefficient(first, second)
        return [surface_distance.compute_robust_hausdorff(distances, percent) for percent in (100, 95)]

    ours = agreement(mask, other)
    contenders = {
        "OncoDL": lambda: agreement(mask, other),
        "OncoDL, from whole arrays": lambda: agreement(Mask.of(grid, first), Mask.of(grid, second)),
        "surface-distance": theirs,
    }
    compare(f"Metrics of {name}", contenders)
    print(f"    HD and HD95: ours {ours.hausdorff_mm:.2f}, {ours.hausdorff_95_mm:.2f}; theirs {np.round(theirs(), 2)}")

    labels = sitk.GetImageFromArray(first.view(np.uint8))
    labels.SetSpacing(grid.spacing_mm[::-1].tolist())
    radius = np.rint(5 / grid.spacing_mm[::-1]).astype(int).tolist()
    contenders = {
        "OncoDL": lambda: expand(mask, 5),
        "SimpleITK, distance map": lambda: sitk.SignedMaurerDistanceMap(labels, False, False, True) <= 5,
        "SimpleITK, ball of whole voxels": lambda: sitk.BinaryDilate(labels, radius),
    }
    compare(f"A 5 mm margin on {name}", contenders, rounds=3)


def _histograms(python):
    paths = [dicom_case("rt-breast-dvh") / name for name in ("rtss.dcm", "rtdose.dcm")]
    contenders = {"OncoDL": lambda: PlanCheck.of(ContourSet.open(paths[0]), open_dose(paths[1])).summary()}
    if python:
        peer = subprocess.Popen(
            [python, "-c", DICOMPYLER, *paths], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        contenders["dicompyler-core"] = lambda: (peer.stdin.write(b"\n"), peer.stdout.readline())
    compare("DVHs of a breast plan's 10 structures, from the files", contenders, rounds=3)
    errors = {}
    for structures, dose, answers in nelms_cases():
        (found,) = PlanCheck.of(ContourSet.of_rtstruct(structures, None), open_dose(dose)).summary().values()
        for key, answer in answers.items():
            errors[key] = max(errors.get(key, 0), abs(found[key] / answer - 1))
    print("    Nelms, worst of 60:", ", ".join(f"{key} {error:.1%}" for key, error in errors.items()))


def _gamma():
    dose = open_dose(dicom_case("rt-breast-dvh") / "rtdose.dcm").volume
    axes = tuple(np.arange(size) * mm for size, mm in zip(dose.grid.shape, dose.grid.spacing_mm, strict=True))
    for shift_mm, scale in ((2, 1.02), (5, 1.1)):
        moved = replace(dose.grid, origins_mm=dose.grid.origins_mm + np.array([shift_mm, 0, 0]))
        other = replace(dose, voxels=dose.voxels * scale, grid=moved)
        theirs = [axes, dose.voxels, (*axes[:2], axes[2] + shift_mm), other.voxels, 3, 3]
        contenders = {
            "OncoDL": lambda other=other: compare_doses(dose, other),
            "pymedphys": lambda theirs=theirs: pymedphys.gamma(*theirs, lower_percent_dose_cutoff=10, max_gamma=2),
        }
        compare(f"Gamma 3 %/3 mm of a breast dose, moved {shift_mm} mm and scaled by {scale}", contenders, rounds=2)
        ours, peer = (job() for job in contenders.values())
        peer = peer[np.isfinite(peer)]
        print(f"    pass and mean: ours {ours.pass_percent:.2f} %, {ours.mean_gamma:.3f};", end=" ")
        print(f"theirs {100 * (peer <= 1).mean():.2f} %, {peer.mean():.3f}")
