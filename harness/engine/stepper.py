"""Takes a batch of rows through the decoder, one token each at a time.

Below the first steered layer, the variants of a prompt are the same computation until their tokens
differ. So those layers run once for each group of such variants, and the rest run for every row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from harness.engine.adapter import Adapter
from harness.engine.attention import Packing
from harness.engine.hardware import send
from harness.engine.ordered import OrderedAttention
from harness.engine.prefill import Prefilled, Start
from harness.engine.steering import RowSteering, hidden_of, reading_mlps
from harness.engine.tiles import Tiles


@dataclass
class LayerRange:
    """Consecutive layers, and which rows they compute."""

    layers: range
    history: Tensor  # [rows, steps]: the cache slot of each token so far
    computed: Tensor  # The rows that run through these layers.
    sources: Tensor  # [live rows]: which of `computed` gives each its result
    used: int = 0
    """Cache slots, after the prompts'."""
    tiles: Tiles | None = None


class Stepper:
    def __init__(self, adapter: Adapter, prefilled: Prefilled, starts: Sequence[Start]) -> None:
        self.adapter, self.prefilled = adapter, prefilled
        self.requests = [start.request for start in starts]
        self.device = device = adapter.model.device
        columns = [(start.photo, start.tip, start.token) for start in starts]
        self.photo, self.tip, self.token = torch.tensor(columns, device=device).T
        self.position = torch.cat([start.position for start in starts], -1).to(device)
        self.prompt_length = max(start.length for start in starts)
        self.step = 0
        self.live = torch.arange(len(starts), device=device)
        self.group = self.tip.clone()  # Equal for rows that have had the same tokens.
        self.steering = RowSteering([request.steer for request in self.requests], device)

        observed = [i for i, request in enumerate(self.requests) if request.keep_states]
        self.observed = torch.tensor(observed, dtype=torch.long, device=device)
        self.states: list[Tensor] = []
        self.mlp_inputs: list[Tensor] = []

        depth, first = len(adapter.blocks), self.steering.first_layer
        fork = 0 if first is None else first + 1
        empty = self.live.new_zeros(len(starts), 0)
        self.shared, self.separate = (
            LayerRange(layers, empty, self.live, self.live)
            for layers in (range(fork), range(fork, depth))
        )
        self.ranges = [part for part in (self.shared, self.separate) if part.layers]

    def make_room(self, live: Tensor, room: int) -> Tensor:
        """Gives the first of the `live` rows, as many as the cache can take for one more step."""
        cache, prompts = self.prefilled.cache, len(self.prefilled.ends)
        used = max(part.used for part in self.ranges)
        if self.step and used + len(live) > room and used > self.step:
            # A quarter is left free, so that the next clearing is some steps away.
            live = live[: max(room * 3 // 4 // (self.step + 1), 1)]
            for part in self.ranges:
                slots, places = part.history[live].unique(return_inverse=True)
                cache.move(part.layers, slots, prompts)
                part.history[live], part.used = places + prompts, len(slots)
            used = max(part.used for part in self.ranges)
        if (needed := used + len(live)) > cache.slots - prompts:
            cache.slots = prompts + (2 * needed if needed > room else min(2 * needed, room))
        return live

    def regroup(self, live: Tensor) -> None:
        """Goes on with the `live` rows only, and finds which of them are still alike."""
        self.live = self.separate.computed = live
        self.separate.sources = torch.arange(len(live), device=self.device)
        if self.shared.layers:
            # On the host: Apple's `unique` confuses integers above 2**24.
            group, token = torch.stack([self.group, self.token])[:, live].cpu().numpy()
            _, first, group = np.unique(group << 32 | token, return_index=True, return_inverse=True)
            self.group[live] = self.shared.sources = send(torch.from_numpy(group), self.device)
            self.shared.computed = live[send(torch.from_numpy(first), self.device)]
        # A tile's rows read their prompt together, but each also passes over the others' replies.
        height = max(self.prompt_length // max(self.step, 16), 4 if self.step < 32 else 1)
        for part in self.ranges:
            tips, photos = self.tip[part.computed], self.photo[part.computed]
            part.tiles = Tiles.over_tree(tips, self.prefilled.ends, photos, height)

    def forward(self) -> Tensor:
        """The last block's output for each live row's newest token, `[rows, width]`."""
        is_observed = self.step == 0 and len(self.observed) > 0
        with reading_mlps(self.adapter.blocks if is_observed else (), self._keep_mlp_input):
            return self._forward(is_observed)

    def _keep_mlp_input(self, layer: int, inputs: Tensor) -> None:
        rows = self.shared.sources[self.observed] if layer in self.shared.layers else self.observed
        self.mlp_inputs.append(inputs[0][rows.to(inputs.device)].to(self.device))

    def _forward(self, is_observed: bool) -> Tensor:
        decoder = self.adapter.decoder
        hidden: Tensor = decoder.get_input_embeddings()(self.token[self.ranges[0].computed])
        for part in self.ranges:
            packing = self._packing(part)
            rope = decoder.rotary_emb(hidden, self.position[..., part.computed] + self.step)
            for layer in part.layers:
                output = self.adapter.blocks[layer](
                    hidden[None], position_embeddings=rope, attention_mask=None, packing=packing
                )
                hidden = hidden_of(output)[0]
                is_shared = part is self.shared and layer != part.layers[-1]
                if part is self.shared and not is_shared:
                    hidden = hidden[part.sources.to(hidden.device)]
                hidden = self.steering.apply(layer, hidden, self.live)
                if is_observed:
                    rows = part.sources[self.observed] if is_shared else self.observed
                    self.states.append(hidden[rows.to(hidden.device)].to(self.device))
        self.step += 1
        return hidden

    def kept_states(self) -> list[dict[str, Tensor]]:
        """For each row that asks, a reply's fields on the last prompt position."""
        parts = {"states": self.states, "mlp_inputs": self.mlp_inputs}
        kept = {name: iter(torch.stack(part, 1).cpu()) for name, part in parts.items() if part}
        return [{name: next(kept[name]) for name in kept if r.keep_states} for r in self.requests]

    def _packing(self, part: LayerRange) -> Packing:
        """Gives each computed row the next free slot."""
        assert part.tiles is not None
        first = len(self.prefilled.ends) + part.used
        slots = torch.zeros_like(self.token).index_copy(0, self.live, part.sources + first)
        part.history = torch.cat([part.history, slots[:, None]], 1)
        part.used += len(part.computed)
        tiles = part.tiles.with_history(part.history[part.computed])
        return Packing(
            self.prefilled.cache, first, lru_cache(partial(OrderedAttention, tiles)), tiles
        )
