"""Greedy decoding of many rows at once, across photos, prompts and steering variants.

Nothing is reserved for a reply's limit. A batch starts as if its replies were short, and if they
outgrow the cache it sets some rows aside, which start again in a later, smaller batch.
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from harness.engine.adapter import Adapter
from harness.engine.prefill import Prefilled, Start
from harness.engine.replies import READ_AT, Loops, counts_on, make_reply, not_a_number
from harness.engine.stepper import Stepper
from harness.requests import Reply, Request

SHORT_REPLY = 32  # Tokens.
ROWS_AT_ONCE = 128


def decode(adapter: Adapter, prefilled: Prefilled, room: int) -> dict[Request, Reply]:
    """Replies hold at most `room` tokens of the cache at once, unless one alone is longer."""
    replies: dict[Request, Reply] = {}
    waiting = prefilled.starts
    expected = least = min(SHORT_REPLY, max(start.limit for start in waiting))
    while waiting:
        batches = math.ceil(len(waiting) * expected / room)
        finished = _finish(adapter, prefilled, waiting[: math.ceil(len(waiting) / batches)], room)
        replies.update(finished)
        waiting = [start for start in waiting if start.request not in finished]
        expected = max(least, sum(len(r.tokens) for r in finished.values()) // len(finished))
    return replies


def _finish(
    adapter: Adapter, prefilled: Prefilled, starts: Sequence[Start], room: int
) -> dict[Request, Reply]:
    """The replies of the rows that were not set aside: at least one."""
    stepper, progress = Stepper(adapter, prefilled, starts), Progress(adapter, starts)
    live = torch.arange(len(starts), device=adapter.model.device)
    banned = [start.request.banned for start in starts]
    for step in itertools.count():
        if step:
            live = live[~progress.is_done[live]]
        if not len(live):
            break
        live = stepper.make_room(live, room)
        stepper.regroup(live)
        hidden = stepper.forward()
        best, token = choose(adapter, hidden) if step else choose_first(adapter, hidden, banned)
        stepper.token[live] = token
        progress.add(live, stepper.token, best)
        if step + 1 == progress.longest:
            break
    return progress.replies(stepper.kept_states())


class Progress:
    """Each row's reply so far. It all stays on the device until the end."""

    def __init__(self, adapter: Adapter, starts: Sequence[Start]) -> None:
        self.adapter, device = adapter, adapter.model.device
        self.requests = [start.request for start in starts]
        self.longest = max(start.limit for start in starts)
        self.limits = torch.tensor([start.limit for start in starts], device=device)
        self.stops = torch.tensor(adapter.stop_tokens, device=device)
        self.loops = Loops(len(starts), device)
        self.steps: list[Tensor] = []
        self.lengths = torch.zeros_like(self.limits)
        flags = torch.zeros(3, len(starts), dtype=torch.bool, device=device)
        self.is_done, self.has_looped, self.is_broken = flags

    def add(self, live: Tensor, tokens: Tensor, best: Tensor) -> None:
        """`tokens` has every row's newest, and `best` the live rows' scores for theirs."""
        if not self.steps:
            self.confidence = best.exp()
        self.steps.append(tokens.clone())
        is_running = torch.zeros_like(self.is_done).index_fill(0, live, True) & ~self.is_done
        self.lengths += is_running
        self.is_broken[live] |= is_running[live] & ~best.isfinite()
        self.has_looped |= is_running & self.loops.add(tokens)
        if len(self.steps) in READ_AT:
            counting = [counts_on(self.adapter, row) for row in torch.stack(self.steps, 1).tolist()]
            self.has_looped |= is_running & torch.tensor(counting, device=tokens.device)
        has_ended = (tokens[:, None] == self.stops).any(1) | (self.lengths >= self.limits)
        self.is_done |= is_running & (has_ended | self.has_looped | self.is_broken)

    def replies(self, states: Sequence[dict[str, Tensor]]) -> dict[Request, Reply]:
        """Of the rows that are done."""
        flags = [self.is_done, self.has_looped, self.is_broken, self.lengths]
        rows = torch.stack([column.long() for column in flags + self.steps], 1).tolist()
        replies = {}
        results = zip(self.requests, rows, self.confidence.tolist(), states, strict=True)
        for request, (is_done, has_looped, is_broken, length, *tokens), confidence, kept in results:
            if is_broken:
                raise not_a_number(self.adapter)
            if is_done:
                reply = make_reply(self.adapter, tokens[:length], confidence, kept, has_looped == 1)
                replies[request] = reply
        return replies


def choose(adapter: Adapter, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's best logit, and its token."""
    return _joined([adapter.logits(part).max(-1) for part in hidden.split(ROWS_AT_ONCE)], adapter)


def choose_first(
    adapter: Adapter, hidden: Tensor, banned: Sequence[tuple[int, ...]]
) -> tuple[Tensor, Tensor]:
    """Each row's best token that is not banned for it, after that token's log-probability."""
    parts = []
    for start in range(0, len(hidden), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        scores = adapter.logits(hidden[rows]).log_softmax(-1, dtype=torch.float32)
        if places := [(row, token) for row, tokens in enumerate(banned[rows]) for token in tokens]:
            scores[tuple(zip(*places, strict=True))] = -torch.inf
        parts.append(scores.max(-1))
    return _joined(parts, adapter)


def _joined(parts: Sequence[Sequence[Tensor]], adapter: Adapter) -> tuple[Tensor, Tensor]:
    best, token = (torch.cat(part).to(adapter.model.device) for part in zip(*parts, strict=True))
    return best, token
