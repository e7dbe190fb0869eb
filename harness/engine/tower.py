"""The vision tower's attention on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

SCORES_AT_ONCE = 2**21


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None
) -> Tensor:
    """`scaled_dot_product_attention` as two matrix products, which in bf16 is up to 3× faster."""
    batch, heads, length, dim = query.shape
    if query.dtype != torch.bfloat16 or length * key.shape[2] > 8 * SCORES_AT_ONCE:
        return nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scale)
    query, key, value = (query * (scale or dim**-0.5)), key.contiguous(), value.contiguous()
    output = torch.empty(query.shape, dtype=query.dtype)
    query = query.contiguous()
    step = max(SCORES_AT_ONCE // (length * key.shape[2]), 1)
    for row in range(batch):
        for start in range(0, heads, step):
            part = slice(start, start + step)
            scores = torch.bmm(query[row, part], key[row, part].transpose(1, 2))
            if mask is not None:
                scores += mask[0, part]
            torch.bmm(scores.softmax(-1), value[row, part], out=output[row, part])
    return output


def _tower_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **extra: Any
) -> tuple[Tensor, None]:
    is_causal = extra.get("is_causal", getattr(module, "is_causal", True))
    if attention_mask is not None or is_causal or query.shape[1] != key.shape[1]:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **extra)
    output = attention(query, key, value, None, extra.get("scaling"))
    return output.transpose(1, 2).contiguous(), None


TOWER = "harness_tower"
AttentionInterface.register(TOWER, _tower_attention)
AttentionMaskInterface.register(TOWER, sdpa_mask)
