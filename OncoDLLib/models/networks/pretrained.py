"""Pretrained C3D, VGG16 and ViT weights, from a file or the Hugging Face hub. No code in a file is run."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from OncoDLLib.core.errors import OncoDLError

State = dict[str, Tensor]

_NESTED_UNDER = ("network_weights", "state_dict", "model")
# What nnU-Net's checkpoints hold beside tensors, under the names that numpy 1 and 2 give it.
_SCALAR = np.float64(0).__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    _SCALAR,
    (_SCALAR, "numpy.core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f2", "f4", "f8", "i4", "i8")),
]
# From the names of Hugging Face, and of timm and the MAE authors, to MONAI's.
_VIT_NAMES = {
    r"^(vit\.)?(embeddings\.|encoder\.)?": "",
    r"^layer\.": "blocks.",
    r"^(patch_embeddings\.projection|patch_embed\.proj)\.": "patch_embedding.patch_embeddings.",
    r"attention\.output\.dense|attn\.proj": "attn.out_proj",
    r"intermediate\.dense|mlp\.fc1": "mlp.linear1",
    r"output\.dense|mlp\.fc2": "mlp.linear2",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
}


def weights_file(file_or_hub_name: str) -> Path:
    if (path := Path(file_or_hub_name)).is_file():
        return path
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", file_or_hub_name) or path.suffix in (
        ".safetensors",
        ".pt",
        ".pth",
        ".h5",
    ):
        raise OncoDLError(f"{file_or_hub_name} is neither a file nor a hub name such as timm/vgg16.tv_in1k.")
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(file_or_hub_name, "model.safetensors"))
    except (OSError, ValueError) as error:
        raise OncoDLError(
            f"{file_or_hub_name} could not be fetched. Download its weights, and give the file."
        ) from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        if path.suffix.lower() in (".h5", ".hdf5"):
            return _keras_arrays(path)
        with torch.serialization.safe_globals(_NUMPY_SCALARS):
            return dict(torch.load(path, "cpu", weights_only=True))
    except (
        pickle.UnpicklingError,
        safetensors.SafetensorError,
        RuntimeError,
        EOFError,
        LookupError,
        TypeError,
    ) as error:
        raise OncoDLError(f"{path} is damaged, or holds code as well as weights, which OncoDL never runs.") from error


def tensors_in(checkpoint: dict[str, Any]) -> State:
    inner = next((checkpoint[key] for key in _NESTED_UNDER if isinstance(checkpoint.get(key), dict)), checkpoint)
    return {key.removeprefix("module."): one for key, one in inner.items() if isinstance(one, Tensor)}


def load_convolutions(stack: nn.Module, state: State) -> None:
    """By their order, since each port of C3D names its layers differently."""
    layers = [one for one in stack.modules() if isinstance(one, nn.Conv2d | nn.Conv3d)]
    kernels = sorted(
        (key for key, one in state.items() if key.endswith("weight") and one.shape[2:] == layers[0].kernel_size),
        key=lambda key: re.sub(r"\d+", lambda digits: digits[0].zfill(6), key),
    )
    found = [{"weight": state[key], "bias": state.get(key.removesuffix("weight") + "bias")} for key in kernels]
    if [state[key].shape for key in kernels] != [one.weight.shape for one in layers] or any(
        one["bias"] is None for one in found
    ):
        raise OncoDLError(f"Those weights are not of this network: it needs {len(layers)} convolutions of its widths.")
    for layer, own in zip(layers, found, strict=True):
        layer.load_state_dict(own)


def load_vit(encoder: Any, state: State) -> None:
    """ImageNet's flat, coloured tokens are made grey and spread over the slices."""
    for pattern, name in _VIT_NAMES.items():
        state = {re.sub(pattern, name, key): one for key, one in state.items()}
    last = len(encoder.blocks) - 1
    state = {re.sub(r"^(layer)?norm\.", f"blocks.{last}.", key): one for key, one in state.items()}
    for query in [key for key in state if ".attention.attention.query." in key]:
        parts = [state[query.replace("query", part)] for part in ("query", "key", "value")]
        state[query.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    own, embedding = encoder.state_dict(), "patch_embedding.patch_embeddings.weight"
    if embedding in state and state[embedding].ndim == 4:
        grey, shape = state[embedding].sum(1, keepdim=True), own[embedding].shape
        spread = functional.adaptive_avg_pool2d(grey, shape[3:])[:, :, None].expand(-1, *shape[1:])
        state[embedding] = spread * grey[0].numel() / spread[0].numel()
    wanted = [key for key in own if not re.search("^(head|decoder|mask_tokens)|norm_cross|position_embeddings", key)]
    if unfilled := [key for key in wanted if key not in state or state[key].shape != own[key].shape]:
        raise OncoDLError(f"Those weights are not of this vision transformer: they have no {unfilled[0]} of its size.")
    encoder.load_state_dict({key: state[key] for key in wanted}, strict=False)


def _keras_arrays(path: Path) -> State:
    import h5py

    names: list[str] = []
    with h5py.File(path) as file:
        file.visit(names.append)
        arrays = {name: torch.from_numpy(file[name][()]) for name in names if isinstance(file[name], h5py.Dataset)}
    return {
        f"{name.rpartition('/')[0]}.{'bias' if one.ndim == 1 else 'weight'}": one.movedim((-1, -2), (0, 1))
        if one.ndim > 1
        else one
        for name, one in arrays.items()
    }
