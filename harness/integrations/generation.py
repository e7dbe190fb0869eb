"""The ways of calling `generate` under which hooks on a model's blocks mean what they should."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import get_ident
from typing import Any

from transformers import GenerationMixin

from harness.engine.adapter import blocks_of
from harness.errors import HarnessError, InputError

DRAFTS = "passes guessed tokens through the model together with the prompt"
UNSUPPORTED = {
    "assistant_model": DRAFTS,
    "assistant_early_exit": DRAFTS,
    "prompt_lookup_num_tokens": DRAFTS,
    "guidance_scale": "also runs the model without the prompt",
    "prefill_chunk_size": "cuts the prompt into several passes",
    "custom_generate": "runs the model in a way of its own",
}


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
                count = partial(self._count, layer)
                hooks.enter_context(self.blocks[layer].register_forward_hook(count))
            yield

    def check(self, expected: int) -> None:
        for layer, count in self.counts.items():
            if count != expected:
                raise HarnessError(
                    f"Block {layer} was seen to run {count} times for {expected} new tokens, so "
                    "its state cannot be read or steered. A model under torch.compile skips new "
                    "hooks: use it uncompiled, and pass disable_compile=True with a static cache."
                )

    def _count(self, layer: int, *_: Any) -> None:
        if get_ident() == self.thread:
            self.counts[layer] += 1
