"""HighRes3DNet (Li et al. 2017) as Porter changed it. MONAI's has no place for his dropout or his gates."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from OncoDLLib.models.networks.layers import convolved

_BLOCKS_A_LEVEL = 3


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, dilation: int, dropout: float, *, gated: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *convolved(inputs, outputs, dilation=dilation),
            nn.Dropout(dropout),
            *convolved(outputs, outputs, dilation=dilation),
        )
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv3d(inputs, outputs, 1)
        self.gate = _Gate(outputs) if gated else None

    def forward(self, features: Tensor) -> Tensor:
        found, kept = self.body(features), self.shortcut(features)
        return found + (self.gate(kept, found) if self.gate else kept)


class _Gate(nn.Module):
    """Additive attention (Oktay et al. 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own, self.signal = (nn.Conv3d(width, width, 1) for _ in range(2))
        self.weight = nn.Sequential(nn.ReLU(inplace=True), nn.Conv3d(width, 1, 1), nn.Sigmoid())

    def forward(self, features: Tensor, signal: Tensor) -> Tensor:
        return features * self.weight(self.own(features) + self.signal(signal))


def high_res_net(
    inputs: int, outputs: int, widths: Sequence[int], dense: Sequence[int], dropout: float, *, gated: bool
) -> nn.Sequential:
    layers, width = convolved(inputs, widths[0]), widths[0]
    for level, wider in enumerate(widths):
        for _ in range(_BLOCKS_A_LEVEL):
            layers.append(_Residual(width, wider, 2**level, dropout, gated=gated))
            width = wider
    layers.append(nn.BatchNorm3d(width))
    for narrow, wide in pairwise([width, *dense, outputs]):
        layers += [nn.Conv3d(narrow, wide, 1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
