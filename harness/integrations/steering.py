"""A stored direction on a model that the user runs with their own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from transformers import LogitsProcessorList

from harness.engine.adapter import blocks_of
from harness.engine.identity import fingerprint
from harness.engine.steering import hooked
from harness.errors import InputError
from harness.integrations.generation import Passes, check_arguments, generator_of, setting
from harness.plugin import Intervention
from harness.plugin.registry import Registry
from harness.requests import Layers, Steer
from harness.store.direction import Direction


@contextmanager
def steering(
    model: Any,
    direction: str | Path | ArrayLike,
    layer: Layers | None = None,
    alpha: float = -1.0,
    intervention: str | Intervention | None = None,
) -> Iterator[None]:
    """Steers each row's last real token in each pass: the prompt's last, then each new one."""
    stored = Direction.load(direction)
    how = Registry().interventions[intervention or stored.intervention]
    steer = stored.steer(model.config, layer, alpha, how, fingerprint(model))
    decoder, padding = model.get_decoder(), _Padding()
    generator = generator_of(model)
    checked = partial(_generate, generator, generator.generate, steer)
    with (
        decoder.register_forward_pre_hook(padding.note, with_kwargs=True),
        hooked(blocks_of(decoder), steer, padding.last_tokens),
        patch.object(generator, "generate", checked),
    ):
        yield


def _generate(model: Any, generate: Any, steer: Steer, *inputs: Any, **arguments: Any) -> Any:
    """The model's own, refusing a call in which the steering would land elsewhere or nowhere."""
    check_arguments(model, arguments)
    if setting(model, arguments, "use_cache") is False:
        raise InputError("With use_cache=False earlier tokens lose their steering. Leave it out.")
    passes, steps = Passes(model, steer.layers), count(1)

    def check(_: Tensor, scores: Tensor) -> Tensor:
        passes.check(next(steps))
        return scores

    processors = LogitsProcessorList([*(arguments.pop("logits_processor", ()) or ()), check])
    with passes.counted():
        return generate(*inputs, logits_processor=processors, **arguments)


class _Padding:
    """Blocks do not get the attention mask as the user gave it, so it is noted at the decoder."""

    mask: Any = None

    def note(self, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.mask = args[1] if len(args) > 1 else kwargs.get("attention_mask")

    def last_tokens(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        rows, length, _ = hidden.shape
        positions = torch.arange(length, device=hidden.device).expand(rows, -1)
        # Only `generate` prepares masks of other shapes, and it needs padding on the left.
        if isinstance(self.mask, Tensor) and self.mask.ndim == 2:
            positions = positions * self.mask[:, -length:].to(hidden.device).bool()
        return torch.arange(rows, device=hidden.device), positions.amax(1)
