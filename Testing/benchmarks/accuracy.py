"""The figures on the head model's card."""

from dataclasses import replace

import numpy as np

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.images import open_image
from Testing.support.accuracy import SIDES, dice_by_side, labelled_scans, whole_head_scan
from Testing.support.data import dicom_case, shared


def run(scratch, options):
    scores, ratios = [], []
    for scan, labels, numbers in labelled_scans():
        masks = contour(read_image_file(scan, "MR")).masks
        scores += dice_by_side(masks, labels, numbers)
        ratios.append(masks["Hippocampi"].voxels.sum() / np.isin(read_image_file(labels).voxels, numbers).sum())
    print(f"  Six labelled T1 scans: median Dice {np.median(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})")
    print(f"    median volume {np.median(ratios):.2f} x the labels'")

    scan, *truth = whole_head_scan()
    whole_head = read_image_file(scan, "MR")
    print(f"  Whole-head T1 against FreeSurfer: {np.round(dice_by_side(contour(whole_head).masks, *truth), 3)}")

    folder = shared("data/brain/ct_template")
    template = read_image_file(folder / "template_with_skull_2mm.nii.gz", "CT")
    in_air = replace(template, voxels=np.where(template.voxels == 0, -1000, template.voxels))
    on_template = dice_by_side(contour(in_air).masks, folder / "structures_2mm.nii.gz", (48, 47))
    print(f"  Average CT against atlas labels: {np.round(on_template, 3)}")

    volumes = [whole_head, *(open_image(dicom_case(case)).volume for case in ("rt-headneck-ihero", "ct-gantry-tilt"))]
    pairs = [(contour(volume), contour(volume, device="reference")) for volume in volumes]
    lowest = min(dice(tuned.masks[side], plain.masks[side]) for tuned, plain in pairs for side in SIDES)
    print(f"  Tuned path ({pairs[0][0].model.device}) against fp32, lowest of six sides: {lowest:.3f}")
