"""Small PET/CT models that nnunetv2 trains on real sarcomas, imported: their masks and speed beside its own."""

import json
import time
from pathlib import Path

import numpy as np

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.training.importing.bundles import import_segmenter
from Testing.support import nnunet
from Testing.support.data import shared


def run(scratch, options):
    raw = nnunet.write_dataset(scratch, shared("data/pet"))
    for kind in ("plain", "residual"):
        measure(scratch / kind, raw / "imagesTs", nnunet.run("train", scratch, kind, 200))


def measure(folder, images, trained):
    bundle = import_segmenter(Path(trained), folder / "bundle")
    theirs_s = json.loads(nnunet.run("predict", folder, trained, images, folder / "masks"))
    ours_s, scores = {}, []
    for case in (min(theirs_s), *theirs_s):
        started = time.perf_counter()
        found = nnunet.imported_mask(bundle, images, case)
        ours_s[case] = time.perf_counter() - started
        theirs = read_image_file(folder / "masks" / f"{case}.nii.gz")
        scores.append(dice(found, Mask.of(theirs.grid, theirs.voxels)))
    ours, theirs = (sum(one.values()) for one in (ours_s, theirs_s))
    print(f"  {folder.name}, {len(ours_s)} cases: Dice {np.round(scores[1:], 4)} against nnU-Net's masks")
    print(f"    {ours:.1f} s; nnU-Net {theirs:.1f} s, {theirs / ours:.1f} x as long", flush=True)
