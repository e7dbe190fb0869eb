"""Norms and RoPE in fewer operations, for any accelerator. They change answers only by rounding.

transformers spells each out in steps, and every step is a launch and a pass over memory.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from harness.engine.adapter import Adapter

Rope = Callable[..., tuple[Tensor, Tensor]]


class Kernels:
    """Replacements for parts of the model. Outside `applied` the model is untouched."""

    def __init__(self, adapter: Adapter) -> None:
        modules = list(adapter.model.modules())
        # transformers gives this name to the norms that have exactly Llama's formula.
        norms = [m for m in modules if getattr(m, "kernel_layer_name", None) == "RMSNorm"]
        self.replacements: list[tuple[object, str, object]] = [
            (norm, "forward", partial(_rms_norm, norm)) for norm in norms
        ]
        for source in {sys.modules[type(module).__module__] for module in modules}:
            for name in vars(source).keys() & set(adapter.rope_functions):
                self.replacements.append((source, name, partial(_rope, getattr(source, name))))

    @contextmanager
    def applied(self, only: nn.Module | None = None) -> Iterator[None]:
        with ExitStack() as undo:
            for owner, name, replacement in self.replacements:
                if only in (None, owner):
                    undo.enter_context(patch.object(owner, name, replacement))
            yield


def _rms_norm(norm: Any, hidden: Tensor) -> Tensor:
    hidden = hidden.to(norm.weight.device)  # accelerate's hook did this, on several GPUs.
    return torch.rms_norm(hidden, norm.weight.shape, norm.weight, norm.variance_epsilon)


def _rope(
    stock: Rope, query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, **extra: Any
) -> tuple[Tensor, Tensor]:
    if extra or cos.shape[-1] != query.shape[-1]:  # Another layout, or only a part is rotated.
        return stock(query, key, cos, sin, **extra)
    cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)
    return _rotated(query, cos, sin), _rotated(key, cos, sin)


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (first, second), (first_sin, second_sin) = heads.chunk(2, -1), sin.chunk(2, -1)
    rotated = heads * cos
    low, high = rotated.chunk(2, -1)
    low.addcmul_(second, first_sin, value=-1)
    high.addcmul_(first, second_sin)
    return rotated.to(heads.dtype)
