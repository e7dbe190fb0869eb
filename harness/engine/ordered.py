"""Attention for reply tokens on a CPU, which gives a token the same bits in any batch.

A tile holds the keys of all its tokens, so where one token's keys lie in it depends on the others,
and a sum over the tile would be rounded differently for each batch. Here each token's scores are
first put in the order of its own prompt. Its values are then added one by one in that order,
straight from the cache, which is what `embedding_bag` does.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from harness.engine.tiles import Tiles

SCORES_AT_ONCE = 2**20  # As many as stay in the processor's cache.
# Kernels treat the end of a row that fills no whole vector, and a product of very few rows, with
# code that rounds differently.
VECTOR, FEWEST_ROWS = 32, 4


class Chunk(NamedTuple):
    """Tiles that run together. `queries`, `keys` and `values` index `[tokens × heads, dim]`."""

    queries: Tensor  # [key heads, tiles, group × height]
    keys: Tensor  # [key heads, tiles, width]
    columns: Tensor  # [tiles, 1, height, length]: each token's keys in its tile, then the last key
    values: Tensor  # [tiles, 1, height, length]: the same keys in the cache, for the first head
    bags: Tensor  # Where each query's values start, once they are flattened.


class OrderedAttention:
    """Planned once for a forward pass, and called by each layer."""

    def __init__(self, tiles: Tiles, heads: int, key_heads: int) -> None:
        self.heads, self.key_heads, self.group = heads, key_heads, heads // key_heads
        self.key_head = torch.arange(key_heads, dtype=torch.int32).view(-1, 1, 1, 1, 1)
        self.places = tiles.places
        step = max(SCORES_AT_ONCE // (heads * tiles.visible[0].numel()), 1)
        parts = (part.split(step) for part in (tiles.tokens, tiles.slots, tiles.visible))
        self.chunks = [self._plan(*chunk) for chunk in zip(*parts, strict=True)]

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """Takes `[tokens × heads, dim]` of each, and gives `[tokens, heads, dim]`."""
        query = query * scale
        outputs = [self._attend(chunk, query, keys, values) for chunk in self.chunks]
        return torch.cat(outputs).view(-1, self.heads, query.shape[1]).index_select(0, self.places)

    def _plan(self, tokens: Tensor, slots: Tensor, visible: Tensor) -> Chunk:
        is_seen = visible.flatten(0, 1).any(0)
        slots, visible = slots[:, is_seen], visible[..., is_seen]
        # At least one more key, to which the padding of a short row can point.
        slots = pad(slots, (0, VECTOR - slots.shape[1] % VECTOR))
        lengths = visible.sum(-1, keepdim=True)
        is_used = torch.arange(-(-int(lengths.max()) // VECTOR) * VECTOR) < lengths
        columns = torch.full(is_used.shape, slots.shape[1] - 1)
        columns.masked_scatter_(is_used, visible.nonzero()[:, 2])
        values = slots.gather(1, columns.flatten(1)).view_as(columns) * self.key_heads

        head = torch.arange(self.heads).view(self.key_heads, 1, self.group, 1)
        queries = (tokens[:, None] * self.heads + head).flatten(2)
        return Chunk(
            pad(queries, (0, max(FEWEST_ROWS - queries.shape[2], 0))),
            slots * self.key_heads + self.key_head.view(-1, 1, 1),
            columns[:, None],
            values[:, None].int(),
            torch.arange(queries.numel(), dtype=torch.int32) * columns.shape[2],
        )

    def _attend(self, chunk: Chunk, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Gives `[tiles, height, key heads, group, dim]`."""
        tiles, _, height, length = chunk.columns.shape
        shape = (self.key_heads, tiles, self.group, height, length)
        scores = torch.bmm(rows_of(query, chunk.queries), rows_of(keys, chunk.keys).mT)
        scores[..., -1] = -torch.inf
        scores = scores[:, : self.group * height].view(*shape[:-1], -1)
        weights = scores.gather(-1, chunk.columns.expand(shape)).softmax(-1)
        index = (chunk.values.expand(shape) + self.key_head).flatten()
        output = embedding_bag(
            index, values, chunk.bags, mode="sum", per_sample_weights=weights.flatten()
        )
        return output.view(*shape[:-1], -1).permute(1, 3, 0, 2, 4)


def rows_of(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.flatten()).view(-1, index.shape[-1], table.shape[1])
