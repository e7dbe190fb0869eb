"""Runs a batch's prompts through the decoder, each distinct prefix once."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.engine.adapter import Adapter
from harness.engine.attention import Cache, CannotShareError, KeysCached, Packing
from harness.engine.hardware import Pace
from harness.engine.prompts import Tokenized
from harness.engine.tiles import Tiles
from harness.engine.tree import Tree
from harness.requests import Request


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


def prefill(adapter: Adapter, photos: Sequence[Tokenized], pace: Pace, spare: int) -> Prefilled:
    """The cache starts with `spare` more slots, for the replies."""
    prompts = [(number, prompt) for number, photo in enumerate(photos) for prompt in photo.ids]
    features, sequences, positions = _encode(adapter, photos)
    tree = Tree.grow([s[:-1] for s in sequences], [p[..., :-1] for p in positions])
    cache, ends = Cache(len(tree.ends) + spare), tree.ends.to(adapter.model.device)
    passes = math.ceil(len(ends) / pace.prefill_tokens)
    for nodes in torch.arange(len(ends)).tensor_split(passes):
        symbols = tree.symbols[nodes][None]
        is_image = symbols < 0
        inputs = adapter.embed(
            symbols.masked_fill(is_image, adapter.config.image_token_id).to(ends.device),
            is_image.to(ends.device),
            features[~symbols[is_image]] if is_image.any() else None,
        )
        tips = nodes.to(ends.device)
        tiles = Tiles.over_tree(tips, ends, torch.zeros_like(tips), pace.prefill_tile)
        with suppress(KeysCached):
            adapter.decoder(
                **inputs,
                position_ids=tree.positions[..., nodes].to(ends.device),
                use_cache=False,
                packing=Packing(cache, int(nodes[0]), tiles, len(adapter.blocks)),
            )
    if len(cache.layers) != len(adapter.blocks):
        raise CannotShareError("not every layer has attention")

    index = {prompt: i for i, prompt in enumerate(prompts)}
    starts, longest = [], adapter.shareable_length
    for number, photo in enumerate(photos):
        for request in photo.requests:
            i, ids = index[number, request.prompt], photo.ids[request.prompt]
            last, limit = positions[i][..., -1:], min(request.max_tokens, longest - len(ids))
            starts.append(Start(request, number, tree.tips[i], ids[-1], last, len(ids), limit))
    return Prefilled(cache, ends, sorted(starts, key=lambda start: start.tip))


def _encode(
    adapter: Adapter, photos: Sequence[Tokenized]
) -> tuple[Tensor, list[NDArray[np.int64]], list[Tensor]]:
    """All the photos' features, and each prompt's symbols and positions.

    A symbol is a text token's id, or for an image token `~row`, its row of the features. So the
    tree never takes one photo's tokens for another's.
    """
    features: list[Tensor] = []
    sequences, positions = [], []
    for photo in photos:
        first = sum(map(len, features))
        if photo.pixels:
            features.append(adapter.encode(photo.pixels))
        rows = np.arange(first, sum(map(len, features)))
        for ids in photo.ids.values():
            symbols = np.array(ids)
            is_image = symbols == adapter.config.image_token_id
            if is_image.sum() != len(rows):
                raise CannotShareError("its image tokens and features differ in number")
            positions.append(adapter.positions(torch.tensor(symbols), photo.pixels))
            symbols[is_image] = ~rows
            sequences.append(symbols)
    return torch.cat(features or [torch.empty(0)]), sequences, positions
