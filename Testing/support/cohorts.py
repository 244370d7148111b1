"""Simulated cohorts with a planted signal, each in another layout, and the recipes scaled down to them."""

import json
from functools import partial

import numpy as np
import safetensors.torch
import torch
from scipy import ndimage

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import encode_nifti
from OncoDLLib.core.tables import encode_csv
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.device import choose_device
from OncoDLLib.models.networks.catalogue import build_network
from OncoDLLib.models.recipe import Recipe
from OncoDLLib.training.learners.learner import Example, Run
from OncoDLLib.training.learners.network import NetworkLearner
from OncoDLLib.workflow.learning.cohorts import Cohort

_HEAD = "centre=image voxel_mm=2,2,2 field=16,24,32 shift_mm=2,2,2 learning_rate=0.005 epochs=12 dropout=0.05"
_TUMOUR = "voxel_mm=2,2,2 field=12,16,16 shift_mm=0,2,2 batch_size=8 learning_rate=0.001 epochs=25"
_STACK = f"{_TUMOUR} widths=4,8 blocks=1,1 dense=16,8 dropout=0.05"
_SCALED_DOWN = {
    "hippocampus-resnet": f"{_HEAD} widths=4,4 dense=8",
    "hippocampus-ag-resnet": f"{_HEAD} widths=4,4 dense=8",
    "hippocampus-ag-resnet-trial": f"{_HEAD} widths=4,4 dense=8 batch_size=2",
    "hippocampus-unet": f"{_HEAD} widths=8,16",
    "hippocampus-dilated-unet": f"{_HEAD} widths=6,12 slices=8",
    "gtv-unet": "centre=image voxel_mm=2,2,2 field=27,27,27 widths=4,8 dropout=0.05 learning_rate=0.002 epochs=20",
    "gtv-fine-tune": "steps=20",
    "hpv-cnn": f"{_TUMOUR} widths=4,8,8 dense=16,8 dropout=0.05",
    "hpv-c3d": f"{_STACK} dense=64,32 learning_rate=0.0002 epochs=40",
    "hpv-vgg16": _STACK,
    "hpv-mae": f"{_TUMOUR} widths=48,24 blocks=2,1 frozen_blocks=1 pretrain_epochs=3 masked_share=0.5 "
    "epochs=40 dropout=0",
    "hpv-radiomics": "trials=40 sigmas_mm=1",
    "pfs-c3d": _STACK,
    "pfs-densenet": f"{_TUMOUR} centre=image field=24,24,24 widths=8,4 blocks=1,1 folds=3 learning_rate=0.01",
    "perfusion-resnet": "voxel_mm=8,8,8 field=20,20,28 widths=4 dense=8 dropout=0 shift_mm=0,8,8 folds=3 epochs=5 "
    "steps=12 learning_rate=0.01",
    "kidneys-unet": "voxel_mm=6,4,4 field=1,32,32 widths=4,8 shift_mm=0,4,4 learning_rate=0.005 epochs=5",
    "renal-siamese": "voxel_mm=4,4,4 field=12,12,12 widths=4,8 dense=16,8,8 dropout=0 shift_mm=0,4,4 "
    "learning_rate=0.003 epochs=30",
}
SCALED_RECIPES = tuple(_SCALED_DOWN)


def scaled_down(name, *changes):
    return Recipe.named(name, [*_SCALED_DOWN[name].split(), *changes])


def set_options(name, *changes):
    return [word for change in (*_SCALED_DOWN[name].split(), *changes) for word in ("--set", change)]


def stand_in_weights(recipe, path):
    """For a frozen stack at a size that nobody has pretrained. They are seeded, not learnt."""
    if recipe.network not in ("c3d", "vgg"):
        return None
    torch.manual_seed(0)
    safetensors.torch.save_file(build_network(recipe).features.state_dict(), path)
    return str(path)


def run_in(folder):
    return Run(choose_device("cpu"), 0, folder, print, lambda *_: None)


