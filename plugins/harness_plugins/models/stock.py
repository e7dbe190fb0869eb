"""Models that the default adapter drives as they are."""

from harness.engine.adapter import Adapter
from harness.engine.checkpoint import Checkpoint
from harness.plugin import ModelOptions
from harness_plugins.models.qwen import Qwen3VL, QwenVL


class SmolVLM(Adapter):
    pretrained = "HuggingFaceTB/SmolVLM-500M-Instruct"
    model_types = ("idefics3", "smolvlm")


class LlavaNext(Adapter):
    pretrained = "llava-hf/llava-v1.6-vicuna-7b-hf"
    model_types = ("llava_next", "llava")


class AnyModel(Adapter):
    must_share = False


def load_any(options: ModelOptions) -> Adapter:
    checkpoint = Checkpoint(options)
    families = (f for f in (QwenVL, Qwen3VL) if checkpoint.config.model_type in f.model_types)
    return next(families, AnyModel)(checkpoint)
