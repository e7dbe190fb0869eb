"""The Qwen-VL family."""

from typing import Any

import torch
from torch import Tensor

from harness.engine.adapter import Adapter, Pixels


class QwenVL(Adapter):
    """Image tokens have a time, a row and a column; text resumes after the largest."""

    model_types = ("qwen2_vl", "qwen2_5_vl")

    def positions(self, ids: Tensor, pixels: Pixels | None) -> Tensor:
        positions: Tensor = self.model.model.get_rope_index(
            ids[None],
            mm_token_type_ids=(ids[None] == self.config.image_token_id).int(),
            image_grid_thw=pixels.tensors["image_grid_thw"] if pixels else None,
        )[0]
        return positions


class Qwen3VL(QwenVL):
    """DeepStack adds more features after the first layers. They ride beside the main ones."""

    pretrained = "Qwen/Qwen3-VL-8B-Instruct"
    model_types = ("qwen3_vl", "qwen3_vl_moe")

    def encode(self, pixels: Pixels) -> Tensor:
        outputs = self.vision_outputs(pixels)
        levels = [level[0] for level in (outputs.pooler_output, *outputs.deepstack_features)]
        return torch.stack([level.to(self.model.device) for level in levels], dim=1)

    def embed(self, ids: Tensor, is_image: Tensor, features: Tensor | None) -> dict[str, Any]:
        if features is None:
            return super().embed(ids, is_image, None)
        main, *deepstack = features.unbind(1)
        extra = {"visual_pos_masks": is_image, "deepstack_visual_embeds": deepstack}
        return super().embed(ids, is_image, main) | extra
