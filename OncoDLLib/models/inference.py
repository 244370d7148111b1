"""Running a bundle's networks."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
import torch

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.bundle import Bundle, NetworkCard
from OncoDLLib.models.convolutions import use_onednn
from OncoDLLib.models.device import Device
from OncoDLLib.models.unet import UNet

_NEGLIGIBLE_LOGIT_GAP = 7  # a probability under 0.001


class Prediction:
    """A network's answer for one patch."""

    def __init__(self, logits: torch.Tensor, classes: Sequence[str]) -> None:
        self._logits, self._classes = logits, classes
        self._highest, labels = logits.max(-1)
        self._labels = labels.to(torch.uint8).cpu().numpy()

    def where(self, name: str) -> np.ndarray:
        """The voxels at which this class is the likeliest."""
        return self._labels == self._classes.index(name)

    @torch.inference_mode()
    def likeliest_but(self, name: str) -> np.ndarray:
        """The index of each voxel's likeliest class, leaving this one out."""
        logits = self._logits.clone()
        logits[..., self._classes.index(name)] = -torch.inf
        return logits.argmax(-1).to(torch.uint8).cpu().numpy()

    @torch.inference_mode()
    def probability(self, *names: str) -> np.ndarray:
        """Of being any of these classes."""
        indices = [self._classes.index(name) for name in names]
        # A softmax of the whole patch would cost half as much again as the network.
        nearest = reduce(torch.maximum, (self._logits[..., index] for index in indices))
        possible = nearest > self._highest - _NEGLIGIBLE_LOGIT_GAP
        probability = torch.zeros(possible.shape, device=possible.device)
        probability[possible] = self._logits[possible].float().softmax(-1)[:, indices].sum(1)
        return probability.cpu().numpy()


class Segmenter:
    """One network, ready on one device."""

    def __init__(self, card: NetworkCard, weights: bytes, device: Device) -> None:
        self.card, self.device = card, device
        self._layout = device.memory_format
        network = UNet.trained(card.widths, weights).eval()
        if device.tuned:
            network.fold_batch_norm()
        network.to(device.name, device.dtype, memory_format=self._layout)  # type: ignore[call-overload]
        self._network = use_onednn(network, device)

    @torch.inference_mode()
    def predict(self, channels: torch.Tensor, *, mirror: bool) -> Prediction:
        """With mirror, the logits are averaged with those of the input flipped along its first spatial axis."""
        batch = channels[None].to(self.device.name).to(self.device.dtype, memory_format=self._layout)
        logits = self._logits(batch)
        if mirror:
            logits.lerp_(self._logits(batch.flip(2)).flatten(1).flip(0).view_as(logits), 0.5)
        return Prediction(logits, self.card.classes)

    def _logits(self, batch: torch.Tensor) -> torch.Tensor:
        return self._network(batch)[0].movedim(0, -1).contiguous()


def ready_segmenter(bundle: Bundle, network: str, device: Device) -> Segmenter:
    if network not in bundle.card.networks:
        raise OncoDLError(f"The model {bundle.card.title} has no {network} network, which this protocol needs.")
    return _segmenter(bundle.card.networks[network], bundle.weights(network), device)


_segmenter = lru_cache(maxsize=8)(Segmenter)
