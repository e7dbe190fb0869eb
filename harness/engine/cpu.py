"""Faster CPU kernels for the stock layers. They change answers only by rounding."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn
from transformers import activations

from harness.engine import linear, memory, tower

# Activations of the form x · sigmoid(slope · x).
SIGMOID_SLOPES = {nn.SiLU: 1, activations.SiLUActivation: 1, activations.QuickGELUActivation: 1.702}


class Kernels:
    """Replacements for some modules' `forward`. Outside `applied` the model is untouched."""

    def __init__(self, model: nn.Module, decoder: Any) -> None:
        self.model = model
        self.forwards: dict[nn.Module, Callable[..., Tensor]] = {}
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
                self.forwards[module] = partial(tower.patches_in_rows, module)
            if _is_encoder_layer(module):
                self.forwards[module] = partial(tower.image_by_image, module.forward)
            if type(module) in SIGMOID_SLOPES:
                self.forwards[module] = partial(_times_sigmoid, SIGMOID_SLOPES[type(module)])
        if linear.has_onednn(weights[0].dtype):
            self.forwards |= linear.forwards(model)

    @contextmanager
    def applied(self, only: nn.Module | None = None) -> Iterator[None]:
        packed = self._packed()
        with ExitStack() as undo:
            for module, forward in self.forwards.items():
                if only in (None, module):
                    undo.enter_context(_setting(module, "forward", forward))
            for config in self.towers:
                undo.enter_context(_setting(config, "_attn_implementation_internal", tower.TOWER))
            yield
        if self._packed() > packed:
            memory.return_mapped_weights(self.model)

    def _packed(self) -> int:
        layers = (f for f in self.forwards.values() if isinstance(f, linear.Linear))
        return sum(layer.weight.is_mkldnn for layer in layers)


def _times_sigmoid(slope: float, inputs: Tensor) -> Tensor:
    """torch's sigmoid rounds the last few numbers of each thread's share differently."""
    exact = inputs.float()
    return (exact / exact.mul(-slope).exp_().add_(1)).to(inputs.dtype)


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


def _is_encoder_layer(module: nn.Module) -> bool:
    """CLIP's, or one of its many copies. They take and give a tensor `[images, patches, width]`."""
    parts = {name for name, _ in module.named_children()}
    is_from_transformers = type(module).__module__.startswith("transformers.")
    return is_from_transformers and parts == {"self_attn", "layer_norm1", "mlp", "layer_norm2"}


def _is_sdpa_leaf(config: Any) -> bool:
    return getattr(config, "_attn_implementation", None) == "sdpa" and not config.sub_configs
