"""Faster parts for a vision tower on a CPU, where it is most of the work."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from harness.engine.adapter import Pixels
from harness.engine.linear import has_onednn, product

PATCHES = range(256, 4097)  # Fewer are not worth a call a head, and more have too many scores.
SHIFT = 54
LEAST_TOTAL = 1e-28  # Below it, weights that matter would underflow.


def attention(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """For one image: takes `[heads, patches, dim]` of each, and gives `[patches, heads, dim]`.

    A softmax costs nearly as much as both matrix products. oneDNN can instead apply a sigmoid as it
    writes the first, and far below zero a sigmoid is an exponential. So the scores are shifted down
    there, which dividing by their total undoes. A head whose top scores are too high or too low for
    that (in bfloat16, outside about -10 to 47) is done again with a softmax.
    """
    query = torch.mul(query, scale, out=query.new_empty(query.shape))
    key, value = key.contiguous(), value.contiguous()
    shift = key.new_full(key.shape[1:2], -SHIFT)
    output, totals = torch.empty_like(query), query.new_empty(*query.shape[:2], 1)
    for head in range(len(query)):
        weights = product(query[head], key[head], shift, "sigmoid")
        torch.sum(weights, -1, keepdim=True, out=totals[head])
        torch.mm(weights, value[head], out=output[head])
    output /= totals
    most = torch.finfo(totals.dtype).eps / 4  # A sigmoid is off by its own size, in proportion.
    is_in_range = (totals.clamp(LEAST_TOTAL, most) == totals).flatten(1).all(1)
    for head in (~is_in_range).nonzero()[:, 0].tolist():
        output[head] = (query[head] @ key[head].T).softmax(-1) @ value[head]
    return output.transpose(0, 1)


def _tower_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **extra: Any
) -> tuple[Tensor, None]:
    is_causal = extra.get("is_causal", getattr(module, "is_causal", True))
    is_plain = attention_mask is None and not is_causal and query.shape == key.shape
    if not (is_plain and query.shape[2] in PATCHES and has_onednn(query.dtype)):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **extra)
    scale = extra.get("scaling") or query.shape[-1] ** -0.5
    images = zip(query, key, value, strict=True)
    return torch.stack([attention(*image, scale) for image in images]), None


TOWER = "harness_tower"
AttentionInterface.register(TOWER, _tower_attention)
AttentionMaskInterface.register(TOWER, sdpa_mask)


def image_by_image(forward: Callable[..., Any], hidden: Tensor, *args: Any, **kwargs: Any) -> Any:
    """A tower's layer. One image's activations stay in the processor's cache, and 13 do not."""
    is_hidden_alone = all(a is None or isinstance(a, bool) for a in (*args, *kwargs.values()))
    if hidden.ndim != 3 or len(hidden) == 1 or not is_hidden_alone:
        return forward(hidden, *args, **kwargs)
    return torch.cat([forward(image, *args, **kwargs) for image in hidden.split(1)])


def side_by_side(encode: Callable[[Pixels], Tensor], pair: Sequence[Pixels]) -> Tensor:
    """Two photos, each on half of the cores, which then wait for one another far less often."""
    threads = torch.get_num_threads()

    @torch.inference_mode()
    def on_half(pixels: Pixels) -> Tensor:
        torch.get_num_threads()  # A new thread's first call would otherwise undo the next line.
        torch.set_num_threads(threads // 2)
        return encode(pixels)

    try:
        with ThreadPoolExecutor(1) as other:
            second = other.submit(on_half, pair[1])
            return torch.cat([on_half(pair[0]), second.result()])
    finally:
        torch.set_num_threads(threads)


def patches_in_rows(convolution: nn.Conv2d, pixels: Tensor) -> Tensor:
    """Otherwise a tower's residual stream stays transposed, and every layer copies it twice."""
    return nn.Conv2d.forward(convolution, pixels).contiguous(memory_format=torch.channels_last)
