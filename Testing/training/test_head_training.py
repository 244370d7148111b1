import shutil

import numpy as np
import pytest
import torch

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import choose_device
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.models.unet import UNet
from OncoDLLib.training.anatomy import head_anatomy
from OncoDLLib.training.head import train_head
from OncoDLLib.training.head_patches import LESSONS, HeadPatches
from OncoDLLib.training.loop import fit
from OncoDLLib.training.losses import dice_and_cross_entropy
from OncoDLLib.training.orbits import with_orbits
from OncoDLLib.training.schedules import Budget
from OncoDLLib.training.tissues import among
from Testing.support.commands import oncodl
from Testing.support.data import shared


@pytest.fixture(scope="module")
def anatomy():
    labels = read_image_file(shared("data/brain/labelmaps/synthseg_15.nii.gz"))
    return with_orbits(head_anatomy(labels), np.random.default_rng(0))


def test_the_anatomy_has_whole_orbits_and_a_brain_that_ends_at_the_cord(anatomy):
    def part(*names):
        return Mask.of(anatomy.grid, among(*names)[anatomy.voxels])

    assert 13 < part("vitreous", "eye_wall", "lens").volume_ml < 22 and 0.3 < part("lens").volume_ml < 0.7
    assert part("lens").centroid_mm[1] < part("vitreous").centroid_mm[1] - 4 < part("optic_nerve").centroid_mm[1] - 20
    assert part("csf").points_mm()[:, 2].min() > part("brainstem").points_mm()[:, 2].min() - 12


@pytest.mark.parametrize("name", LESSONS)
def test_the_shipped_networks_know_the_patches_that_training_makes(anatomy, name):
    bundle = Bundle.open("head")
    card = bundle.card.networks[name]
    patches = HeadPatches([anatomy], LESSONS[name], card, "cpu")
    (inputs, truth), (again, _) = (patches(torch.Generator().manual_seed(3), most=1) for _ in range(2))
    assert torch.equal(inputs, again) and (inputs[1, 1] == -2).all()
    for channels, classes in zip(inputs, truth.numpy(), strict=True):
        found = ready_segmenter(bundle, name, choose_device()).predict(channels, mirror=False).where(card.classes[-1])
        wanted = classes == len(card.classes) - 1
        assert 2 * (found & wanted).sum() / (found.sum() + wanted.sum()) > 0.7


def test_the_loop_learns():
    torch.manual_seed(0)
    inputs, losses, saves = torch.randn(2, 2, 8, 8, 8), [], []
    network, truth = UNet(2, (8, 8), 2), (inputs[:, 0] > 0).long()
    before = dice_and_cross_entropy(network(inputs), truth).item()
    options = {
        "peak_rate": 0.02,
        "device": choose_device("cpu"),
        "report": lambda *now: losses.append(now),
        "save": saves.append,
    }
    fit(network, lambda step: (inputs, truth), dice_and_cross_entropy, budget=Budget(steps=60), seed=0, **options)
    assert saves == [60] and dice_and_cross_entropy(network(inputs), truth).item() < before / 4


def test_training_writes_an_unmeasured_bundle_that_resumes(tmp_path):
    maps, out, shipped = tmp_path / "maps", tmp_path / "model", Bundle.open("head").card
    maps.mkdir()
    for name in ("labelmaps/synthseg_04.nii.gz", "mr/mne_ecog_aseg.mgz"):
        shutil.copy(shared(f"data/brain/{name}"), maps)
    printed = oncodl("train", "head", maps, "--out", out, "--network", "coarse", "--steps", 1)
    assert "Left out mne_ecog_aseg.mgz: it has no label for vitreous" in printed
    first = Bundle.open(out).card
    assert first.networks["coarse"].sha256 != shipped.networks["coarse"].sha256
    assert first.networks["fine"].sha256 == shipped.networks["fine"].sha256
    assert [one.result for one in first.results] == ["Not measured"] and "not been measured" in first.main_limit
    with pytest.raises(OncoDLError, match="not empty"):
        train_head(maps, out, budget=Budget(steps=1))
    resumed = train_head(maps, out, networks=["coarse"], budget=Budget(steps=1), resume=True, say=lambda _: None)
    assert resumed.weights("coarse") and resumed.card.checksum != first.checksum and len(list(out.iterdir())) == 5
