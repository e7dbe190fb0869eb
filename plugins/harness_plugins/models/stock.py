"""Models that the default adapter drives as they are."""

from harness.engine.adapter import Adapter
from harness.engine.checkpoint import Checkpoint
from harness.plugin import ModelOptions
from harness_plugins.models.qwen import Qwen3VL, QwenVL


class SmolVLM(Adapter):
    pretrained = "HuggingFaceTB/SmolVLM-500M-Instruct"


class LlavaNext(Adapter):
    pretrained = "llava-hf/llava-v1.6-vicuna-7b-hf"


class AnyModel(Adapter):
    must_share = False


FAMILIES: dict[str, type[Adapter]] = {
    "qwen2_vl": QwenVL,
    "qwen2_5_vl": QwenVL,
    "qwen3_vl": Qwen3VL,
    "qwen3_vl_moe": Qwen3VL,
}


def load_any(options: ModelOptions) -> Adapter:
    checkpoint = Checkpoint(options)
    return FAMILIES.get(checkpoint.config.model_type, AnyModel)(checkpoint)
