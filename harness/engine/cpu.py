"""Faster CPU kernels for the stock layers. They change answers only by rounding."""

import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, activations
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from harness.engine import memory
from harness.engine.hardware import cpu_has_bf16, free_bytes

SCORES_AT_ONCE = 2**21  # Attention scores that stay in the processor's cache.

# An MLP's first layer and the activation that follows it, which oneDNN can apply as it writes.
FUSABLE_NAMES = (("fc1", "activation_fn"), ("linear_fc1", "act_fn"), ("gate_proj", "act_fn"))
FUSABLE_ACTIVATIONS: dict[type, tuple[str, str]] = {
    activations.GELUTanh: ("gelu", "tanh"),
    activations.GELUActivation: ("gelu", "none"),
    activations.SiLUActivation: ("swish", ""),
}


class Kernels:
    """Replacements for some modules' `forward`. Outside `applied` the model is untouched."""

    def __init__(self, model: nn.Module, decoder: Any) -> None:
        self.forwards: dict[nn.Module, Callable[[Tensor], Tensor]] = {}
        self.towers: list[Any] = []
        weights = list(model.parameters())
        if not weights[0].is_cpu:
            return
        memory.keep_freed()
        configs = {id(m.config): m.config for m in model.modules() if hasattr(m, "config")}
        self.towers = [
            config
            for config in configs.values()
            if config is not decoder.config and _is_sdpa_leaf(config)
        ]
        for module in model.modules():
            if type(module) is nn.Conv2d and module.kernel_size == module.stride:
                self.forwards[module] = partial(_patches_in_rows, module)
        has_room = sum(weight.nbytes for weight in weights) * 2 < free_bytes(weights[0].device)
        if _has_onednn(weights[0].dtype) and has_room:
            self._pack_linear_layers(model)

    def _pack_linear_layers(self, model: nn.Module) -> None:
        fused = {}
        for module in model.modules():
            for linear_name, activation_name in FUSABLE_NAMES:
                linear = getattr(module, linear_name, None)
                activation: Any = getattr(module, activation_name, None)
                if type(linear) is nn.Linear and type(activation) in FUSABLE_ACTIVATIONS:
                    fused[linear] = FUSABLE_ACTIVATIONS[type(activation)]
                    self.forwards[activation] = lambda already_applied: already_applied
        for module in model.modules():
            if type(module) is nn.Linear:
                packed = torch.ops.mkldnn._reorder_linear_weight(module.weight.detach(), 256)
                post_op = fused.get(module, ("none", ""))
                self.forwards[module] = partial(_packed_linear, packed, module.bias, *post_op)

    @contextmanager
    def applied(self, only: nn.Module | None = None) -> Iterator[None]:
        with ExitStack() as undo:
            for module, forward in self.forwards.items():
                if only in (None, module):
                    undo.enter_context(_setting(module, "forward", forward))
            for config in self.towers:
                undo.enter_context(_setting(config, "_attn_implementation_internal", TOWER))
            yield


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


def _patches_in_rows(convolution: nn.Conv2d, pixels: Tensor) -> Tensor:
    """Otherwise a tower's residual stream stays transposed, and every layer copies it twice."""
    return nn.Conv2d.forward(convolution, pixels).contiguous(memory_format=torch.channels_last)


def _packed_linear(
    weight: Tensor, bias: Tensor | None, post_op: str, algorithm: str, inputs: Tensor
) -> Tensor:
    output: Tensor = torch.ops.mkldnn._linear_pointwise(
        inputs, weight, bias, post_op, [], algorithm
    )
    return output


@contextmanager
def _setting(owner: object, name: str, value: object) -> Iterator[None]:
    attributes = vars(owner)
    before = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(before)


def _is_sdpa_leaf(config: Any) -> bool:
    return getattr(config, "_attn_implementation", None) == "sdpa" and not config.sub_configs


def _has_onednn(dtype: torch.dtype) -> bool:
    is_native = dtype == torch.float32 or (dtype == torch.bfloat16 and cpu_has_bf16())
    on_x86 = platform.machine() in ("x86_64", "AMD64")
    return is_native and on_x86 and torch.backends.mkldnn.is_available()
