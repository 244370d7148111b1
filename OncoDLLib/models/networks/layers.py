"""What several of the recipes' networks are made of."""

from torch import nn


def convolved(inputs: int, outputs: int, *, dilation: int = 1, flat: bool = False) -> list[nn.Module]:
    """A flat one stays within each slice."""
    kernel, padding = ((1, 3, 3), (0, 1, 1)) if flat else ((3, 3, 3), (dilation, dilation, dilation))
    convolution = nn.Conv3d(inputs, outputs, kernel, padding=padding, dilation=dilation)
    return [convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)]


def start_as_keras(network: nn.Module) -> None:
    """Lang's networks have no normalisation, so his learning rates hold only from Glorot's initialisation."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d | nn.Linear) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
