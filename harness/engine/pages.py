"""Attention for prompt tokens on a CPU, which gives a token the same bits in any batch.

A matrix product's rounding depends on where its terms stand and on how many there are. So a token's
keys always stand at their positions in its own prompt, padded to the end of its page of 64
positions. Tokens that follow one another on a page share those keys, and run as one product.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.engine.ordered import FEWEST_ROWS, SCORES_AT_ONCE, rows_of

PAGE = 64


class Stretch(NamedTuple):
    """Tokens on one page, each the child of the one before."""

    tokens: range  # In their pass.
    path: NDArray[np.int64]  # The cache slots from the tree's root to the last of them.


class Chunk(NamedTuple):
    """Stretches of one shape. `queries` and `keys` index `[tokens × heads, dim]`."""

    queries: Tensor  # [key heads, stretches, group × height]
    keys: Tensor  # [key heads, stretches, width]
    mask: Tensor  # [stretches, 1, height, PAGE], to add to the scores of the last page


class PagedAttention:
    """Planned once for a forward pass over the tree's `nodes`, and called by each layer."""

    def __init__(self, ends: NDArray[np.int64], nodes: range, heads: int, key_heads: int) -> None:
        self.heads, self.key_heads = heads, key_heads
        by_shape = defaultdict(list)
        for stretch in _stretches(ends, nodes):
            shape = _round_up(len(stretch.tokens), FEWEST_ROWS), _round_up(len(stretch.path), PAGE)
            by_shape[shape].append(stretch)
        self.chunks = []
        for (height, width), alike in by_shape.items():
            step = max(SCORES_AT_ONCE // (heads * height * width), 1)
            parts = (alike[start : start + step] for start in range(0, len(alike), step))
            self.chunks += [self._plan(part, height, width) for part in parts]
        # Where each token's heads are among all the chunks' rows. A repeated one takes its first.
        order = torch.cat([chunk.queries.flatten() for chunk in self.chunks])
        self.places = torch.from_numpy(np.unique(order.numpy(), return_index=True)[1])

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """Takes `[tokens × heads, dim]` of each, and gives `[tokens, heads, dim]`."""
        query, outputs = query * scale, []
        for chunk in self.chunks:
            stretches, _, height, _ = chunk.mask.shape
            scores = torch.bmm(rows_of(query, chunk.queries), rows_of(keys, chunk.keys).mT)
            by_token = scores.view(self.key_heads, stretches, -1, height, scores.shape[-1])
            by_token[..., -PAGE:].add_(chunk.mask.to(scores.dtype))
            outputs.append(torch.bmm(scores.softmax(-1), rows_of(values, chunk.keys)).flatten(0, 1))
        return torch.cat(outputs).index_select(0, self.places).view(-1, self.heads, query.shape[1])

    def _plan(self, stretches: Sequence[Stretch], height: int, width: int) -> Chunk:
        """A stretch that is too short repeats its last token, and its last key."""
        tokens = torch.tensor(np.stack([_padded(np.array(s.tokens), height) for s in stretches]))
        slots = torch.tensor(np.stack([_padded(s.path, width) for s in stretches]))
        positions = tokens + torch.tensor([[len(s.path) - s.tokens.stop] for s in stretches])
        is_later = torch.arange(width - PAGE, width) > positions[:, None, :, None]
        head = torch.arange(self.heads).view(self.key_heads, 1, -1, 1)
        return Chunk(
            (tokens[:, None] * self.heads + head).flatten(2),
            slots * self.key_heads + torch.arange(self.key_heads)[:, None, None],
            torch.where(is_later, -torch.inf, 0),
        )


def _stretches(ends: NDArray[np.int64], nodes: range) -> Iterator[Stretch]:
    """`ends` is the tree's. A node is the child of the one before it, unless that is a leaf."""
    later = np.arange(nodes.start + 1, nodes.stop)
    positions = later - np.searchsorted(np.sort(ends), later, "right")
    cuts = later[(ends[later - 1] == later) | (positions % PAGE == 0)].tolist()
    for start, stop in zip([nodes.start, *cuts], [*cuts, nodes.stop], strict=True):
        tokens = range(start - nodes.start, stop - nodes.start)
        yield Stretch(tokens, np.flatnonzero(ends[:stop] >= stop))


def _padded(row: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    return row[np.minimum(np.arange(length), len(row) - 1)]


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
