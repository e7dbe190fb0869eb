"""Attention over long unbranched stretches of the token tree, such as a photo's tokens.

A tile needs a mask, and a GPU's fastest attention kernel takes none. Along a chain each token sees
just the tokens before it, which that kernel knows as causal attention, and does in half the work.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from harness.engine.hardware import send


class Chain(NamedTuple):
    tokens: slice  # In its pass.
    path: Tensor  # The cache slots from the tree's root to its last token.


@dataclass(frozen=True)
class Chains:
    """The chains in one forward pass."""

    chains: Sequence[Chain]
    others: Tensor  # The pass's tokens that are on none.
    follows: Tensor  # For each of those, how many chains came before it.

    @classmethod
    def find(
        cls, ends: NDArray[np.int64], nodes: range, shortest: int, device: torch.device
    ) -> Self:
        """`ends` is the tree's."""
        inner = _chain_starts(ends[: nodes.stop], nodes.start)
        starts, stops = np.append(nodes.start, inner), np.append(inner, nodes.stop)
        chains, follows = [], np.zeros(len(nodes), np.int64)
        is_other = np.ones(len(nodes), bool)
        for start, stop in np.column_stack([starts, stops])[stops - starts >= shortest].tolist():
            ancestors = np.flatnonzero(ends[:start] > start)
            # The kernel also works out a row for each ancestor, which is thrown away.
            if len(ancestors) <= 2 * (stop - start):
                tokens = slice(start - nodes.start, stop - nodes.start)
                path = torch.from_numpy(np.append(ancestors, np.arange(start, stop)))
                chains.append(Chain(tokens, send(path, device)))
                is_other[tokens], follows[tokens.stop :] = False, len(chains)
        others = np.flatnonzero(is_other)
        return cls(chains, *(send(torch.from_numpy(a), device) for a in (others, follows[others])))

    def attend(self, query: Tensor, held: Tensor, scale: float | None, output: Tensor) -> None:
        """Fills the chains' rows of `output`, which like `query` is `[tokens, heads, dim]`.

        `held` is the layer's cache, `[2, slots, key heads, dim]`.
        """
        for tokens, path in self.chains:
            ancestors = len(path) - (tokens.stop - tokens.start)
            # [key heads, query heads to each, length, dim]: older GPUs take no grouped queries.
            queries = pad(query[tokens], (0, 0, 0, 0, ancestors, 0)).transpose(0, 1)
            queries = queries.unflatten(0, (held.shape[2], -1))
            seen = held.index_select(1, path.to(held.device)).transpose(1, 2)
            keys, values = seen[:, :, None].expand(2, *queries.shape)
            attended = scaled_dot_product_attention(
                queries, keys, values, is_causal=True, scale=scale
            )
            rows = output[tokens].unflatten(1, queries.shape[:2])
            rows.copy_(attended[:, :, ancestors:].permute(2, 0, 1, 3))


def passes_of_whole_chains(ends: NDArray[np.int64], most: int) -> Iterator[range]:
    """The tree's nodes, at most `most` at a time. Only a longer chain than that is divided."""
    start = 0
    while start + most < len(ends):
        cuts = _chain_starts(ends[: start + most + 1], start)
        stop = int(cuts[-1]) if len(cuts) else start + most
        yield range(start, stop)
        start = stop
    yield range(start, len(ends))


def _chain_starts(ends: NDArray[np.int64], after: int) -> NDArray[np.int64]:
    """The nodes that follow a leaf. Any other node is the child of the one before it."""
    nodes = np.arange(after + 1, len(ends))
    return np.compress(ends[after:-1] == nodes, nodes)
