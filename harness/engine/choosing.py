"""The greedy choice of each row's next token. Logits are wide, so few rows are held at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from harness.engine.adapter import Adapter

ROWS_AT_ONCE = 128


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
