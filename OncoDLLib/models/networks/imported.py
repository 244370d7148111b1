"""The networks that can be imported. They are built from numbers alone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.import_plan import ImportPlan

MONAI_NETWORKS = ("AttentionUnet", "BasicUNet", "DynUNet", "SegResNet", "SegResNetDS", "SwinUNETR", "UNet", "UNETR")


def imported_network(plan: ImportPlan) -> nn.Module:
    arguments: dict[str, Any] = plan.arguments
    try:
        if plan.origin == "nnU-Net":
            return NnUNet(len(plan.channels), **arguments)
        if plan.network not in MONAI_NETWORKS:
            raise ValueError(f"OncoDL knows only {', '.join(MONAI_NETWORKS)}.")
        from monai.networks import nets

        return getattr(nets, plan.network)(**arguments)
    except (TypeError, ValueError, LookupError, NotImplementedError) as error:
        raise OncoDLError(f"The network {plan.network} cannot be built: {error}") from error


def _normalised(inputs: int, outputs: int, kernel: Any, stride: Any = 1, *, bias: bool = True) -> list[nn.Module]:
    # For one patient this is instance normalisation, and unlike torch's own it keeps to the channels-last layout.
    norm = nn.BatchNorm3d(outputs, track_running_stats=False)
    return [nn.Conv3d(inputs, outputs, kernel, stride, tuple(one // 2 for one in kernel), bias=bias), norm]


def _plain(inputs: int, outputs: int, kernel: Any, stride: Any = 1) -> nn.Module:
    return nn.Sequential(*_normalised(inputs, outputs, kernel, stride), nn.LeakyReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: Any, stride: Any = (1, 1, 1)) -> None:
        super().__init__()
        self.body = nn.Sequential(_plain(inputs, outputs, kernel, stride), *_normalised(outputs, outputs, kernel))
        pooling = [nn.AvgPool3d(stride)] * (max(stride) > 1)
        widening = _normalised(inputs, outputs, (1, 1, 1), bias=False) * (inputs != outputs)
        self.shortcut = nn.Sequential(*pooling, *widening)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.leaky_relu_(self.body(features).add_(self.shortcut(features)))


class NnUNet(nn.Module):
    """nnU-Net's plain and residual-encoder U-Nets, with their weights in the same order. One patch at a time."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int],
        kernels: Sequence[Sequence[int]],
        strides: Sequence[Any],
        blocks: Sequence[int],
        decoder_blocks: Sequence[int],
        residual: bool,
    ) -> None:
        super().__init__()
        block = _Residual if residual else _plain
        self.stem = _plain(inputs, widths[0], kernels[0]) if residual else nn.Identity()
        self.encoder, self.decoder, self.up = (nn.ModuleList() for _ in range(3))
        inputs = widths[0] if residual else inputs
        for width, kernel, stride, count in zip(widths, kernels, strides, blocks, strict=True):
            rest = (block(width, width, kernel) for _ in range(count - 1))
            self.encoder.append(nn.Sequential(block(inputs, width, kernel, stride), *rest))
            inputs = width
        for width, kernel, stride, count in zip(
            widths[-2::-1], kernels[-2::-1], strides[:0:-1], decoder_blocks, strict=True
        ):
            self.up.append(nn.ConvTranspose3d(inputs, width, stride, stride))
            self.decoder.append(
                nn.Sequential(*(_plain(width * (1 if one else 2), width, kernel) for one in range(count)))
            )
            inputs = width
        self.head = nn.Conv3d(widths[0], outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        features, skips = self.stem(features), []
        for stage in self.encoder:
            skips.append(features := stage(features))
        for up, stage, skip in zip(self.up, self.decoder, skips[-2::-1], strict=True):
            features = stage(torch.cat([up(features), skip], 1))
        return self.head(features)
