"""Running a bundle's networks."""

from functools import lru_cache

import numpy as np
import safetensors.torch
import torch

from OncoDLLib.models.bundle import NetworkCard
from OncoDLLib.models.device import Device
from OncoDLLib.models.unet import UNet

_NEGLIGIBLE_LOGIT_GAP = 7  # a probability under 0.001


class Segmenter:
    """One network, ready on one device."""

    def __init__(self, card: NetworkCard, weights: bytes, device: Device) -> None:
        self.card, self.device = card, device
        # Apple MPS has no channels-last 3D convolution.
        last = device.tuned and device.name != "mps"
        self._layout = torch.channels_last_3d if last else torch.contiguous_format
        state = safetensors.torch.load(weights)
        network = UNet(state["down.0.0.weight"].shape[1], card.widths, len(card.classes)).eval()
        network.load_state_dict(state)
        if device.tuned:
            network.fold_batch_norm()
        self._network = network.to(device.name, device.dtype, memory_format=self._layout)  # type: ignore[call-overload]

    @torch.inference_mode()
    def predict(self, channels: torch.Tensor, wanted: str, *, mirror: bool) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest class of each voxel, and the probability of the wanted class.

        With mirror, the logits are averaged with those of the input flipped along its first spatial axis.
        """
        batch = channels[None].to(self.device.name).to(self.device.dtype, memory_format=self._layout)
        logits = self._logits(batch)
        if mirror:
            logits.lerp_(self._logits(batch.flip(2)).flatten(1).flip(0).view_as(logits), 0.5)
        highest, labels = logits.max(-1)
        # A softmax of the whole patch would cost half as much again as the network.
        index = self.card.classes.index(wanted)
        possible = logits[..., index] > highest - _NEGLIGIBLE_LOGIT_GAP
        probability = torch.zeros(labels.shape, device=labels.device)
        probability[possible] = logits[possible].float().softmax(-1)[:, index]
        return labels.to(torch.uint8).cpu().numpy(), probability.cpu().numpy()

    def _logits(self, batch: torch.Tensor) -> torch.Tensor:
        return self._network(batch)[0].movedim(0, -1).contiguous()


@lru_cache(maxsize=8)
def ready_segmenter(card: NetworkCard, weights: bytes, device: Device) -> Segmenter:
    return Segmenter(card, weights, device)
