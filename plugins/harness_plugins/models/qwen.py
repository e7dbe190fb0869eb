"""The Qwen-VL family."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import vision_utils

from harness.engine.adapter import Adapter, Pixels
from harness.engine.hardware import send


class QwenVL(Adapter):
    """Image tokens have a time, a row and a column; text resumes after the largest."""

    model_types = ("qwen2_vl", "qwen2_5_vl")

    def encode_together(self, photos: Sequence[Pixels]) -> Tensor:
        return self.encode(self.joined(photos))

    def positions(self, ids: Tensor, photos: Sequence[Pixels]) -> Tensor:
        grids = [pixels.tensors["image_grid_thw"] for pixels in photos]
        positions: Tensor = self.model.model.get_rope_index(
            ids[None],
            mm_token_type_ids=(ids[None] == self.config.image_token_id).int(),
            image_grid_thw=torch.cat(grids) if grids else None,
        )[0]
        return positions


class Qwen3VL(QwenVL):
    """DeepStack adds more features after the first layers. They ride beside the main ones."""

    pretrained = "Qwen/Qwen3-VL-8B-Instruct"
    model_types = ("qwen3_vl", "qwen3_vl_moe")
    host_inputs = ("image_grid_thw",)
    rope_functions = ("apply_rotary_pos_emb", "apply_rotary_pos_emb_vision")

    def encode(self, pixels: Pixels) -> Tensor:
        outputs = self.vision_outputs(pixels)
        levels = [
            torch.cat(level) for level in (outputs.pooler_output, *outputs.deepstack_features)
        ]
        return torch.stack([level.to(self.model.device) for level in levels], dim=1)

    def encode_together(self, photos: Sequence[Pixels]) -> Tensor:
        return self.encode(self.joined(photos))

    def vision_outputs(self, pixels: Pixels, **extra: Any) -> Any:
        """The patches' positions are worked out on the host, which has the photos' sizes."""
        tower, grid = self.model.model.visual, pixels.tensors["image_grid_thw"]
        indices, weights = vision_utils.get_vision_interpolation_indices_and_weights(
            grid,
            tower.num_grid_per_side,
            tower.interpolation_mode,
            tower.interpolation_align_corners,
            tower.spatial_merge_size,
        )
        positions = vision_utils.get_vision_position_ids(grid, tower.spatial_merge_size)
        known = {"interp_indices": indices, "interp_weights": weights, "position_ids": positions}
        sent = {name: send(tensor, tower.device) for name, tensor in known.items()}
        return super().vision_outputs(pixels, **sent, **extra)

    def embed(self, ids: Tensor, is_image: Tensor, features: Tensor | None) -> dict[str, Any]:
        if features is None:
            return super().embed(ids, is_image, None)
        main, *deepstack = features.unbind(1)
        extra = {"visual_pos_masks": is_image, "deepstack_visual_embeds": deepstack}
        return super().embed(ids, is_image, main) | extra
