"""How much work a CPU and a GPU are given at once, and how much some requests will take."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch

from harness.engine import hardware
from harness.engine.adapter import Adapter
from harness.engine.hardware import cache_bytes, pass_bytes
from harness.engine.prompts import Tokenized
from harness.engine.tree import common_length

FEWEST_TOKENS, CPU_TOKENS = 2**10, 2**15
USABLE = 0.95  # Of a GPU's free memory. The rest is lost between the allocator's blocks.
FEATURE_ROWS = 4  # For each image token: Qwen3-VL has three for DeepStack.
EXPECTED_REPLY = 16  # Tokens. Decoding makes room for longer ones.
REPLY_SHARE = 16  # Replies get at least one part in so many of the budget.
GATHERED_LAYERS = 2  # Attention's copy of its keys may be as large as so many layers of the cache.


@dataclass(frozen=True)
class Batching:
    """Sizes that change speed. On a GPU they also change answers, but only by rounding."""

    prefill_tokens: int
    """Prompt tokens in one forward pass. A GPU's vision tower makes as many image tokens in one."""
    readers: int
    """Threads that read photos ahead. On a CPU they would only fight the model for cores."""
    prefill_tile: int = 512
    """On a GPU, prompt tokens that gather their keys together."""
    shortest_chain: int = 64
    """On a GPU, this many prompt tokens without a branch attend as a chain, and not in tiles."""
    unit_size: int = 2**15
    """The work whose replies are stored together, counted in text tokens.

    Each unit waits for its longest reply, so it should hold many. An interruption loses one unit.
    """


CPU_BATCHING = Batching(prefill_tokens=1024, readers=0)
GPU_BATCHING = Batching(prefill_tokens=8192, readers=8, unit_size=2**18)


def batching_for(device: torch.device) -> Batching:
    return CPU_BATCHING if device.type == "cpu" else GPU_BATCHING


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
        pairs = itertools.pairwise(np.array(ids) for ids in [(), *sorted(photo.prompts)])
        requests = itertools.chain(*photo.prompts.values())
        return cls(
            photos=1,
            prompt_tokens=sum(len(ids) - common_length(before, ids) for before, ids in pairs),
            reply_tokens=sum(min(request.max_tokens, EXPECTED_REPLY) for request in requests),
            longest_prompt=max(map(len, photo.prompts)),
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


def affordable_tokens(adapter: Adapter) -> int:
    """How many tokens' keys and values to hold at once.

    It is rounded down, so that small changes in free memory do not change a run's batches.
    """
    text, model = adapter.config.get_text_config(), adapter.model
    a_layer = cache_bytes(text, model.dtype)
    if model.device.type == "cpu":
        tokens = hardware.free_bytes(model.device) // 3 // (text.num_hidden_layers * a_layer)
        return min(_rounded(max(tokens, FEWEST_TOKENS), bits=1), CPU_TOKENS)

    # Beside the cache lie the keys that a layer has gathered from it, and the photos' features.
    beside = GATHERED_LAYERS * a_layer + FEATURE_ROWS * text.hidden_size * model.dtype.itemsize
    in_a_pass, a_pass = pass_bytes(text, model.dtype), GPU_BATCHING.prefill_tokens
    blocks = getattr(adapter.decoder, "layers", None) or [model] * text.num_hidden_layers
    fits = []
    for device, layers in Counter(next(block.parameters()).device for block in blocks).items():
        free, a_token = int(USABLE * hardware.free_bytes(device)), layers * a_layer + beside
        # The second holds where the whole batch is shorter than a pass.
        fits.append(max((free - a_pass * in_a_pass) // a_token, free // (a_token + in_a_pass)))
    return _rounded(max(min(fits), FEWEST_TOKENS), bits=5)


def _rounded(tokens: int, bits: int) -> int:
    dropped = tokens.bit_length() - bits
    return tokens >> dropped << dropped
