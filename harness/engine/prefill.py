"""Runs a batch's prompts through the decoder, each distinct prefix once."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import torch
from torch import Tensor

from harness.engine.adapter import Adapter
from harness.engine.attention import Cache, CannotShareError, KeysCached, Packing
from harness.engine.batching import Batching
from harness.engine.chains import Chains, passes_of_whole_chains
from harness.engine.feature_cache import FeatureCache
from harness.engine.features import encode
from harness.engine.hardware import send
from harness.engine.pages import PagedAttention
from harness.engine.prompts import Tokenized
from harness.engine.tiles import Tiles
from harness.engine.tree import Tree
from harness.requests import Request

FIRST_TOKENS = 8


@dataclass(frozen=True, slots=True)
class Start:
    """A request whose prompt is cached but for its last token, which is where steering starts."""

    request: Request
    photo: int
    tip: int
    token: int
    position: Tensor  # [..., 1, 1]
    length: int
    limit: int
    """The most tokens that the shared path may add."""


@dataclass(frozen=True)
class Prefilled:
    cache: Cache
    ends: Tensor  # The tree's, on the model's device.
    starts: list[Start]
    """In the tree's order, so that neighbours share the most."""


def prefill(
    adapter: Adapter,
    photos: Iterable[Tokenized],
    batching: Batching,
    budget: int,
    stored: FeatureCache | None,
) -> Prefilled:
    """The cache starts with room for a few tokens of each reply, as far as `budget` allows."""
    device = adapter.model.device
    features, prompts = encode(adapter, photos, batching.prefill_tokens, stored)
    tree = Tree.grow([p.symbols[:-1] for p in prompts], [p.positions[..., :-1] for p in prompts])
    starts, longest = [], adapter.shareable_length
    for prompt, tip in zip(prompts, tree.tips, strict=True):
        length, position = len(prompt.symbols), prompt.positions[..., -1:]
        for request in prompt.requests:
            limit = min(request.max_tokens, longest - length)
            starts.append(
                Start(request, prompt.photo, tip, prompt.last_token, position, length, limit)
            )

    spare = min(sum(min(start.limit, FIRST_TOKENS) for start in starts), budget - len(tree.ends))
    cache, ends = Cache(len(tree.ends) + max(spare, 0)), send(tree.ends, device)
    for nodes, tiles, chains in _passes(tree, ends, batching):
        symbols = tree.symbols[None, nodes.start : nodes.stop]
        is_image = symbols < 0
        inputs = adapter.embed(
            send(symbols.masked_fill(is_image, adapter.config.image_token_id), device),
            send(is_image, device),
            features[send(~symbols[is_image], features.device)] if is_image.any() else None,
        )
        on_cpu = lru_cache(partial(PagedAttention, tree.ends.numpy(), nodes))
        with suppress(KeysCached):
            adapter.decoder(
                **inputs,
                position_ids=send(tree.positions[..., nodes.start : nodes.stop], device),
                use_cache=False,
                packing=Packing(cache, nodes.start, on_cpu, tiles, len(adapter.blocks), chains),
            )
    if len(cache.layers) != len(adapter.blocks):
        raise CannotShareError("not every layer has attention")
    return Prefilled(cache, ends, sorted(starts, key=lambda start: start.tip))


def _passes(
    tree: Tree, ends: Tensor, batching: Batching
) -> Iterator[tuple[range, Tiles | None, Chains | None]]:
    """Each forward pass's nodes, and on a GPU its chains, with tiles for the tokens off them."""
    if ends.is_cpu:
        for tips in torch.arange(len(ends)).tensor_split(-(-len(ends) // batching.prefill_tokens)):
            yield range(int(tips[0]), int(tips[-1]) + 1), None, None
        return
    for nodes in passes_of_whole_chains(tree.ends.numpy(), batching.prefill_tokens):
        chains = Chains.find(tree.ends.numpy(), nodes, batching.shortest_chain, ends.device)
        if len(tips := chains.others + nodes.start):
            yield nodes, Tiles.over_tree(tips, ends, chains.follows, batching.prefill_tile), chains
        else:
            yield nodes, None, chains
