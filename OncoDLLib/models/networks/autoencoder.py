"""MONAI's masked autoencoder: as it is pre-trained, and its encoder as a classifier."""

import torch
from monai.networks.blocks import TransformerBlock
from monai.networks.nets import MaskedAutoEncoderViT
from torch import Tensor, nn

from OncoDLLib.models.recipe import Recipe

TOKEN = (4, 8, 8)
_HEAD_WIDTH = 64


def _autoencoder(recipe: Recipe, channels: int, decoder_blocks: int, dropout: float) -> MaskedAutoEncoderViT:
    width, decoder_width = recipe.widths
    network = MaskedAutoEncoderViT(
        channels,
        recipe.field,
        TOKEN,
        hidden_size=width,
        mlp_dim=4 * width,
        num_layers=recipe.blocks[0],
        num_heads=max(width // _HEAD_WIDTH, 1),
        masking_ratio=recipe.masked_share,
        decoder_hidden_size=decoder_width,
        decoder_mlp_dim=4 * decoder_width,
        decoder_num_layers=decoder_blocks,
        decoder_num_heads=max(decoder_width // _HEAD_WIDTH, 1),
        dropout_rate=dropout,
        qkv_bias=True,
    )
    for block in (one for one in network.modules() if isinstance(one, TransformerBlock)):
        block.attn.use_flash_attention = True
        block.norm_cross_attn.requires_grad_(False)  # never used, and several processes would wait for its gradient
    return network


class Reconstruction(nn.Module):
    def __init__(self, recipe: Recipe, channels: int) -> None:
        super().__init__()
        self.body = _autoencoder(recipe, channels, recipe.blocks[1], 0)
        # In mixed precision, MONAI would put these among its fp32 mask tokens, which torch refuses.
        self.body.decoder_embed.register_forward_hook(lambda layer, inputs, tokens: tokens.float())

    def forward(self, images: Tensor) -> Tensor:
        """The mean squared error in the tokens that were hidden."""
        with images.device:  # MONAI would draw its mask on the CPU
            found, hidden = self.body(images)
        for axis, size in enumerate(TOKEN, 2):
            images = images.unfold(axis, size, size)
        errors = (found.float() - images.movedim(1, -1).reshape_as(found)).square().mean(-1)
        return (errors * hidden).sum() / hidden.sum()


class EncoderClassifier(nn.Module):
    def __init__(self, recipe: Recipe, channels: int, clinical: int, outputs: int) -> None:
        super().__init__()
        whole = _autoencoder(recipe, channels, 0, recipe.dropout[0])
        self.patch_embedding, self.cls_token, self.blocks = whole.patch_embedding, whole.cls_token, whole.blocks
        self.head = nn.Linear(recipe.widths[0] + clinical, outputs)

    def forward(self, images: Tensor, clinical: Tensor) -> Tensor:
        tokens = torch.cat([self.cls_token.expand(len(images), -1, -1), self.patch_embedding(images)], 1)
        return self.head(torch.cat([self.blocks(tokens)[:, 0], clinical], 1))
