"""How much work a CPU and a GPU are given at once."""

from dataclasses import dataclass

import torch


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
