"""A recipe's trained networks, ready on one device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device
from OncoDLLib.models.networks.catalogue import build_network, placed
from OncoDLLib.models.recipe import Recipe
from OncoDLLib.tasks.learned.fields import slabs_of, unpadded

_VOXELS_AT_A_TIME = 500_000


class Ensemble:
    def __init__(self, recipe: Recipe, weights: Sequence[bytes], clinical: int, device: Device) -> None:
        self.recipe, self._device, self._networks = recipe, device, []
        for contents in weights:
            network = build_network(recipe, clinical)
            try:
                network.load_state_dict(safetensors.torch.load(contents))
            except RuntimeError as error:
                raise OncoDLError(f"The weights of {recipe.name} do not fit the recipe on its card.") from error
            self._networks.append(placed(network.eval().requires_grad_(False), device))

    @classmethod
    def of(cls, bundle: Bundle, device: Device, clinical: int = 0) -> Ensemble:
        assert bundle.card.recipe
        return _ready(bundle.card.recipe, tuple(bundle.member_weights()), clinical, device)

    def images(self, padded: np.ndarray) -> Tensor:
        return torch.tensor(unpadded(padded, self.recipe), device=self._device.name).float()

    @torch.inference_mode()
    def voxels(self, padded: np.ndarray) -> np.ndarray:
        """(members, outputs, k, j, i): each class's probability, or the perfusion."""
        images, device = self.images(padded), self._device
        slabs, kind = slabs_of(images.shape[1], self.recipe), torch.device(device.name).type
        at_a_time, members = max(_VOXELS_AT_A_TIME // images[0, slabs[0]].numel(), 1), []
        for network in self._networks:
            answers = []
            for first in range(0, len(slabs), at_a_time):
                batch = torch.stack([images[:, slab] for slab in slabs[first : first + at_a_time]])
                with torch.autocast(kind, torch.bfloat16, enabled=device.has_bf16):
                    logits = network(batch.contiguous(memory_format=device.memory_format)).float()
                answers += list((logits.softmax(1) if logits.shape[1] > 1 else logits.sigmoid()).cpu())
            total, count = torch.zeros(len(answers[0]), *images.shape[1:]), torch.zeros(images.shape[1], 1, 1)
            for slab, answer in zip(slabs, answers, strict=True):
                total[:, slab] += answer
                count[slab] += 1
            members.append((total / count).numpy())
        return np.array(members)

    def score(self, images: Tensor, clinical: Sequence[float]) -> Tensor:
        """Higher is HPV-positive, a higher class, or sooner progression. It is in fp32, to be alike everywhere."""
        values = torch.tensor([clinical], dtype=torch.float32, device=images.device)
        outputs = torch.stack([network(images[None], values)[0] for network in self._networks])
        if self.recipe.task != "pfs":
            return outputs.mean()
        passing, years = outputs.sigmoid(), outputs.new_tensor(self.recipe.interval_years)
        if self.recipe.ensemble == "consensus":
            passing = passing.mean(0, keepdim=True)
        restricted_mean_years = (passing.cumprod(1) @ years).mean()
        return -torch.logit(restricted_mean_years / years.sum(), 1e-6)


_ready = lru_cache(maxsize=2)(Ensemble)
