"""Models that the default adapter drives as they are. The overrides only add speed."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from harness.engine.adapter import Adapter, Pixels
from harness.engine.checkpoint import Checkpoint
from harness.plugin import ModelOptions
from harness_plugins.models.qwen import Qwen3VL, QwenVL

TILES_AT_ONCE = 32  # SmolVLM's tower holds 16 patches for each image token that it makes.


class SmolVLM(Adapter):
    pretrained = "HuggingFaceTB/SmolVLM-500M-Instruct"
    model_types = ("idefics3", "smolvlm")
    rope_functions = ("apply_rotary_pos_emb",)
    encodes_in_threads = True

    def encode_together(self, photos: Sequence[Pixels]) -> Tensor:
        """Tiles `[1, tiles, ...]` are encoded each alone, whichever photo they are from."""
        shapes = [pixels.tensors["pixel_values"].shape for pixels in photos]
        if len({shape[2:] for shape in shapes}) > 1:
            return super().encode_together(photos)
        step = max(TILES_AT_ONCE // max(shape[1] for shape in shapes), 1)
        groups = (photos[start : start + step] for start in range(0, len(photos), step))
        return torch.cat([self.encode(self.joined(group, dim=1)) for group in groups])


class LlavaNext(Adapter):
    pretrained = "llava-hf/llava-v1.6-vicuna-7b-hf"
    model_types = ("llava_next", "llava")
    host_inputs = ("image_sizes",)
    rope_functions = ("apply_rotary_pos_emb",)
    encodes_in_threads = True

    def encode_together(self, photos: Sequence[Pixels]) -> Tensor:
        """As one list of tiles, which the model divides again by the photos' sizes."""
        tiles = [pixels.tensors["pixel_values"].flatten(end_dim=-4) for pixels in photos]
        pairs = zip(photos, tiles, strict=True)
        return self.encode(
            self.joined([replace(p, tensors=p.tensors | {"pixel_values": t}) for p, t in pairs])
        )


class AnyModel(Adapter):
    must_share = False


def load_any(options: ModelOptions) -> Adapter:
    checkpoint = Checkpoint(options)
    families = (f for f in (QwenVL, Qwen3VL) if checkpoint.config.model_type in f.model_types)
    return next(families, AnyModel)(checkpoint)