def after_one_step(name, folder, *changes):
    """The bundle, and the one phantom that it has seen, with every outcome."""
    recipe = scaled_down(name, "epochs=1", "steps=1", "folds=1", "batch_size=2", *changes)
    recipe = recipe.changed(pretrain_epochs=min(recipe.pretrain_epochs, 1))
    learner = NetworkLearner(recipe, run_in(folder), stand_in_weights(recipe, folder / "weights.safetensors"))
    cohort = Cohort(write_cohort(recipe.task, folder / "cohort", 1))
    study = cohort.subjects(recipe.task, learner.needs, recipe.clinical, print)[0].load(learner.needs)
    outcomes = ({"hpv": one % 2, "pfs_event": one % 2, "aua": one % 5, "age": 50 + one} for one in range(10))
    sample = learner.prepare(study)
    examples = [Example(str(number), "", sample, {"pfs_days": 900, **one}) for number, one in enumerate(outcomes)]
    return learner.fit(examples, [], folder / "model", ""), study


def write_cohort(task, folder, count, *, shuffled=False, seed=0, voxel_mm=None, size_mm=None):
    """With shuffled, each patient has another's contours, SPECT or outcomes."""
    make, usual_voxel_mm, usual_size_mm = _MAKERS[task]
    voxel_mm, size_mm = voxel_mm or usual_voxel_mm, size_mm or usual_size_mm
    grid = Grid.centred(tuple(round(mm / voxel_mm) for mm in size_mm), (0, 0, 0), np.eye(3)[::-1] * voxel_mm)
    points_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)).astype(np.float32)
    patients = [make(_Phantom(points_mm, voxel_mm, np.random.default_rng([seed, one]))) for one in range(count)]
    order, rows = np.random.default_rng(seed).permutation(count) if shuffled else range(count), []
    for number, ((images, truths, _), other) in enumerate(zip(patients, order, strict=True)):
        name = f"P{seed}{number:03}"
        for file, voxels in (images | (truths if task in ("hpv", "pfs", "renal") else patients[other][1])).items():
            (path := folder / f"{file.format(name)}.nii.gz").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_nifti(Volume(voxels.astype("f4" if voxels.dtype.kind == "f" else "u1"), grid)))
        rows.append({"case_id": name, "centre": "ABC"[number % 3], **patients[other][2]})
    if task in ("renal", "kidneys"):
        (folder / "kits23.json").write_text(json.dumps(rows))
    else:
        (folder / "hecktor2022_clinical_info.csv").write_bytes(encode_csv([rows[0], *(one.values() for one in rows)]))
    return folder


class _Phantom:
    def __init__(self, points_mm, voxel_mm, random):
        self.points_mm, self.voxel_mm, self.random = points_mm, voxel_mm, random

    def blob(self, centre_mm, radii_mm, wander_mm=0):
        centre_mm = np.add(centre_mm, self.random.uniform(-1, 1, 3) * wander_mm).astype(np.float32)
        return np.square((self.points_mm - centre_mm) / np.float32(radii_mm)).sum(-1) < 1

    def noise(self, sigma_mm=0):
        values = ndimage.gaussian_filter(self.random.normal(size=self.points_mm.shape[:3]), sigma_mm / self.voxel_mm)
        return values / values.std()

    def ct(self, hu):
        """With air at its corners."""
        edges = np.abs(self.points_mm[..., :2]) / np.abs(self.points_mm[..., :2]).max((0, 1, 2))
        return np.where(np.square(edges).sum(-1) < 1.5, hu + 8 * self.noise(), -1000)


def _head(phantom):
    left, right = (phantom.blob((15 * side, 0, -3), (6, 11, 6), (5, 8, 3)) for side in (1, -1))
    masks = {"{0}/masks/Hippocampus_L": left, "{0}/masks/Hippocampus_R": right}
    return {"{0}/ct": phantom.ct(30 + 45 * (left | right))}, masks, {"sex": phantom.random.choice(["M", "F"])}


