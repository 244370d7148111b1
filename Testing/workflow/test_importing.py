"""Importing other tools' segmenters. MONAI's own transforms and inferer give the answer for its bundle."""

import json
import os
from pathlib import Path

import pytest
import torch

from OncoDLLib.contours.metrics import dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.training.importing.bundles import import_segmenter
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.learning.importing import import_model
from Testing.support import nnunet
from Testing.support.data import shared

KEYS = ["ct", "pt"]
CONFIG = {
    "device": "$torch.device('cpu')",
    "side": 24,
    "network_def": {"_target_": "UNet", "spatial_dims": 3, "in_channels": 2, "out_channels": 2,
        "channels": [4, 8], "strides": [2]},
    "preprocessing": {
        "_target_": "Compose",
        "transforms": [
            {"_target_": "LoadImaged", "keys": KEYS, "ensure_channel_first": True},
            {"_target_": "Orientationd", "keys": KEYS, "axcodes": "RAS"},
            {"_target_": "Spacingd", "keys": KEYS, "pixdim": [4, 4.5, 5]},
            {"_target_": "ScaleIntensityRanged", "keys": "ct", "a_min": -200, "a_max": 200,
                "b_min": -1, "b_max": 1, "clip": True},
            {"_target_": "NormalizeIntensityd", "keys": "pt"},
            {"_target_": "ConcatItemsd", "keys": KEYS, "name": "image"},
        ],
    },
    "inferer": {"_target_": "SlidingWindowInferer", "roi_size": ["@side", 16, 20], "overlap": 0.25, "mode": "gaussian"},
}  # fmt: skip
FORMAT = {
    "inputs": {"image": {"num_channels": 2, "channel_def": {"0": "CT", "1": "PET"}}},
    "outputs": {"pred": {"num_channels": 2, "channel_def": {"0": "background", "1": "tumor"}}},
}


@pytest.fixture(scope="module")
def sarcomas(tmp_path_factory):
    return nnunet.write_dataset(tmp_path_factory.mktemp("nnunet"), shared("data/pet"))


def write_monai_bundle(folder, config, state):
    for name in ("configs", "models"):
        (folder / name).mkdir(parents=True)
    (folder / "configs/inference.json").write_text(json.dumps(config))
    (folder / "configs/metadata.json").write_text(json.dumps({"name": "Sarcoma", "network_data_format": FORMAT}))
    torch.save(state, folder / "models/model.pt")
    return folder


@pytest.mark.filterwarnings("ignore")
def test_a_monai_bundle_gives_monais_mask(sarcomas, tmp_path):
    from monai.bundle import ConfigParser
    from monai.transforms import LoadImage, ResampleToMatch

    torch.manual_seed(0)
    parser, images = ConfigParser(CONFIG), sarcomas / "imagesTs"
    network, prepare, infer = map(parser.get_parsed_content, ("network_def", "preprocessing", "inferer"))
    files = {key: images / f"STS_003_000{channel}.nii.gz" for channel, key in enumerate(KEYS)}
    seen, optimiser = prepare(files)["image"], torch.optim.Adam(network.parameters(), 0.03)
    crop = seen.as_tensor()[None, :, 2:34, 2:34, 2:26]
    for _ in range(40):  # it learns bright uptake
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(crop), (crop[:, 1] > 1.5).long()).backward()
        optimiser.step()
    with torch.no_grad():
        logits = infer(seen[None], network.eval())[0]
    original = LoadImage(ensure_channel_first=True)(files["ct"])
    theirs = ResampleToMatch()(logits, original).argmax(0).numpy().T

    assert "offer it as sarcoma" in import_model(write_monai_bundle(tmp_path / "sarcoma", CONFIG, network.state_dict()))
    ours = nnunet.imported_mask(site_models.offered("gtv")["sarcoma"], images, "STS_003")
    assert theirs.sum() > 300 and dice(ours, Mask.of(ours.grid, theirs)) > 0.99


def test_no_code_from_a_bundle_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    computed = CONFIG | {"side": f"$__import__('os').mkdir({str(tmp_path / 'sprung')!r})"}
    foreign = CONFIG | {"network_def": {"_target_": "os.mkdir", "path": str(tmp_path / "sprung")}}
    cases = {"holds code": (CONFIG, {"trap": Trap()}), "does not run": (computed, {}), "knows only": (foreign, {})}
    for words, (config, state) in cases.items():
        with pytest.raises(OncoDLError, match=words):
            import_model(write_monai_bundle(tmp_path / words, config, state))
    assert not (tmp_path / "sprung").exists() and not site_models.kept()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "residual"])
def test_a_model_that_nnunet_trains_gives_its_masks(kind, sarcomas, tmp_path):
    pytest.importorskip("nnunetv2")
    trained, images = nnunet.run("train", sarcomas.parents[1], kind, 200), sarcomas / "imagesTs"
    nnunet.run("predict", tmp_path, trained, images, tmp_path / "masks")
    bundle = import_segmenter(Path(trained), tmp_path / "bundle")
    for case in nnunet.TESTED:
        theirs = read_image_file(tmp_path / f"masks/{case}.nii.gz")
        assert dice(nnunet.imported_mask(bundle, images, case), Mask.of(theirs.grid, theirs.voxels)) > 0.99
