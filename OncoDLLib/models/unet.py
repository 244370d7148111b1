"""The 3D U-Net of the head models."""

from collections.abc import Sequence
from itertools import pairwise

import safetensors.torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def _two_convolutions(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels, step in ((inputs, stride), (outputs, 1)):
        convolution = nn.Conv3d(channels, outputs, kernel_size=3, stride=step, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Strided convolutions down, transposed ones up, skips added. The attribute names are the weights' keys."""

    def __init__(self, inputs: int, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        self.down = nn.ModuleList([_two_convolutions(inputs, widths[0])])
        self.up = nn.ModuleList()
        self.merge = nn.ModuleList()
        for narrow, wide in pairwise(widths):
            self.down.append(_two_convolutions(narrow, wide, stride=2))
            self.up.append(nn.ConvTranspose3d(wide, narrow, kernel_size=2, stride=2))
            self.merge.append(_two_convolutions(narrow, narrow))
        self.head = nn.Conv3d(widths[0], classes, kernel_size=1)

    @staticmethod
    def trained(widths: Sequence[int], weights: bytes) -> "UNet":
        state = safetensors.torch.load(weights)
        network = UNet(state["down.0.0.weight"].shape[1], widths, len(state["head.bias"]))
        network.load_state_dict(state)
        return network

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            features = level(features)
            skips.append(features)
        skips.pop()
        for up, merge in zip(reversed(self.up), reversed(self.merge), strict=True):
            features = merge(up(features).add_(skips.pop()))
        return self.head(features)

    def fold_batch_norm(self) -> None:
        """Merge each normalisation into its convolution. The network can no longer be trained."""
        for block in self.eval().modules():
            if isinstance(block, nn.Sequential):
                for index in range(len(block) - 1):
                    convolution, norm = block[index], block[index + 1]
                    if isinstance(convolution, nn.Conv3d) and isinstance(norm, nn.BatchNorm3d):
                        block[index], block[index + 1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
