"""Faster convolutions for inference on a CPU."""

from functools import partial

import torch
from torch import nn

from OncoDLLib.models.device import Device


def use_onednn(network: nn.Module, device: Device) -> nn.Module:
    """Left to choose, torch takes a path several times slower for one small patch."""
    if device.name == "cpu" and device.tuned and torch.backends.mkldnn.is_available():
        for layer in network.modules():
            if type(layer) is nn.Conv3d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
                shape = {name: getattr(layer, name) for name in ("padding", "stride", "dilation", "groups")}
                layer.forward = partial(torch.mkldnn_convolution, weight=layer.weight, bias=layer.bias, **shape)  # type: ignore[method-assign]
    return network
