"""Models that the default adapter drives as they are. The overrides only speed up a GPU."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from harness.engine.adapter import Adapter, Pixels
from harness.engine.checkpoint import Checkpoint
from harness.plugin import ModelOptions
from harness_plugins.models.qwen import Qwen3VL, QwenVL


class SmolVLM(Adapter):
    pretrained = "HuggingFaceTB/SmolVLM-500M-Instruct"
    model_types = ("idefics3", "smolvlm")
    rope_functions = ("apply_rotary_pos_emb",)

    def encode_together(self, photos: Sequence[Pixels]) -> Tensor:
        """Tiles `[1, tiles, ...]` are encoded each alone, whichever photo they are from."""
        if len({pixels.tensors["pixel_values"].shape[2:] for pixels in photos}) > 1:
            return super().encode_together(photos)
        return self.encode(self.joined(photos, dim=1))


class LlavaNext(Adapter):
    pretrained = "llava-hf/llava-v1.6-vicuna-7b-hf"
    model_types = ("llava_next", "llava")
    host_inputs = ("image_sizes",)
    rope_functions = ("apply_rotary_pos_emb",)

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
