"""Which cached keys each token attends to.

Tokens run through the decoder as one flat sequence, without padding. For attention alone they are
cut into tiles of neighbours, and each tile gathers only the keys that its tokens can see. The work
then grows with the tokens, not with their square, and no row has a copy of its prefix.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

ALIGNMENT = 16  # CUDA's attention kernels want their masks aligned.


class Gathers(NamedTuple):
    """Indices into `[tokens × heads, dim]`. Query heads that share a key head share its tile."""

    queries: Tensor  # [key heads, tiles, group × height]
    keys: Tensor  # [key heads, tiles, width]
    mask: Tensor  # [1, tiles, group × height, width], additive
    outputs: Tensor  # [tokens, heads], undoing `queries`


@dataclass(frozen=True)
class Tiles:
    tokens: Tensor  # [tiles, height]; a short tile repeats its last token
    slots: Tensor  # [tiles, width], in the cache
    visible: Tensor  # [tiles, height, width]
    places: Tensor  # [tokens], where each is in the flattened `tokens`
    _gathers: dict[object, Gathers] = field(default_factory=dict)

    @classmethod
    def over_tree(cls, tips: Tensor, ends: Tensor, photos: Tensor, height: int) -> Self:
        """For tokens that each see the path to a node. `tips` ascend; no tile spans `photos`."""
        device = tips.device
        rows = torch.arange(len(tips), device=device)
        _, run, run_lengths = photos.unique_consecutive(return_inverse=True, return_counts=True)
        height = min(height, int(run_lengths.max()))
        depth = (rows - (run_lengths.cumsum(0) - run_lengths)[run]) % height
        first = rows[depth == 0]
        last = torch.cat([first[1:] - 1, rows[-1:]])
        tokens = torch.minimum(first[:, None] + rows[:height], last[:, None])

        # The rows that see a node are consecutive: from `low` up to `high`.
        low = torch.searchsorted(tips, torch.arange(len(ends), device=device))
        high = torch.searchsorted(tips, ends)
        needed = (low < high) & (low <= last[:, None]) & (high > first[:, None])
        tile, node = needed.nonzero(as_tuple=True)
        counts = torch.bincount(tile, minlength=len(first))
        columns = torch.arange(int(counts.max()), device=device)
        used = columns < counts[:, None]
        slots = torch.zeros_like(used, dtype=torch.long).masked_scatter(used, node)

        row = tokens[:, :, None]
        visible = used[:, None] & (low[slots][:, None] <= row) & (row < high[slots][:, None])
        return cls(tokens, slots, visible, ((depth == 0).cumsum(0) - 1) * height + depth)

    def with_history(self, history: Tensor) -> Self:
        """Each token also sees slots of its own, `[tokens, steps]`."""
        count, height = self.tokens.shape
        own = torch.eye(height, dtype=torch.bool, device=history.device)
        own = own.repeat_interleave(history.shape[1], dim=1).expand(count, -1, -1)
        slots = torch.cat([self.slots, history[self.tokens].flatten(1)], -1)
        return type(self)(self.tokens, slots, torch.cat([self.visible, own], -1), self.places)

    def gathers(self, heads: int, key_heads: int, like: Tensor) -> Gathers:
        """Worked out for the first layer on each device, and kept for the others."""
        key = (heads, key_heads, like.device)
        if key not in self._gathers:
            gathers = self._work_out(heads, key_heads, like.dtype)
            self._gathers[key] = Gathers(*(tensor.to(like.device) for tensor in gathers))
        return self._gathers[key]

    def _work_out(self, heads: int, key_heads: int, dtype: torch.dtype) -> Gathers:
        count, height = self.tokens.shape
        group = heads // key_heads
        head = torch.arange(heads, device=self.tokens.device)
        padding = (0, -self.slots.shape[1] % ALIGNMENT)

        queries = self.tokens[:, None] * heads + head.view(key_heads, 1, group, 1)
        keys = pad(self.slots, padding) * key_heads + head[:key_heads, None, None]
        hidden = ~pad(self.visible, padding)
        mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
        tile, depth = self.places[:, None] // height, self.places[:, None] % height
        outputs = ((head // group * count + tile) * group + head % group) * height + depth
        return Gathers(queries.flatten(2), keys, mask.repeat(1, group, 1)[None], outputs)
