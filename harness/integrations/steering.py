"""Hooks on a model that the user runs: a direction, and the calls of `generate` that allow one."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from threading import get_ident
from typing import Any
from unittest.mock import patch

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from transformers import GenerationMixin, LogitsProcessorList

from harness.engine.adapter import blocks_of
from harness.engine.identity import fingerprint
from harness.engine.steering import hooked
from harness.errors import HarnessError, InputError
from harness.plugin import Intervention
from harness.plugin.registry import Registry
from harness.requests import Layers, Steer
from harness.store.direction import Direction

DRAFTS = "passes guessed tokens through the model together with the prompt"
UNSUPPORTED = {
    "assistant_model": DRAFTS,
    "assistant_early_exit": DRAFTS,
    "prompt_lookup_num_tokens": DRAFTS,
    "guidance_scale": "also runs the model without the prompt",
    "prefill_chunk_size": "cuts the prompt into several passes",
    "custom_generate": "runs the model in a way of its own",
}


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


def generator_of(model: Any) -> Any:
    """The model that generates, inside any wrapper such as peft's."""
    return next(module for module in model.modules() if isinstance(module, GenerationMixin))


def setting(model: Any, arguments: Mapping[str, Any], name: str) -> Any:
    """As `generate` finds it: in its arguments, their config, or the model's own."""
    configs = arguments.get("generation_config"), model.generation_config
    values = (getattr(config, name, None) for config in configs)
    return arguments.get(name, next((value for value in values if value is not None), None))


def check_arguments(model: Any, arguments: Mapping[str, Any]) -> None:
    """Hooks find the prompt's last token only if one pass reads the prompt, and one each token."""
    for name, reason in UNSUPPORTED.items():
        value = setting(model, arguments, name)
        if value is not None and (name, value) != ("guidance_scale", 1):
            raise InputError(f"{name} {reason}, so states cannot be read or steered. Leave it out.")
    if setting(model, arguments, "cache_implementation") == "paged":
        raise InputError('cache_implementation="paged" joins all prompts in one row. Leave it out.')


class Passes:
    """Counts this thread's passes through some blocks, to notice a model that skips its hooks."""

    def __init__(self, model: Any, layers: Iterable[int]) -> None:
        self.blocks, self.counts = blocks_of(model.get_decoder()), dict.fromkeys(layers, 0)
        self.thread = get_ident()

    @contextmanager
    def counted(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for layer in self.counts:
                hook = partial(self._count, layer)
                hooks.enter_context(self.blocks[layer].register_forward_hook(hook))
            yield

    def check(self, expected: int) -> None:
        for layer, seen in self.counts.items():
            if seen != expected:
                raise HarnessError(
                    f"Block {layer} was seen to run {seen} times for {expected} new tokens, so "
                    "its state cannot be read or steered. A model under torch.compile skips new "
                    "hooks: use it uncompiled, and pass disable_compile=True with a static cache."
                )

    def _count(self, layer: int, *_: Any) -> None:
        if get_ident() == self.thread:
            self.counts[layer] += 1
