"""Applies steering: to many rows at once in the engine, or by hooks to a stock forward pass."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import RLock, get_ident
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from harness.requests import Intervention, Steer

Positions = Callable[[Tensor], tuple[Tensor, Tensor]]
"""In place of a start: the rows and the positions to steer, given a block's output."""

_LOCKS: "WeakKeyDictionary[nn.Module, RLock]" = WeakKeyDictionary()


def lock_of(model: Any) -> RLock:
    """Hooks, swapped kernels and cached positions belong to a model, so its users take turns."""
    return _LOCKS.setdefault(model.get_decoder(), RLock())


class RowSteering:
    """A different steer, or none, for each row of a batch."""

    def __init__(self, steers: Sequence[Steer | None], device: torch.device) -> None:
        distinct = {steer: index for index, steer in enumerate(dict.fromkeys(steers))}
        self.kinds = torch.tensor([distinct[steer] for steer in steers], device=device)
        sites: dict[tuple[int, Intervention], list[Steer]] = defaultdict(list)
        for steer in filter(None, distinct):
            for layer in steer.layers:
                sites[layer, steer.intervention].append(steer)

        self.tables: dict[int, list[tuple[Intervention, Tensor, Tensor]]] = defaultdict(list)
        for (layer, intervention), active in sites.items():
            directions = np.zeros((len(distinct), active[0].direction.shape[1]), np.float32)
            alphas = np.zeros((len(distinct), 1), np.float32)
            for steer in active:
                directions[distinct[steer]] = steer.direction[layer]
                alphas[distinct[steer]] = steer.alpha
            table = (torch.from_numpy(part).to(device) for part in (directions, alphas))
            self.tables[layer].append((intervention, next(table), next(table)))
        self.first_layer = min(self.tables, default=None)

    def apply(self, layer: int, hidden: Tensor, rows: Tensor) -> Tensor:
        """`hidden` is `[rows, width]`."""
        for intervention, directions, alphas in self.tables.get(layer, ()):
            kinds = self.kinds[rows]
            direction, alpha = directions[kinds].to(hidden.device), alphas[kinds].to(hidden.device)
            steered = intervention.apply(hidden.float(), direction, alpha)
            hidden = torch.where(alpha != 0, steered.to(hidden.dtype), hidden)
        return hidden


@contextmanager
def hooked(
    blocks: Sequence[nn.Module],
    steer: Steer | None,
    start: int | Positions = -1,
    thread: int | None = None,
) -> Iterator[None]:
    """Steers from position `start` of each pass; a shorter, cached pass at its last position.

    Given a `thread`, it leaves the passes of other threads alone.
    """
    with ExitStack() as hooks:
        if steer is not None and steer.alpha != 0:
            for layer in steer.layers:
                # First in line, so that `output_hidden_states` shows the steered state.
                hook = partial(_steer_block, steer, layer, start, thread)
                hooks.enter_context(blocks[layer].register_forward_hook(hook, prepend=True))
        yield


@contextmanager
def reading_mlps(blocks: Sequence[nn.Module], see: Callable[[int, Tensor], None]) -> Iterator[None]:
    """Shows `see` each layer's number, and what its MLP reads: `[batch, tokens, width]`."""

    def hook(layer: int, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        see(layer, inputs[0])

    with ExitStack() as hooks:
        if all(hasattr(block, "mlp") for block in blocks):
            for layer, block in enumerate(blocks):
                mlp = block.get_submodule("mlp")
                hooks.enter_context(mlp.register_forward_pre_hook(partial(hook, layer)))
        yield


def hidden_of(block_output: Any) -> Tensor:
    hidden: Tensor = block_output[0] if isinstance(block_output, tuple) else block_output
    return hidden


def _steer_block(
    steer: Steer, layer: int, start: int | Positions, thread: int | None, *call: Any
) -> Any:
    output = call[-1]
    if thread not in (None, get_ident()):
        return output
    hidden = hidden_of(output).clone()
    where = start(hidden) if callable(start) else np.s_[:, min(start, hidden.shape[1] - 1) :]
    span = hidden[where]
    rows = span.flatten(end_dim=-2).float()
    direction = torch.tensor(steer.direction[layer], device=rows.device).expand_as(rows)
    alpha = torch.full_like(rows[:, :1], steer.alpha)
    hidden[where] = steer.intervention.apply(rows, direction, alpha).view_as(span).to(span.dtype)
    return (hidden, *output[1:]) if isinstance(output, tuple) else hidden
