"""Compares the two paths inside the prompt, where a fault in the photo's features is plainest.

At the last position such a fault is one term of an average, and can be smaller than bfloat16's
rounding. So the plain path gives the states of a few of the photo's tokens and a few of the text's,
and the shared path must come near each, wherever it has packed that token.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from harness.engine.adapter import Adapter

SAMPLED = 8  # From each prompt's photo, and again from its text.
OUTLIER_SHARE = 0.01
"""Trained models have a few channels far larger than the rest, which would hide any error."""


class TokenSamples:
    def __init__(self, adapter: Adapter) -> None:
        self.blocks, self.image_token = adapter.blocks, adapter.config.image_token_id
        self.states: list[list[Tensor]] = [[] for _ in self.blocks]  # By layer, then by prompt.
        self.nearest: list[list[Tensor]] = [[] for _ in self.blocks]  # By layer, then by pass.

    def taken_from(self, ids: Tensor) -> AbstractContextManager[None]:
        """Around the plain path's run of one prompt."""
        is_image = ids == self.image_token
        kinds = [mask.nonzero()[:, 0] for mask in (is_image, ~is_image) if mask.any()]
        places = torch.cat([k[torch.linspace(0, len(k) - 1, SAMPLED).long()] for k in kinds])

        def keep(layer: int, hidden: Tensor) -> None:
            if len(hidden) == len(ids):  # Not a step of the reply.
                self.states[layer].append(hidden[places.to(hidden.device)].float())

        return self._watching(keep)

    def looked_for(self) -> AbstractContextManager[None]:
        """Around the shared path's run of them all."""

        def search(layer: int, hidden: Tensor) -> None:
            wanted = torch.cat(self.states[layer]).to(hidden.device)
            width = wanted.shape[1]
            ordinary = wanted.abs().mean(0).argsort()[: width - 1 - int(width * OUTLIER_SHARE)]
            wanted, found = wanted[:, ordinary], hidden[:, ordinary].float()
            best = found[(found.square().sum(1) - 2 * wanted @ found.T).argmin(1)]
            self.nearest[layer].append((best - wanted).norm(dim=1) / wanted.norm(dim=1))

        return self._watching(search)

    def errors(self) -> Tensor:
        """By layer, the median error of the photo or text that fares worst."""
        nearest = torch.stack([torch.stack(passes).amin(0).cpu() for passes in self.nearest])
        medians: Tensor = nearest.unflatten(1, (-1, SAMPLED)).median(-1).values
        return medians.amax(1)

    @contextmanager
    def _watching(self, see: Callable[[int, Tensor], None]) -> Iterator[None]:
        """Shows `see` what enters each block, as `[tokens, width]`."""

        def hook(layer: int, _: Any, args: Any, kwargs: Any) -> None:
            see(layer, (args[0] if args else kwargs["hidden_states"]).flatten(end_dim=-2))

        with ExitStack() as hooks:
            for layer, block in enumerate(self.blocks):
                watch = partial(hook, layer)
                hooks.enter_context(block.register_forward_pre_hook(watch, with_kwargs=True))
            yield
