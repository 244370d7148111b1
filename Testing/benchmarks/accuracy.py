"""The figures on the head model's card. --model measures another bundle."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from OncoDLLib.contours.metrics import agreement, dice
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.resample import resample
from OncoDLLib.core.rigid import Rigid
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import choose_device
from OncoDLLib.tasks.brain.whole_brain import contour_whole_brain
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.images import open_image
from Testing.support.accuracy import SIDES, clinical_contours, dice_by_side, labelled_scans, whole_head_scan
from Testing.support.data import dicom_case, shared


def run(scratch, options):
    labelled_mr(options.model)
    average_ct(options.model)
    organs(options.model)
    stability(options.model)


def labelled_mr(model):
    pairs, errors_in_doubt = [], []
    for scan, labels_file, numbers in labelled_scans():
        proposal, labels = contour(read_image_file(scan, "MR"), model=model), read_image_file(labels_file)
        for side, number in zip(SIDES, numbers, strict=True):
            truth, found, doubt = (
                Mask.of(labels.grid, labels.voxels == number),
                proposal.masks[side],
                proposal.doubts[side],
            )
            pairs.append(agreement(truth, found))
            wrong = (truth - found) | (found - truth)
            errors_in_doubt.append([(wrong & doubt).volume_ml / one.volume_ml for one in (doubt, wrong)])
    scores, hausdorff_mm = [one.dice for one in pairs], np.reshape([one.hausdorff_mm for one in pairs], (-1, 2)).max(1)
    print(f"  Six labelled T1 scans: median Dice {np.median(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})")
    print(f"    median volume {np.median([one.test_ml / one.reference_ml for one in pairs]):.2f} x the labels'")
    print(f"    Hausdorff, worse side: {hausdorff_mm.round(1)} mm")
    print(
        "    {:.0%} of the uncertain voxels are wrong; {:.0%} of the wrong ones are uncertain".format(
            *np.mean(errors_in_doubt, 0)
        )
    )
    scan, *truth = whole_head_scan()
    masks = contour(read_image_file(scan, "MR"), model=model).masks
    print(f"  Whole-head T1 against FreeSurfer: {np.round(dice_by_side(masks, *truth), 3)}")


def average_ct(model):
    folder = shared("data/brain/ct_template")
    template = read_image_file(folder / "template_with_skull_2mm.nii.gz", "CT")
    in_air = replace(template, voxels=np.where(template.voxels == 0, -1000, template.voxels))
    scores = dice_by_side(contour(in_air, model=model).masks, folder / "structures_2mm.nii.gz", (48, 47))
    print(f"  Average CT against atlas labels: {np.round(scores, 3)}")


def organs(model):
    image = open_image(dicom_case("rt-headneck-ihero"))
    # The task itself, since the protocol withholds what is to be drawn by hand.
    found = contour_whole_brain(image.volume, image.volume, Bundle.open(model), choose_device(), lambda *_: None)
    print("  Planning CT against its clinical contours, as drawn and with their holes filled:")
    for name, drawn in clinical_contours(image).items():
        filled = Mask.of(drawn.grid, ndimage.binary_fill_holes(drawn.voxels, axes=(1, 2)), drawn.start)
        mask = found[name].mask if name in found else Mask.empty(drawn.grid)
        volumes = f"{mask.volume_ml:.2f} and {drawn.volume_ml:.2f} mL"
        print(f"    {name}: {dice(mask, drawn):.3f}, {dice(mask, filled):.3f}; {volumes}")


def stability(model):
    scans = {name: open_image(dicom_case(name)).volume for name in ("rt-headneck-ihero", "ct-gantry-tilt")}
    scans |= {path.name: read_image_file(path, "CT") for path in sorted(shared("data/brain/ct").iterdir())}
    print("  Hippocampi on real CTs against their own result: turned 15 degrees about x, y, z; noise; thick; fp32")
    for name, scan in scans.items():
        # Both results are put on one fine grid, so that thick slices do not decide the score.
        centre_mm = contour(scan, model=model).masks["Hippocampi"].centroid_mm
        fine = Grid.centred((90, 100, 120), centre_mm, np.eye(3)[::-1])

        def hippocampi(image, grid=fine, **options):
            onto = Volume(np.zeros(grid.shape, np.int8), grid)
            return replace(contour(image, model=model, onto=onto, **options).masks["Hippocampi"], grid=fine)  # noqa: B023

        turns = [Rotation.from_rotvec(15 * axis, degrees=True).as_matrix() for axis in np.eye(3)]
        moves = [Rigid.of(turn, centre_mm - turn @ centre_mm) for turn in turns]
        noisy = replace(scan, voxels=scan.voxels + np.random.default_rng(0).normal(0, 10, scan.grid.shape).astype("f4"))
        others = [hippocampi(move.volume(scan), move.grid(fine)) for move in moves]
        others += [hippocampi(noisy), hippocampi(thicker(scan)), hippocampi(scan, device="reference")]
        own = hippocampi(scan)
        print(f"    {name}: {np.round([dice(own, other) for other in others], 3)}; {own.volume_ml:.1f} mL")


def thicker(scan):
    """Slices of 5 mm, or of 6 mm where they were over 3 mm."""
    grid, thick_mm = scan.grid, 5 if scan.grid.spacing_mm[0] <= 3.1 else 6
    levels_mm = np.arange(grid.levels_mm[0], grid.levels_mm[-1], 1.0)
    places = np.interp(levels_mm, grid.levels_mm, np.arange(grid.shape[0]))[: len(levels_mm) // thick_mm * thick_mm]
    thin = replace(grid, origins_mm=grid.to_patient(np.outer(places, (1, 0, 0))))
    voxels = resample(scan, thin, -1000).reshape(-1, thick_mm, *grid.shape[1:]).mean(1)
    return Volume(voxels, replace(grid, origins_mm=thin.origins_mm.reshape(-1, thick_mm, 3).mean(1)), "CT")
