"""Linear layers through oneDNN, which gives a row the same bits whatever rows are beside it."""

import platform
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from transformers import activations

from harness.engine.hardware import cpu_has_bf16, free_bytes

# An MLP's first layer and the activation that follows it, which oneDNN can apply as it writes.
FUSABLE_NAMES = (("fc1", "activation_fn"), ("linear_fc1", "act_fn"), ("gate_proj", "act_fn"))
FUSABLE_ACTIVATIONS: dict[type, tuple[str, str]] = {
    activations.GELUTanh: ("gelu", "tanh"),
    activations.GELUActivation: ("gelu", "none"),
    activations.SiLUActivation: ("swish", ""),
}


class Linear:
    """A layer's `forward`.

    oneDNN would rearrange the weight in every call, so the layer keeps a rearranged ("packed") copy
    from its first use, if memory allows. The bits are the same either way.
    """

    def __init__(self, layer: nn.Linear, activation: tuple[str, str], may_pack: bool) -> None:
        self.weight: Tensor = layer.weight
        self.bias, self.activation, self.may_pack = layer.bias, activation, may_pack

    def __call__(self, inputs: Tensor) -> Tensor:
        is_one_row = inputs.numel() == inputs.shape[-1]
        if is_one_row and inputs.dtype == torch.float32:  # It would get a kernel of its own.
            return self(torch.stack([inputs, inputs]))[0]
        if self.may_pack and not self.weight.is_mkldnn:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), 256)
        return product(inputs, self.weight, self.bias, *self.activation)


def product(
    inputs: Tensor, weight: Tensor, bias: Tensor | None, activation: str = "none", form: str = ""
) -> Tensor:
    """`activation(inputs @ weight.T + bias)`, rounded once."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise.default(
        inputs, weight, bias, activation, [], form
    )
    return output


def forwards(model: nn.Module) -> dict[nn.Module, Callable[[Tensor], Tensor]]:
    """For each linear layer, and each activation that its layer now applies."""
    found: dict[nn.Module, Callable[[Tensor], Tensor]] = {}
    fused = {}
    for module in model.modules():
        for linear_name, activation_name in FUSABLE_NAMES:
            linear, activation = (getattr(module, n, None) for n in (linear_name, activation_name))
            if type(linear) is nn.Linear and activation and type(activation) in FUSABLE_ACTIVATIONS:
                fused[linear] = FUSABLE_ACTIVATIONS[type(activation)]
                found[activation] = lambda already_applied: already_applied
    weight_bytes = sum(weight.nbytes for weight in model.parameters())
    may_pack = 2 * weight_bytes < free_bytes(torch.device("cpu"))
    for module in model.modules():
        if type(module) is nn.Linear:
            found[module] = Linear(module, fused.get(module, ("none", "")), may_pack)
    return found


@cache
def has_onednn(dtype: torch.dtype) -> bool:
    is_native = dtype == torch.float32 or (dtype == torch.bfloat16 and cpu_has_bf16())
    on_x86 = platform.machine() in ("x86_64", "AMD64")
    return is_native and on_x86 and torch.backends.mkldnn.is_available()
