"""Prompts as a tree of tokens, so that each shared prefix is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Tree:
    """Nodes are numbered depth first, so `a` is on the path to `b` when `a <= b < ends[a]`."""

    symbols: Tensor  # [nodes]
    positions: Tensor  # [..., 1, nodes]
    ends: Tensor  # [nodes]
    tips: list[int]
    """Each sequence's last node."""

    @classmethod
    def grow(cls, sequences: Sequence[NDArray[np.int64]], positions: Sequence[Tensor]) -> Self:
        ends = np.zeros(sum(map(len, sequences)), np.int64)
        tips = [0] * len(sequences)
        new_symbols, new_positions = [], []
        previous = path = np.zeros(0, np.int64)
        size = 0
        # In sorted order a sequence shares the most with the one before it.
        for index in sorted(range(len(sequences)), key=lambda i: sequences[i].tobytes()):
            sequence = sequences[index]
            shared = common_length(previous, sequence)
            added = len(sequence) - shared
            path = np.concatenate([path[:shared], np.arange(size, size + added)])
            size += added
            ends[path] = size
            tips[index] = int(path[-1])
            new_symbols.append(sequence[shared:])
            new_positions.append(positions[index][..., shared:])
            previous = sequence
        symbols = torch.from_numpy(np.concatenate(new_symbols))
        return cls(symbols, torch.cat(new_positions, -1), torch.from_numpy(ends[:size]), tips)


def common_length(a: NDArray[np.int64], b: NDArray[np.int64]) -> int:
    length = min(len(a), len(b))
    differences = np.flatnonzero(a[:length] != b[:length])
    return int(differences[0]) if len(differences) else length