def _tumour(phantom, growth=0):
    """HPV makes the tumour brighter on CT and smoother on MR. Progression follows uptake, and age a little.

    With growth, size follows uptake too, for a network that is shown only z-scores.
    """
    random, (brightness, uptake, age) = phantom.random, phantom.random.normal(size=3)
    has_hpv = brightness + 0.3 * random.normal() > 0
    tumour = phantom.blob((0, 0, 0), random.uniform(7, 11, 3) * np.exp(growth * uptake), 10)
    texture = phantom.noise(2 if brightness > 0 else 0.5)
    days, followed_days = random.exponential(900 * np.exp(-2 * uptake - 0.5 * age)), random.uniform(700, 2500)
    images = {
        "{0}/{0}__CT": phantom.ct(30 + tumour * (90 + 45 * brightness)),
        "{0}/{0}__PT": ndimage.gaussian_filter(1 + tumour * 12 * np.exp(0.5 * uptake), 2 / phantom.voxel_mm)
        + 0.1 * phantom.noise(),
        "{0}/{0}__MR": 300 + tumour * (150 + 40 * texture) + 8 * phantom.noise(),
    }
    masks = {"{0}/{0}_GTVp": tumour, "{0}/{0}_GTVp_trainee": ndimage.binary_erosion(tumour, np.ones((1, 1, 2)))}
    masks["{0}/{0}_GTVp_planning"] = ndimage.binary_dilation(tumour)
    row = {"Age": round(60 + 8 * age), "Gender": random.choice(["M", "F"]), "HPV status (0=-, 1=+)": int(has_hpv)}
    row |= {"Relapse": int(days < followed_days), "RFS": round(min(days, followed_days)) + 1}
    return images, masks, row | {"Field strength": random.choice(["1.5 T", "3T"])}


def _kidneys(phantom):
    """The AUA class follows the mass's brightness, and its recorded size a little."""
    random, level = phantom.random, phantom.random.integers(5)
    centres_mm = [np.add((34 * side, 5, 0), random.uniform(-10, 10, 3) * (0.6, 1.5, 1)) for side in (1, -1)]
    kidneys = phantom.blob(centres_mm[0], (16, 17, 24)) | phantom.blob(centres_mm[1], (16, 17, 24))
    mass = phantom.blob(centres_mm[random.integers(2)], (12, 12, 12), 4)
    hu = np.where(mass, -120 + 85 * (level + 0.3 * random.normal()), 30 + 110 * kidneys)
    row = {"aua_risk_score": f"{['benign', 'low', 'intermediate', 'high', 'very_high'][level]}{'_risk' * bool(level)}"}
    row |= {"radiographic_size": round(float(np.clip(4 + 0.4 * level + 1.5 * random.normal(), 1, 12)), 1)}
    labels = {"dataset/{0}/segmentation": np.where(mass, 2, kidneys)}
    return {"dataset/{0}/imaging": phantom.ct(hu)}, labels, row | {"age_at_nephrectomy": int(random.integers(40, 80))}


def _lungs(phantom):
    """Where the lung is perfused, it stays denser on inhaling."""
    lungs = phantom.blob((52, 0, 0), (38, 55, 60)) | phantom.blob((-52, 0, 0), (38, 55, 60))
    flow, vessels = 1 / (1 + np.exp(-2 * phantom.noise(14))), 30 * phantom.noise(4)
    exhale, inhale = (phantom.ct(np.where(lungs, hu + vessels, 30)) for hu in (-750, -900 + 200 * flow))
    return {"{0}/exhale": exhale, "{0}/inhale": inhale}, {"{0}/spect": 100 * flow * lungs}, {"sex": "F"}


_TUMOURS, _ABDOMEN = (_tumour, 2, (56, 56, 56)), (_kidneys, 4, (84, 112, 136))
_MAKERS = {
    "hippocampus": (_head, 2, (48, 56, 72)),
    "gtv": _TUMOURS,
    "hpv": _TUMOURS,
    "pfs": (partial(_tumour, growth=0.25), *_TUMOURS[1:]),
    "kidneys": _ABDOMEN,
    "renal": _ABDOMEN,
    "perfusion": (_lungs, 5, (150, 160, 230)),
}
