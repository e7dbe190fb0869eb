"""How much of the token budget some photos will take."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from harness.engine.tree import common_length

if TYPE_CHECKING:
    from harness.engine.prompts import Tokenized

EXPECTED_REPLY = 16  # Tokens. Decoding makes room for longer ones.
REPLY_SHARE = 16  # Replies get at least one part in so many of the budget.
GATHERED_LAYERS = 2  # Attention's copy of its keys may be as large as so many layers of the cache.


@dataclass(frozen=True)
class Footprint:
    photos: int = 0
    prompt_tokens: int = 0
    """With each shared prefix counted once."""
    reply_tokens: int = 0
    longest_prompt: int = 0

    @classmethod
    def of(cls, photo: Tokenized) -> Footprint:
        # In sorted order a prompt shares the most with the one before it.
        pairs = itertools.pairwise(np.array(ids) for ids in [[], *sorted(photo.ids.values())])
        return cls(
            photos=1,
            prompt_tokens=sum(len(ids) - common_length(before, ids) for before, ids in pairs),
            reply_tokens=sum(min(request.max_tokens, EXPECTED_REPLY) for request in photo.requests),
            longest_prompt=max(map(len, photo.ids.values())),
        )

    def __add__(self, other: Footprint) -> Footprint:
        return Footprint(
            self.photos + other.photos,
            self.prompt_tokens + other.prompt_tokens,
            self.reply_tokens + other.reply_tokens,
            max(self.longest_prompt, other.longest_prompt),
        )

    def fits(self, budget: int) -> bool:
        cached = self.prompt_tokens + max(self.reply_tokens, budget // REPLY_SHARE)
        gathered = self.photos * self.longest_prompt  # Every tile is padded to the widest.
        return cached <= budget and gathered <= GATHERED_LAYERS * budget
