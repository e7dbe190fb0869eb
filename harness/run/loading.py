"""Loads a run's model, refusing what it can before the weights are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from harness.data import photos
from harness.data.conditions import Condition
from harness.data.sample import Sample
from harness.errors import InputError
from harness.options import Options
from harness.plugin import Model, ModelOptions
from harness.requests import Request, Responder

MAX_PROMPT_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Loaded:
    responder: Responder
    engine: dict[str, Any]
    """`engine` in `run.json`."""
    keep_to: Callable[[int], None] = lambda token_budget: None


def check_prompts(sample: Sample, conditions: Sequence[Condition], options: Options) -> None:
    if options.placement == "system" and not any(c.prompt("", "system").system for c in conditions):
        raise InputError("--placement system has nothing to move. Put {question} on its own line.")
    longest = max(sample.entries, key=lambda entry: len(entry.item.text))
    for condition in conditions:
        if (size := len(condition.prompt(longest.item.text).user)) > MAX_PROMPT_CHARACTERS:
            raise InputError(
                f"The prompt for {longest.task} {longest.item.id} under {condition.name} has "
                f"{size:,} characters, over the limit of {MAX_PROMPT_CHARACTERS:,}. Shorten it."
            )


def prepare(
    model: Model,
    options: Options,
    sample: Sample,
    conditions: Sequence[Condition],
    check_depth: Callable[[int], None],
) -> Callable[[], Loaded]:
    """Checks all that needs no weights, and gives the call that loads them."""
    loaded = model.load(ModelOptions(options.model_args, options.dtype, options.device))
    if not model.has_weights:
        sizes = {"path": "served", "token_budget": 0, "unit_size": 2**13, "photo_tokens": 16}
        return lambda: Loaded(cast(Responder, loaded), sizes)

    from harness.engine import prompts
    from harness.engine.adapter import Adapter
    from harness.engine.local import Engine

    if not isinstance(loaded, Adapter):
        raise InputError(f"The model {model.name} loads no Adapter. Give it has_weights=False.")
    adapter = loaded
    check_depth(adapter.config.get_text_config().num_hidden_layers)
    items = [entry.item for entry in sample.entries]
    # The longest question stands for all. The engine checks each prompt again with its own photo.
    longest = max(items, key=lambda item: len(item.text))
    image = photos.decode(longest.photo.read())
    for condition in conditions:
        asked = [condition.prompt(item.text, options.placement) for item in items]
        prompts.check_control_tokens(adapter, asked)
        prompt = condition.prompt(longest.text, options.placement)
        try:
            ids = adapter.inputs([image], prompts.render(adapter, prompt))["input_ids"][0]
        except (TypeError, ValueError) as error:
            settings = adapter.checkpoint.settings or "the checkpoint's settings"
            raise InputError(f"The processor fails with {settings}: {error}") from error
        prompts.check_length(adapter, len(ids), Request(None, prompt, options.max_new_tokens))

    def load() -> Loaded:
        engine = Engine(adapter, share=options.engine == "shared")
        sizes = {
            "path": "shared" if engine.shared else "plain",
            "token_budget": engine.token_budget,
            "unit_size": engine.unit_size,
            # The image token is the one that a prompt repeats most.
            "photo_tokens": int(ids.unique(return_counts=True)[1].max()),
        }
        return Loaded(engine, sizes, engine.keep_to)

    return load
