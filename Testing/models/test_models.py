import shutil

import pytest
import torch

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import choose_device, run_with_cpu_fallback
from OncoDLLib.models.unet import UNet


def test_the_shipped_weights_match_a_complete_card():
    bundle = Bundle.open("head")
    assert all(bundle.weights(name) for name in bundle.card.networks)
    assert bundle.card.results and bundle.card.limits


def test_altered_weights_or_cards_are_refused(tmp_path):
    folder = shutil.copytree(Bundle.open("head").folder, tmp_path / "copy")
    (folder / "fine.safetensors").write_bytes((folder / "coarse.safetensors").read_bytes())
    with pytest.raises(OncoDLError, match="checksum"):
        Bundle.open(folder).weights("fine")
    (folder / "card.json").write_text((folder / "card.json").read_text().replace('"fine.safe', '"../fine.safe'))
    with pytest.raises(OncoDLError, match="not valid"):
        Bundle.open(folder)


def test_folding_batch_norm_changes_no_output():
    torch.manual_seed(0)
    network, batch = UNet(2, (4, 8), 3), torch.randn(2, 2, 8, 8, 8) * 3 + 1
    network(batch)  # moves the running statistics off their defaults
    before = network.eval()(batch)
    network.fold_batch_norm()
    assert not any(isinstance(module, torch.nn.BatchNorm3d) for module in network.modules())
    assert torch.allclose(network(batch), before, atol=1e-5)


def pretend(monkeypatch, cuda=False, mps=False, bf16=False):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": bf16})


@pytest.mark.parametrize(
    ("has", "chosen"),
    [
        ({"cuda": True}, "cuda, float16"),
        ({"mps": True}, "mps, float32"),
        ({"bf16": True}, "cpu, bfloat16"),
        ({}, "cpu, float32"),
    ],
)
def test_the_device_and_precision_follow_the_hardware(monkeypatch, has, chosen):
    pretend(monkeypatch, **has)
    assert str(choose_device()) == chosen


def test_a_missing_device_is_refused(monkeypatch):
    pretend(monkeypatch)
    with pytest.raises(OncoDLError, match="no device 'cuda'"):
        choose_device("cuda")


def test_a_full_gpu_hands_the_job_to_the_cpu(monkeypatch):
    def job(device):
        if device.name == "cuda":
            raise torch.OutOfMemoryError
        return "done"

    pretend(monkeypatch, cuda=True)
    result, device = run_with_cpu_fallback(job)
    assert (result, device.name) == ("done", "cpu")
