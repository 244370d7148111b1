"""Dice of the hippocampi against labelled scans."""

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.image_files import encode_nifti, read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.workflow.protocol import Protocol
from OncoDLLib.workflow.roi_names import RoiNames
from Testing.support.data import LABELLED_MR, shared

SIDES = ("Hippocampus_L", "Hippocampus_R")


def labelled_scans():
    """Each scan's file, its labels' file, and the numbers of the left and right hippocampus."""
    folder = shared("data/brain/mr")
    return [(folder / f"{name}_t1_brain.nii.gz", folder / f"{name}_labels.nii.gz", (48, 47)) for name in LABELLED_MR]


def whole_head_scan():
    return shared("data/brain/mr/mne_ecog_T1.mgz"), shared("data/brain/mr/mne_ecog_aseg.mgz"), (17, 53)


def dice_by_side(masks, labels_file, numbers):
    labels = read_image_file(labels_file)
    return [dice(masks[side], Mask.of(labels.grid, labels.voxels == n)) for side, n in zip(SIDES, numbers, strict=True)]


def clinical_contours(planning_ct):
    """The planning CT's own contours of the whole-brain protocol's structures."""
    wanted, names = {spec.name for spec in Protocol.named("whole-brain").structures}, RoiNames.of_this_site()
    rois = read_structure_set(planning_ct.source.structure_sets[0].path).rois
    return {name: roi.mask(planning_ct.volume.grid) for roi in rois if (name := names.match(roi.name)) in wanted}


def write_labelled_cohort(folder, count):
    """The first of the labelled scans, laid out as oncodl convert does."""
    for name, (scan, labels_file, numbers) in zip(LABELLED_MR[:count], labelled_scans(), strict=False):
        (folder / name / "masks").mkdir(parents=True)
        (folder / name / "image.nii.gz").write_bytes(scan.read_bytes())
        labels = read_image_file(labels_file)
        for side, number in zip(SIDES, numbers, strict=True):
            mask = Volume((labels.voxels == number).astype("u1"), labels.grid)
            (folder / name / "masks" / f"{side}.nii.gz").write_bytes(encode_nifti(mask))
    return folder
