"""From a recipe to its network."""

import math

import torch
from torch import nn

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.device import Device
from OncoDLLib.models.networks.classifiers import ClinicalDenseNet, ConvolutionalClassifier, Linear
from OncoDLLib.models.networks.high_res import high_res_net
from OncoDLLib.models.networks.unets import DilatedUNet, PooledUNet, StridedUNet
from OncoDLLib.models.recipe import OUTCOME_TASKS, Recipe

_BACKGROUND_LOGIT = 4.0  # so that a small structure's Dice has a gradient from the first step


def build_network(recipe: Recipe, clinical: int = 0) -> nn.Module:
    """With random weights. clinical is how many values it takes."""
    try:
        return _classifier(recipe, clinical) if recipe.task in OUTCOME_TASKS else _voxel_network(recipe)
    except (ValueError, IndexError, RuntimeError) as error:
        raise OncoDLError(f"The settings of {recipe.name} do not suit its {recipe.network}: {error}") from error


def placed(network: nn.Module, device: Device) -> nn.Module:
    for kernel in network.to(device.name).parameters():
        if kernel.ndim == 5:
            kernel.data = kernel.data.contiguous(memory_format=device.memory_format)
    return network


def _classifier(recipe: Recipe, clinical: int) -> nn.Module:
    channels = len(recipe.channels) * (2 if recipe.centre == "kidneys" else 1)
    outputs = len(recipe.interval_years) if recipe.task == "pfs" else 1
    if not outputs:
        raise ValueError("it needs interval_years.")
    match recipe.network:
        case "linear":
            return Linear(clinical, outputs)
        case "densenet":
            return ClinicalDenseNet(recipe, channels, clinical, outputs)
        case "mae":
            from OncoDLLib.models.networks.autoencoder import EncoderClassifier

            return EncoderClassifier(recipe, channels, clinical, outputs)
        case "c3d" | "vgg" if recipe.field[0] % 3:
            raise ValueError("the field's slices should come in threes.")
        case "vgg" if recipe.task == "pfs":
            raise ValueError("it cannot give survival.")
        case "c3d" | "vgg" | "cnn" | "siamese":
            return ConvolutionalClassifier(recipe, channels, clinical, outputs)
    raise ValueError("it gives no outcome.")


def _voxel_network(recipe: Recipe) -> nn.Module:
    outputs = {"perfusion": 1, "hippocampus": 3}.get(recipe.task, 2)
    shape, levels = (len(recipe.channels), outputs, recipe.widths), len(recipe.widths) - 1
    network: nn.Module
    match recipe.network:
        case "resnet" | "gated resnet":
            network = high_res_net(*shape, recipe.dense, recipe.dropout[0], gated=recipe.network == "gated resnet")
            multiple = 1
        case "unet" | "2d unet":
            network, multiple = PooledUNet(*shape, recipe.dropout[0], flat=recipe.network == "2d unet"), 2**levels
        case "dilated unet":
            network, multiple = DilatedUNet(*shape, recipe.dropout[0]), 2**levels
        case "strided unet":
            network = StridedUNet(*shape, recipe.dropout[0])
            multiple = math.prod(3 if level < 2 else 2 for level in range(levels))
        case _:
            raise ValueError("it gives no voxels.")
    sizes = [*recipe.field[1:], *[recipe.slices or recipe.field[0]] * (recipe.network != "2d unet")]
    if any(size % multiple for size in sizes):
        raise ValueError(f"the field should be a multiple of {multiple} voxels.")
    if outputs > 1:
        with torch.no_grad():
            [*network.parameters()][-1][0] = _BACKGROUND_LOGIT
    return network
