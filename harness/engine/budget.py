"""How much memory a model needs, and which devices have it."""

from typing import Any

import torch

from harness.engine import hardware
from harness.engine.hardware import GIB
from harness.errors import InputError

ONE_PROMPT = 3072
"""Tokens that a device must have room for. LLaVA makes up to 2,928 of a photo."""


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
