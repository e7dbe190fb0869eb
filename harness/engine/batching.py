"""How much work a CPU and a GPU are given at once."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Batching:
    """Sizes that change speed. On a GPU they also change answers, but only by rounding."""

    prefill_tokens: int
    """Prompt tokens in one forward pass. A GPU's vision tower makes as many image tokens in one."""
    prefill_tile: int
    """Prompt tokens that gather their keys together."""
    readers: int
    """Threads that read photos ahead. On a CPU they would only fight the model for cores."""
    shortest_chain: int = 64
    """On a GPU, this many prompt tokens without a branch attend as a chain, and not in tiles."""
    unit_size: int = 2**13
    """The work whose replies are stored together, counted in text tokens. It takes seconds."""


CPU_BATCHING = Batching(prefill_tokens=1024, prefill_tile=64, readers=0)
GPU_BATCHING = Batching(prefill_tokens=8192, prefill_tile=512, readers=8, unit_size=2**18)


def batching_for(device: torch.device) -> Batching:
    return CPU_BATCHING if device.type == "cpu" else GPU_BATCHING
