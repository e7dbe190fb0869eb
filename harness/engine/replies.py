"""What both paths make of generated tokens."""

import re
from functools import lru_cache
from typing import Any

from torch import Tensor

from harness.engine.adapter import Adapter
from harness.errors import HarnessError
from harness.requests import Reply

# Special tokens that part reasoning from the answer, such as <think>, [/THINK] and <|channel|>.
MARKER = re.compile("think|thought|reason|answer|solution|channel|message", re.IGNORECASE)


def make_reply(
    adapter: Adapter, tokens: list[int], confidence: float, states: Tensor | None, has_looped: bool
) -> Reply:
    has_ended = tokens[-1] in adapter.stop_tokens
    text = text_of(adapter, tokens[:-1] if has_ended else tokens)
    return Reply(text, tuple(tokens), confidence, not (has_ended or has_looped), states=states)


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
