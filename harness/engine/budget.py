"""Divides memory between a model's weights and the tokens that it works on at once."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import torch

from harness.engine import hardware
from harness.engine.batching import GPU_BATCHING
from harness.engine.footprint import GATHERED_LAYERS
from harness.engine.hardware import GIB
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.engine.adapter import Adapter

ONE_PROMPT = 3072
"""Tokens that a device must have room for. LLaVA makes up to 2,928 of a photo."""
FEWEST_TOKENS, CPU_TOKENS = 2**10, 2**15
USABLE = 0.95  # Of a GPU's free memory. The rest is lost between the allocator's blocks.
FEATURE_ROWS = 4  # For each image token: Qwen3-VL has three for DeepStack.


def choose_devices(
    device: torch.device, weight_bytes: int, config: Any, dtype: torch.dtype
) -> list[torch.device]:
    """One device if it holds the weights and one prompt, and otherwise all GPUs."""
    text = config.get_text_config()
    needed = weight_bytes + ONE_PROMPT * (
        text.num_hidden_layers * cache_bytes(text, dtype) + pass_bytes(text, dtype)
    )
    choices = [[device]]
    if device.type != "cpu" and device.index is None:
        indices = range(torch.accelerator.device_count())
        choices = [[torch.device(device.type, i) for i in some] for some in ([0], indices)]
    for devices in choices:
        if needed <= (free := sum(map(hardware.free_bytes, devices))):
            return devices
    raise InputError(
        f"The model needs about {needed / GIB:.1f} GiB, and {device} has {free / GIB:.1f} GiB "
        "free. Use a smaller checkpoint, a larger machine, or 16 bits if it has 32."
    )


def cache_bytes(text: Any, dtype: torch.dtype) -> int:
    """A token's key and value in one layer."""
    heads = getattr(text, "num_attention_heads", 1)
    key_heads = getattr(text, "num_key_value_heads", None) or heads
    dim = getattr(text, "head_dim", None) or text.hidden_size // heads
    return int(2 * key_heads * dim * dtype.itemsize)


def pass_bytes(text: Any, dtype: torch.dtype) -> int:
    """What a token holds as it passes through a layer: the MLP's three rows, and a few states."""
    mlp_width = getattr(text, "intermediate_size", None)
    mlp_width = mlp_width if isinstance(mlp_width, int) else 4 * text.hidden_size
    return int((3 * mlp_width + 6 * text.hidden_size) * dtype.itemsize)


def affordable_tokens(adapter: Adapter) -> int:
    """How many tokens' keys and values to hold at once.

    It is rounded down, so that small changes in free memory do not change a run's batches.
    """
    text, model = adapter.config.get_text_config(), adapter.model
    a_layer = cache_bytes(text, model.dtype)
    if model.device.type == "cpu":
        tokens = hardware.free_bytes(model.device) // 3 // (text.num_hidden_layers * a_layer)
        return min(_rounded(max(tokens, FEWEST_TOKENS), bits=1), CPU_TOKENS)

    # Beside the cache lie the keys that a layer has gathered from it, and the photos' features.
    beside = GATHERED_LAYERS * a_layer + FEATURE_ROWS * text.hidden_size * model.dtype.itemsize
    in_a_pass, a_pass = pass_bytes(text, model.dtype), GPU_BATCHING.prefill_tokens
    blocks = getattr(adapter.decoder, "layers", None) or [model] * text.num_hidden_layers
    fits = []
    for device, layers in Counter(next(block.parameters()).device for block in blocks).items():
        free, a_token = int(USABLE * hardware.free_bytes(device)), layers * a_layer + beside
        # The second holds where the whole batch is shorter than a pass.
        fits.append(max((free - a_pass * in_a_pass) // a_token, free // (a_token + in_a_pass)))
    return _rounded(max(min(fits), FEWEST_TOKENS), bits=5)


def _rounded(tokens: int, bits: int) -> int:
    dropped = tokens.bit_length() - bits
    return tokens >> dropped << dropped
