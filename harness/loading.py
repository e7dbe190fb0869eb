"""Loads a run's model, refusing what it can before the weights are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from harness import photos
from harness.conditions import Condition
from harness.errors import InputError
from harness.options import Options
from harness.plugin import Model, ModelOptions
from harness.requests import Request, Responder
from harness.sample import Sample

MAX_PROMPT_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Loaded:
    responder: Responder
    engine: dict[str, Any]
    """`engine` in `run.json`."""
    keep_to: Callable[[int], None] = lambda token_budget: None


def check_prompt_sizes(sample: Sample, conditions: Sequence[Condition]) -> None:
    longest = max(sample.entries, key=lambda entry: len(entry.item.question))
    for condition in conditions:
        if (size := len(condition.prompt(longest.item.question).user)) > MAX_PROMPT_CHARACTERS:
            raise InputError(
                f"The prompt for {longest.task} {longest.item.id} under {condition.name} has "
                f"{size:,} characters, over the limit of {MAX_PROMPT_CHARACTERS:,}. Shorten it."
            )


def load(
    model: Model,
    options: Options,
    sample: Sample,
    conditions: Sequence[Condition],
    check_depth: Callable[[int], None],
) -> Loaded:
    loaded = model.load(ModelOptions(options.model_args, options.dtype, options.device))
    if not model.has_weights:
        sizes = {"token_budget": 2**15, "photo_tokens": 16}
        return Loaded(cast(Responder, loaded), {"path": "served", **sizes})

    from harness.engine import prompts
    from harness.engine.adapter import Adapter
    from harness.engine.local import Engine

    if not isinstance(loaded, Adapter):
        raise InputError(f"The model {model.name} loads no Adapter. Give it has_weights=False.")
    check_depth(loaded.config.get_text_config().num_hidden_layers)
    items = [entry.item for entry in sample.entries]
    for condition in conditions:
        asked = [condition.prompt(item.question, options.placement) for item in items]
        prompts.check_control_tokens(loaded, asked)

    # The longest question stands for all. The engine checks each prompt again with its own photo.
    longest = max(items, key=lambda item: len(item.question))
    image = photos.decode(longest.photo.read())
    lengths = []
    for condition in conditions:
        prompt = condition.prompt(longest.question, options.placement)
        ids = loaded.inputs([image], prompts.render(loaded, prompt))["input_ids"][0]
        prompts.check_length(loaded, len(ids), Request(None, prompt, options.max_new_tokens))
        lengths.append(int(ids.unique(return_counts=True)[1].max()))  # Image tokens repeat most.

    engine = Engine(loaded, share=options.engine == "shared")
    sizes = {"token_budget": engine.token_budget, "photo_tokens": min(lengths)}
    path = "shared" if engine.shared else "plain"
    return Loaded(engine, {"path": path, **sizes}, engine.keep_to)
