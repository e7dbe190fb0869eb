"""What both paths make of generated tokens: where a reply ends, and its text."""

import re
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from transformers import StoppingCriteria

from harness.data.loops import is_counting
from harness.engine.adapter import Adapter
from harness.errors import HarnessError
from harness.requests import Reply

# Special tokens that part reasoning from the answer, such as <think>, [/THINK] and <|channel|>.
MARKER = re.compile("think|thought|reason|answer|solution|channel|message", re.IGNORECASE)
LONGEST_PERIOD = 256
# A loop goes round five times and fills 64 tokens, which spares "1000000" and a table's rule.
# Scoring finds every such loop in the reply's text alone.
ROUNDS, TOKENS = 5, 64
READ_AT = frozenset(2**power for power in range(7, 21))
"""Counting shows only in a reply's text, which is read at these lengths."""


def make_reply(
    adapter: Adapter, tokens: list[int], confidence: float, kept: dict[str, Any], has_looped: bool
) -> Reply:
    has_ended = tokens[-1] in adapter.stop_tokens
    text = text_of(adapter, tokens[:-1] if has_ended else tokens)
    return Reply(text, tuple(tokens), confidence, not (has_ended or has_looped), **kept)


def text_of(adapter: Adapter, tokens: list[int]) -> str:
    unprinted = _unprinted_tokens(adapter.tokenizer)
    return str(adapter.tokenizer.decode([t for t in tokens if t not in unprinted])).strip()


@lru_cache(maxsize=4)
def _unprinted_tokens(tokenizer: Any) -> frozenset[int]:
    """The special tokens, but for the markers that scoring needs to find the answer."""
    added = tokenizer.added_tokens_decoder.items()
    return frozenset(i for i, token in added if token.special and not MARKER.search(str(token)))


def not_a_number(adapter: Adapter) -> HarnessError:
    return HarnessError(
        f"{adapter.checkpoint.name} gave NaN or infinite logits in {adapter.model.dtype}. "
        "Try --dtype float32 or bfloat16, or a smaller --alpha."
    )


def counts_on(adapter: Adapter, tokens: list[int]) -> bool:
    return len(tokens) in READ_AT and is_counting(text_of(adapter, tokens))


class Loops:
    """Notices replies that repeat themselves, which greedy decoding would do up to the limit."""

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
