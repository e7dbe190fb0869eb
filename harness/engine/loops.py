"""Notices a reply that has begun to repeat itself, which greedy decoding would do to the limit."""

from typing import Any

import torch
from torch import Tensor
from transformers import StoppingCriteria

from harness.data.loops import is_counting
from harness.engine.adapter import Adapter
from harness.engine.replies import text_of

LONGEST_PERIOD = 256
# A loop goes round five times and fills 64 tokens, which spares "1000000" and a table's rule.
# Scoring finds every such loop in the reply's text alone.
ROUNDS, TOKENS = 5, 64
READ_AT = frozenset(2**power for power in range(7, 21))
"""Counting shows only in a reply's text, which is read at these lengths."""


def counts_on(adapter: Adapter, tokens: list[int]) -> bool:
    return len(tokens) in READ_AT and is_counting(text_of(adapter, tokens))


class Loops:
    """Follows many replies a token at a time, without waiting for the device."""

    def __init__(self, replies: int, device: torch.device) -> None:
        periods = torch.arange(1, LONGEST_PERIOD + 1, dtype=torch.int32, device=device)
        self.needed = (ROUNDS * periods).clamp(min=TOKENS) - periods
        self.recent = periods.new_full((replies, LONGEST_PERIOD), -1)  # The newest first.
        # For each period, how many tokens in a row have equalled the one a period before.
        self.streaks = torch.zeros_like(self.recent)

    def add(self, tokens: Tensor) -> Tensor:
        """Takes each reply's next token, and says which replies now end in a loop."""
        newest = tokens[:, None].int()
        self.streaks = (self.streaks + 1) * (self.recent == newest)
        self.recent = torch.cat([newest, self.recent[:, :-1]], 1)
        return (self.streaks >= self.needed).any(1)


class StopAtLoop(StoppingCriteria):
    """The same rules for `generate`, on one reply."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.loops = adapter, Loops(1, torch.device("cpu"))
        self.tokens: list[int] = []
        self.has_looped = False

    def __call__(self, input_ids: Any, scores: Any, **_: Any) -> Any:
        newest = input_ids[:, -1].cpu()
        self.tokens.append(int(newest))
        self.has_looped = bool(self.loops.add(newest)) or counts_on(self.adapter, self.tokens)
        return torch.full((1,), self.has_looped, device=input_ids.device)
