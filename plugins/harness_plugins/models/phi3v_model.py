"""Phi-3-Vision out of transformers' own Phi-3 and CLIP, under the published weight names."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import CLIPVisionConfig, CLIPVisionModel, Phi3Config, Phi3ForCausalLM
from transformers.modeling_outputs import BaseModelOutputWithPooling

from harness_plugins.models.phi3v_processor import SIDE, TILE

CLIP_WIDTH = 1024
MERGED_WIDTH = 4 * CLIP_WIDTH


class ImageEmbedding(nn.Module):
    def __init__(self, config: Phi3Config) -> None:
        super().__init__()
        tower = CLIPVisionConfig(
            hidden_size=CLIP_WIDTH,
            intermediate_size=config.tower_mlp_width,
            num_hidden_layers=config.tower_depth,
            num_attention_heads=16,
            image_size=TILE,
            patch_size=14,
        )
        width = config.hidden_size
        self.img_processor = CLIPVisionModel(tower)
        self.img_projection = nn.Sequential(
            nn.Linear(MERGED_WIDTH, width), nn.GELU(), nn.Linear(width, width)
        )
        self.glb_GN = nn.Parameter(torch.zeros(1, 1, MERGED_WIDTH))  # Between tiles and whole.
        self.sub_GN = nn.Parameter(torch.zeros(1, 1, 1, MERGED_WIDTH))  # At each row's end.

    def forward(self, pixel_values: Tensor, tile_grid: Tensor) -> Tensor:
        """For several photos, one after another. Each has its global view, and then its tiles."""
        grids = tile_grid.tolist()
        photos = pixel_values.split([1 + rows * columns for rows, columns in grids])
        return torch.cat(
            [self._one(photo, *grid) for photo, grid in zip(photos, grids, strict=True)]
        )

    def _one(self, pixel_values: Tensor, rows: int, columns: int) -> Tensor:
        states = self.img_processor(pixel_values, output_hidden_states=True).hidden_states
        patches = states[-2][:, 1:].reshape(-1, SIDE, 2, SIDE, 2, CLIP_WIDTH)
        merged = patches.transpose(2, 3).flatten(3)  # [views, 12, 12, 4096]
        tiles = merged[1:].unflatten(0, (rows, columns)).transpose(1, 2)
        stitched = tiles.reshape(rows * SIDE, columns * SIDE, MERGED_WIDTH)
        parts = [self._as_lines(stitched), self.glb_GN[0], self._as_lines(merged[0])]
        features: Tensor = self.img_projection(torch.cat(parts))
        return features

    def _as_lines(self, grid: Tensor) -> Tensor:
        return torch.cat([grid, self.sub_GN[0].expand(len(grid), 1, -1)], 1).flatten(end_dim=1)


class Phi3Vision(Phi3ForCausalLM):
    """Image tokens have the id −1."""

    _no_split_modules = ["Phi3DecoderLayer", "ImageEmbedding"]  # noqa: RUF012

    def __init__(self, config: Phi3Config) -> None:
        super().__init__(config)
        self.model.vision_embed_tokens = ImageEmbedding(config)
        self.post_init()  # type: ignore[no-untyped-call]

    def get_image_features(
        self, pixel_values: Tensor, tile_grid: Tensor, **_: Any
    ) -> BaseModelOutputWithPooling:
        features = self.model.vision_embed_tokens(pixel_values, tile_grid)
        return BaseModelOutputWithPooling(pooler_output=features[None])

    def prepare_inputs_for_generation(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Keeps the photo: when RoPE changes at position 4,096, the whole prompt runs again."""
        inputs: dict[str, Any] = super().prepare_inputs_for_generation(*args, **kwargs)
        return inputs | {"pixel_values": kwargs.get("pixel_values")}

    def forward(
        self,
        input_ids: Tensor,
        pixel_values: Tensor | None = None,
        tile_grid: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Any = None,
        logits_to_keep: int = 0,
        **extra: Any,
    ) -> Any:
        embeds = self.model.embed_tokens(input_ids.clamp(min=0))
        is_image = input_ids < 0
        if pixel_values is not None and is_image.any():
            features = self.model.vision_embed_tokens(pixel_values, tile_grid).to(embeds)
            embeds = embeds.masked_scatter(is_image[..., None].to(embeds.device), features)
        extra["inputs_embeds"] = embeds
        return super().forward(
            attention_mask=attention_mask,
            position_ids=position_ids,
            cache=cache,
            logits_to_keep=logits_to_keep,
            **extra,
        )
