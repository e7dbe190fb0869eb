"""Greedy decoding of many rows at once, across photos, prompts and steering variants."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.engine.adapter import Adapter
from harness.engine.attention import Packing
from harness.engine.choosing import choose, choose_first
from harness.engine.hardware import Pace
from harness.engine.prefill import Prefilled, Row
from harness.engine.replies import make_reply, not_a_number
from harness.engine.steering import RowSteering, hidden_of
from harness.engine.tiles import Tiles
from harness.requests import Reply


@dataclass
class Lane:
    """Consecutive layers in which rows that are alike run as one, through a leader."""

    layers: range
    next_slot: int
    history: Tensor  # [rows, steps]: the cache slot of each token so far
    leaders: Tensor  # [leaders]: their rows
    follows: Tensor  # [live rows]: each one's place among the leaders
    tiles: Tiles | None = None


class Wave:
    """Rows that decode together.

    Below the first steered layer, variants of a prompt are the same computation until their
    tokens differ. Those layers are the trunk, and run once for all such variants.
    """

    def __init__(self, adapter: Adapter, prefilled: Prefilled, rows: Sequence[Row], pace: Pace):
        self.adapter, self.prefilled, self.pace = adapter, prefilled, pace
        self.requests = [row.request for row in rows]
        self.device = device = adapter.model.device
        columns = [(row.photo, row.tip, row.token, row.request.max_tokens) for row in rows]
        self.photo, self.tip, self.token, self.limit = torch.tensor(columns, device=device).T
        self.position = torch.cat([row.position for row in rows], -1).to(device)
        self.live = torch.arange(len(rows), device=device)
        self.kin = self.tip.clone()  # Equal for rows that have had the same tokens.
        # A tile's rows read one prefix together but see each other's slots masked: balance the two.
        self.tile_height = max(max(row.length for row in rows) // 16, 4)
        self.steering = RowSteering([request.steer for request in self.requests], device)

        keepers = [i for i, request in enumerate(self.requests) if request.keep_states]
        self.keepers = torch.tensor(keepers, dtype=torch.long, device=device)
        self.states: list[Tensor] = []

        depth, first = len(adapter.blocks), self.steering.first_layer
        # Finding kin waits for the device, so there is a trunk only where every step does so.
        fork = first + 1 if first is not None and pace.regroup_every == 1 else 0
        empty = self.live.new_zeros(len(rows), 0)
        self.trunk, self.branches = (
            Lane(layers, len(prefilled.ends), empty, self.live, self.live)
            for layers in (range(fork), range(fork, depth))
        )

    def run(self) -> list[Reply]:
        steps = max(request.max_tokens for request in self.requests)
        stops = torch.tensor(self.adapter.stop_tokens, device=self.device)
        tokens = self.live.new_zeros(len(self.live), steps)
        lengths = torch.zeros_like(self.live)
        done = torch.zeros_like(self.live, dtype=torch.bool)
        broken = torch.zeros_like(done)

        for step in range(steps):
            if step % self.pace.regroup_every == 0:
                self.live = (~done).nonzero()[:, 0]
                if not len(self.live):
                    break
                self._regroup()
            hidden = self._forward(step)
            if step == 0:
                best, token = choose_first(self.adapter, hidden, [r.banned for r in self.requests])
                confidence = best.exp()
            else:
                best, token = choose(self.adapter, hidden)
            running = ~done[self.live]
            self.token[self.live] = tokens[self.live, step] = token
            lengths[self.live] += running
            broken[self.live] |= running & ~best.isfinite()
            has_stopped = (token[:, None] == stops).any(1)
            done[self.live] |= has_stopped | (self.limit[self.live] <= step + 1)

        if broken.any():
            raise not_a_number(self.adapter)
        kept = iter(torch.stack(self.states, 1).cpu() if self.states else ())
        results = zip(
            self.requests, tokens.tolist(), lengths.tolist(), confidence.tolist(), strict=True
        )
        return [
            make_reply(self.adapter, ids[:length], p, next(kept) if request.keep_states else None)
            for request, ids, length, p in results
        ]

    def _regroup(self) -> None:
        """Drops finished rows, and finds which of the rest are still alike."""
        order = torch.arange(len(self.live), device=self.device)
        self.branches.leaders, self.branches.follows = self.live, order
        if self.trunk.layers:
            lineage = self.kin[self.live] << 32 | self.token[self.live]
            families, family = lineage.unique(return_inverse=True)
            self.kin[self.live] = self.trunk.follows = family
            self.trunk.leaders = families.scatter_reduce(
                0, family, self.live, "amin", include_self=False
            )
        for lane in (self.trunk, self.branches):
            if lane.layers:
                tips, photos = self.tip[lane.leaders], self.photo[lane.leaders]
                lane.tiles = Tiles.over_tree(tips, self.prefilled.ends, photos, self.tile_height)

    def _forward(self, step: int) -> Tensor:
        """The last block's output for each live row, `[rows, width]`."""
        decoder = self.adapter.decoder
        hidden: Tensor = decoder.get_input_embeddings()(self.token[self.live])
        if self.trunk.layers:
            hidden = hidden[torch.searchsorted(self.live, self.trunk.leaders)]
        for lane in (self.trunk, self.branches):
            if lane.tiles is None:
                continue
            slots = torch.zeros_like(self.token).index_copy(0, self.live, lane.follows)
            lane.history = torch.cat([lane.history, slots[:, None] + lane.next_slot], 1)
            tiles = lane.tiles.with_history(lane.history[lane.leaders])
            packing = Packing(self.prefilled.cache, lane.next_slot, tiles)
            lane.next_slot += len(lane.leaders)
            rope = decoder.rotary_emb(hidden, self.position[..., lane.leaders] + step)
            for layer in lane.layers:
                output = self.adapter.blocks[layer](
                    hidden[None], position_embeddings=rope, attention_mask=None, packing=packing
                )
                hidden = hidden_of(output)[0]
                is_shared = lane is self.trunk and layer != lane.layers[-1]
                if lane is self.trunk and not is_shared:
                    hidden = hidden[lane.follows]
                hidden = self.steering.apply(layer, hidden, self.live)
                if step == 0 and len(self.keepers):
                    rows = lane.follows[self.keepers] if is_shared else self.keepers
                    self.states.append(hidden[rows.to(hidden.device)].to(self.device))
        return hidden
