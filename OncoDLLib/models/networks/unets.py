"""The U-Nets that Porter and Lang used."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from OncoDLLib.models.networks.layers import convolved, start_as_keras


class _UShaped(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encode, self.down, self.up, self.decode = (nn.ModuleList() for _ in range(4))
        self.bottom: nn.Module = nn.Identity()

    def decoded(self, features: Tensor) -> list[Tensor]:
        """Each level's features, the coarsest first."""
        skips, levels = [], []
        for encode, down in zip(self.encode, self.down, strict=True):
            skips.append(encode(features))
            features = down(skips[-1])
        features = self.bottom(features)
        for up, decode in zip(self.up[::-1], self.decode[::-1], strict=True):
            levels.append(features := decode(torch.cat([up(features), skips.pop()], 1)))
        return levels


class PooledUNet(_UShaped):
    """That of Çiçek et al. (2016); or, flat, that of Ronneberger et al. (2015) on each slice."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], dropout: float, *, flat: bool) -> None:
        super().__init__()

        def twice(first: int, middle: int, last: int) -> nn.Sequential:
            return nn.Sequential(*convolved(first, middle, flat=flat), *convolved(middle, last, flat=flat))

        step = (1, 2, 2) if flat else (2, 2, 2)
        for narrow, wide in pairwise(widths):
            raised = narrow if flat else wide
            self.encode.append(twice(inputs, narrow if flat else narrow // 2, narrow))
            self.down.append(nn.MaxPool3d(step))
            self.up.append(nn.ConvTranspose3d(wide, raised, step, step))
            self.decode.append(twice(raised + narrow, narrow, narrow))
            inputs = narrow
        self.bottom = twice(inputs, widths[-1] if flat else inputs, widths[-1]).append(nn.Dropout(dropout))
        self.head = nn.Conv3d(widths[0], outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.decoded(images)[-1])


class _Summed(nn.ModuleList):
    def forward(self, features: Tensor) -> Tensor:
        return torch.stack([branch(features) for branch in self]).sum(0)


class DilatedUNet(_UShaped):
    """That of Folle et al. (2019): residual encoders, four dilations at the bottom, and an answer from each level."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        for narrow, wide in pairwise(widths):
            body = nn.Sequential(*convolved(inputs, narrow), *convolved(narrow, narrow))
            self.encode.append(_Summed([body, nn.Conv3d(inputs, narrow, 1)]))
            self.down.append(nn.MaxPool3d(2))
            self.up.append(nn.Upsample(scale_factor=2))
            self.decode.append(nn.Sequential(*convolved(wide + narrow, narrow), *convolved(narrow, narrow)))
            inputs = narrow
        dilated = _Summed(nn.Sequential(*convolved(inputs, widths[-1], dilation=2**step)) for step in range(4))
        self.bottom = nn.Sequential(dilated, nn.Dropout(dropout))
        self.heads = nn.ModuleList(nn.Conv3d(width, outputs, 1) for width in widths[-2::-1])

    def forward(self, images: Tensor) -> Tensor:
        logits, *finer = (head(level) for head, level in zip(self.heads, self.decoded(images), strict=True))
        for one in finer:
            logits = one + functional.interpolate(logits, scale_factor=2)
        return logits


class StridedUNet(_UShaped):
    """Lang's: strided convolutions in place of pooling, and skips from before each widening."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], dropout: float) -> None:
        super().__init__()

        def active(layer: nn.Module) -> nn.Sequential:
            return nn.Sequential(layer, nn.Dropout(dropout), nn.ReLU())

        for level, (narrow, wide) in enumerate(pairwise(widths)):
            kernel, stride = (5, 3) if level < 2 else (3, 2)
            padding = kernel // 2
            self.encode.append(active(nn.Conv3d(narrow if level else inputs, narrow, kernel, 1, padding)))
            self.down.append(active(nn.Conv3d(narrow, wide, kernel, stride, padding)))
            self.up.append(active(nn.ConvTranspose3d(wide, narrow, kernel, stride, padding, stride - 1)))
            self.decode.append(active(nn.Conv3d(2 * narrow, narrow, kernel, 1, padding)) if level else nn.Identity())
        self.head = nn.Conv3d(2 * widths[0], outputs, 1)
        start_as_keras(self)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.decoded(images)[-1])
