"""Runs a batch's prompts through the decoder, each distinct prefix once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.engine.adapter import Adapter
from harness.engine.attention import Cache, CannotShareError, Packing
from harness.engine.hardware import Pace
from harness.engine.prompts import Tokenized
from harness.engine.tiles import Tiles
from harness.engine.tree import Tree
from harness.requests import Request


@dataclass(frozen=True, slots=True)
class Row:
    """A request whose prompt is cached but for its last token, which is where steering starts."""

    request: Request
    photo: int
    tip: int
    token: int
    position: Tensor  # [..., 1, 1]
    length: int


@dataclass(frozen=True)
class Prefilled:
    cache: Cache
    ends: Tensor  # The tree's, on the model's device.
    rows: list[Row]
    """In the tree's order, so that neighbours share the most."""


def prefill(adapter: Adapter, photos: Sequence[Tokenized], pace: Pace) -> Prefilled:
    image_token = adapter.config.image_token_id
    features: list[Tensor] = []
    prompts, sequences, positions = [], [], []
    for number, photo in enumerate(photos):
        # An image token's symbol is ~row, its row of features: no two photos share one.
        rows = np.zeros(0, np.int64)
        if photo.pixels:
            first = sum(map(len, features))
            features.append(adapter.encode(photo.pixels))
            rows = np.arange(first, first + len(features[-1]))
        for prompt, ids in photo.ids.items():
            symbols = np.array(ids)
            if np.count_nonzero(symbols == image_token) != len(rows):
                raise CannotShareError("its image tokens and features differ in number")
            positions.append(adapter.positions(torch.tensor(symbols), photo.pixels))
            symbols[symbols == image_token] = ~rows
            sequences.append(symbols[:-1])
            prompts.append((number, prompt))

    tree = Tree.grow(sequences, [position[..., :-1] for position in positions])
    device = adapter.model.device
    cache, ends = Cache(len(tree.ends)), tree.ends.to(device)
    table = torch.cat(features) if features else None
    passes = -(-len(ends) // pace.prefill_tokens)
    for nodes in torch.arange(len(ends)).tensor_split(passes):
        symbols = tree.symbols[nodes][None]
        is_image = symbols < 0
        inputs = adapter.embed(
            symbols.masked_fill(is_image, image_token).to(device),
            is_image.to(device),
            table[~symbols[is_image]] if table is not None and is_image.any() else None,
        )
        tips = nodes.to(device)
        tiles = Tiles.over_tree(tips, ends, torch.zeros_like(tips), pace.prefill_tile)
        adapter.decoder(
            **inputs,
            position_ids=tree.positions[..., nodes].to(device),
            use_cache=False,
            packing=Packing(cache, int(nodes[0]), tiles),
        )
    if len(cache.layers) != len(adapter.blocks):
        raise CannotShareError("not every layer has attention")

    starts = {
        prompt: (tip, position[..., -1:])
        for prompt, tip, position in zip(prompts, tree.tips, positions, strict=True)
    }
    waiting = []
    for number, photo in enumerate(photos):
        for request in photo.requests:
            ids, (tip, position) = photo.ids[request.prompt], starts[number, request.prompt]
            waiting.append(Row(request, number, tip, ids[-1], position, len(ids)))
    return Prefilled(cache, ends, sorted(waiting, key=lambda row: row.tip))
