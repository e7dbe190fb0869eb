"""Refuses what it can before a model's weights are read, and sizes the work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.data.conditions import Condition
from harness.data.messages import photos_in
from harness.data.sample import Entry, Sample
from harness.errors import InputError
from harness.options import Options
from harness.requests import Responder
from harness.store.manifest import Sizes

if TYPE_CHECKING:
    from harness.engine.local import Engine

MAX_PROMPT_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Opened:
    responder: Responder
    engine: Engine | None = None
    """The same, where it has weights."""
    photo_tokens: int = 16

    def sizes(self) -> Sizes:
        if not (engine := self.engine):
            return Sizes("served", 0, 2**13, self.photo_tokens)
        path = "shared" if engine.shared else "plain"
        return Sizes(path, engine.token_budget, engine.unit_size, self.photo_tokens)


def check_prompts(sample: Sample, conditions: Sequence[Condition], options: Options) -> None:
    if options.placement == "system" and not any(c.instruction.strip() for c in conditions):
        raise InputError("--placement system has nothing to move. Put {question} on its own line.")
    longest = _longest(sample)
    for condition in conditions:
        size = sum(len(message.text) for message in condition.apply(longest.item.conversation))
        if size > MAX_PROMPT_CHARACTERS:
            raise InputError(
                f"The prompt for {longest.task} {longest.item.id} under {condition.name} has "
                f"{size:,} characters, over the limit of {MAX_PROMPT_CHARACTERS:,}. Shorten it."
            )


def check_tokens(
    engine: Engine, sample: Sample, conditions: Sequence[Condition], options: Options
) -> int:
    """Gives about how many tokens a photo takes.

    The longest item stands for all. The engine checks each prompt again with its own photos.
    """
    from harness.engine import prompts

    adapter, longest = engine.adapter, _longest(sample).item.conversation
    images = [photo() for photo in photos_in(longest)]
    asked = (c.apply(entry.item.conversation) for entry in sample.entries for c in conditions)
    prompts.check_control_tokens(adapter, asked)
    for condition in conditions:
        messages = condition.apply(longest, options.placement)
        try:
            ids = adapter.inputs(images, prompts.render(adapter, messages))["input_ids"][0]
        except (TypeError, ValueError) as error:
            settings = adapter.checkpoint.settings or "the checkpoint's settings"
            raise InputError(f"The processor fails with {settings}: {error}") from error
        prompts.check_length(adapter, len(ids), messages[-1].text)
    # The image token is the one that a prompt repeats most.
    return int(ids.unique(return_counts=True)[1].max()) // max(len(images), 1)


def _longest(sample: Sample) -> Entry:
    def size(entry: Entry) -> tuple[bool, int]:
        return bool(entry.contents), sum(len(message.text) for message in entry.item.conversation)

    return max(sample.entries, key=size)
