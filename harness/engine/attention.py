"""The attention that transformers' own layers call while the engine drives them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from harness.engine.chains import Chains
from harness.engine.tiles import Tiles

# Not cuDNN, which plans anew for each shape: ours change at every step.
BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class CannotShareError(Exception):
    """The model does something that the shared path would get wrong."""


class KeysCached(Exception):  # noqa: N818
    """Ends a pass over prompt tokens. Nothing reads the last layer's output for them."""


class Cache:
    """Each layer's keys and values, `[2, slots, key heads, dim]`. Raise `slots` to grow it."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.layers: dict[nn.Module, Tensor] = {}

    def write(self, layer: nn.Module, slot: int, key: Tensor, value: Tensor) -> Tensor:
        """Stores from `slot` on, and gives all of the layer as `[2, slots × key heads, dim]`."""
        _, heads, tokens, dim = key.shape
        held = self.layers.get(layer)
        if held is None or held.shape[1] < self.slots:
            self.layers[layer] = key.new_empty(2, self.slots, heads, dim)
            if held is not None:
                self.layers[layer][:, :slot] = held[:, :slot]
            held = self.layers[layer]
        for part, new in zip(held, (key, value), strict=True):
            part[slot : slot + tokens] = new[0].transpose(0, 1)
        return held.flatten(1, 2)

    def move(self, layers: range, slots: Tensor, to: int) -> None:
        """Packs what `slots` hold together from `to` on, which frees every slot after them."""
        for held in list(self.layers.values())[layers.start : layers.stop]:
            held[:, to : to + len(slots)] = held[:, slots.to(held.device)]


@dataclass(frozen=True)
class Packing:
    """Passed down through the decoder: where this pass's keys go, and who sees which."""

    cache: Cache
    first_slot: int
    on_cpu: Callable[[int, int], Callable[[Tensor, Tensor, Tensor, float], Tensor]]
    """Plans a CPU's attention for so many heads and key heads. A GPU takes `tiles` and `chains`."""
    tiles: Tiles | None
    """Of the tokens that are on none of the `chains`, if there are any."""
    depth: int | None = None
    """If given, the pass ends once this many layers have cached their keys."""
    chains: Chains | None = None


def tree_attention(
    module: nn.Module,
    query: Tensor,  # [1, heads, tokens, dim]
    key: Tensor,  # [1, key heads, tokens, dim]
    value: Tensor,
    attention_mask: None,
    *,
    packing: Packing,
    scaling: float | None = None,
    **extra: Any,
) -> tuple[Tensor, None]:
    if any(extra.get(name) is not None for name in ("softcap", "s_aux", "position_bias")):
        raise CannotShareError("its attention has a cap, sinks or a bias")
    _, heads, _, dim = query.shape
    keys, values = packing.cache.write(module, packing.first_slot, key, value)
    if list(packing.cache.layers).index(module) + 1 == packing.depth:
        raise KeysCached
    queries = query[0].transpose(0, 1)
    if query.is_cpu:
        attend = packing.on_cpu(heads, key.shape[1])
        return attend(queries.reshape(-1, dim), keys, values, scaling or dim**-0.5)[None], None
    held, tiles, chains = packing.cache.layers[module], packing.tiles, packing.chains
    if tiles and not chains:
        return _over_tiles(tiles, queries, held, scaling)[None], None
    output = queries.new_empty(queries.shape)
    if chains:
        chains.attend(queries, held, scaling, output)
    if chains and tiles:
        others = chains.others.to(query.device)
        output[others] = _over_tiles(tiles, queries[others], held, scaling)
    return output[None], None


def _over_tiles(tiles: Tiles, queries: Tensor, held: Tensor, scale: float | None) -> Tensor:
    """Takes and gives `[tokens, heads, dim]`. `held` is the layer's cache."""
    _, heads, dim = queries.shape
    keys, values = held.flatten(1, 2)
    at = tiles.gathers(heads, held.shape[2], queries)
    output = nn.functional.scaled_dot_product_attention(
        _gather(queries.reshape(-1, dim), at.queries),
        _gather(keys, at.keys),
        _gather(values, at.keys),
        at.mask,
        scale=scale,
    )
    return _gather(output.reshape(-1, dim), at.outputs)


def _gather(rows: Tensor, index: Tensor) -> Tensor:
    return rows.index_select(0, index.flatten()).view(*index.shape, -1)


AttentionInterface.register("harness_tree", tree_attention)


@contextmanager
def attending_over_trees(decoder: Any) -> Iterator[None]:
    """transformers builds no mask for an implementation that has no mask function."""
    stock = decoder.config._attn_implementation
    decoder.config._attn_implementation = "harness_tree"
    try:
        with torch.inference_mode(), sdpa_kernel(BACKENDS):
            yield
    finally:
        decoder.config._attn_implementation = stock
