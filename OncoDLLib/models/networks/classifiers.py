"""Networks from images and clinical values to an outcome."""

import math

import torch
from torch import Tensor, nn

from OncoDLLib.models.networks.layers import start_as_keras
from OncoDLLib.models.recipe import Recipe

_COLOURS = 3


class Linear(nn.Module):
    """On the clinical values alone: one sum of them, and an intercept for each output."""

    def __init__(self, clinical: int, outputs: int) -> None:
        super().__init__()
        self.slopes, self.intercepts = nn.Parameter(torch.zeros(clinical, 1)), nn.Parameter(torch.zeros(outputs))

    def forward(self, images: Tensor, clinical: Tensor) -> Tensor:
        return clinical @ self.slopes + self.intercepts


class ConvolutionalClassifier(nn.Module):
    """C3D, VGG16, and Lang's plain and Siamese CNNs: one stack of convolutions, with other views of the images."""

    def __init__(self, recipe: Recipe, channels: int, clinical: int, outputs: int) -> None:
        super().__init__()
        self.kind, self._channels = recipe.network, channels
        depth, *across = recipe.field
        shape = {
            "c3d": (_COLOURS, depth // _COLOURS, *across),
            "vgg": (_COLOURS, *across),
            "siamese": (channels // 2, *recipe.field),
        }.get(self.kind, (channels, *recipe.field))
        self.features = _stack(recipe, shape[0])
        width = math.prod(self.features(torch.empty(0, *shape)).shape[1:]) * (channels if self.kind == "c3d" else 1)
        self.before, self.after = nn.Sequential(), nn.Sequential()
        if self.kind == "cnn":
            self.before.append(nn.Dropout(recipe.dropout[0]))
        joining = min(recipe.clinical_after, len(recipe.dense))
        for index, wider in enumerate([*recipe.dense, outputs]):
            layers = self.before if index < joining else self.after
            layers.append(nn.Linear(width + clinical * (index == joining), wider))
            if index < len(recipe.dense):
                layers.extend([nn.ReLU(), nn.Dropout(recipe.dropout[min(index, len(recipe.dropout) - 1)])])
            width = wider
        start_as_keras(self)

    def forward(self, images: Tensor, clinical: Tensor) -> Tensor:
        """VGG16 answers once for each three slices."""
        count, _, depth, *across = images.shape
        if self.kind == "vgg":
            seen = self.features(images.reshape(-1, _COLOURS, *across).contiguous(memory_format=torch.channels_last))
            seen, clinical = seen.flatten(1), clinical.repeat_interleave(len(seen) // count, 0)
        elif self.kind == "c3d":
            clips = images.reshape(-1, depth // _COLOURS, _COLOURS, *across).transpose(1, 2)
            seen = self.features(clips).reshape(count, -1)
        elif self.kind == "siamese":
            seen = self.features(images.reshape(2 * count, -1, depth, *across)).reshape(count, 2, -1).amax(1)
        else:
            seen = self.features(images).flatten(1)
        return self.after(torch.cat([self.before(seen), clinical], 1)).reshape(count, -1)


def _stack(recipe: Recipe, inputs: int) -> nn.Sequential:
    layers, convolution = nn.Sequential(), nn.Conv2d if recipe.network == "vgg" else nn.Conv3d
    for level, (width, count) in enumerate(zip(recipe.widths, recipe.blocks or [1] * len(recipe.widths), strict=True)):
        for _ in range(count):
            layers.extend([convolution(inputs, width, 3, padding=1), nn.ReLU(inplace=True)])
            inputs = width
        if recipe.network == "vgg":
            layers.append(nn.MaxPool2d(2))
        elif recipe.network == "siamese":
            layers.append(nn.MaxPool3d(3, 2))
        else:
            layers.append(nn.MaxPool3d(2 if level else (1, 2, 2), ceil_mode=True))
    return layers


class ClinicalDenseNet(nn.Module):
    """MONAI's DenseNet. The clinical values are one more channel, in which each fills a slab."""

    def __init__(self, recipe: Recipe, channels: int, clinical: int, outputs: int) -> None:
        from monai.networks.nets import DenseNet

        super().__init__()
        first, growth = recipe.widths
        self.body = DenseNet(
            3, channels + bool(clinical), outputs, first, growth, recipe.blocks, dropout_prob=recipe.dropout[0]
        )

    def forward(self, images: Tensor, clinical: Tensor) -> Tensor:
        if count := clinical.shape[1]:
            slabs = clinical[:, torch.arange(images.shape[2], device=images.device) * count // images.shape[2]]
            images = torch.cat([images, slabs[:, None, :, None, None].expand_as(images[:, :1])], 1)
        return self.body(images)
