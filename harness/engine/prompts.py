"""From requests to token ids, refusing prompts that would not reach the model intact."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from jinja2 import TemplateError

from harness.data.messages import Conversation
from harness.engine.adapter import Adapter, Pixels
from harness.errors import InputError
from harness.requests import Request


@dataclass(frozen=True)
class Tokenized:
    """The requests that show the same photos, ready for the model."""

    photos: Sequence[Pixels]
    digests: Sequence[object]
    """Equal for photos that look the same."""
    prompts: Mapping[tuple[int, ...], Sequence[Request]]
    """The requests by their token ids."""


def render(adapter: Adapter, messages: Conversation) -> str:
    try:
        text = adapter.render_chat(messages)
    except TemplateError as error:
        raise InputError(f"The chat template rejects {messages[-1].text[:40]!r}: {error}") from None
    # Templates of models that think leave the thoughts out of their earlier turns.
    for message in (message for message in messages if message.role != "assistant"):
        for part in message.parts:
            if isinstance(part, str) and part.strip() not in text:
                raise InputError(
                    f"The chat template drops the {message.role} text {part[:40]!r}. Put it in "
                    "the user's turn (--placement user), or fix the adapter's `render_chat`."
                )
    return text


def tokenize(adapter: Adapter, requests: Sequence[Request]) -> Tokenized:
    images = [photo() for photo in requests[0].photos]
    photos = [adapter.preprocess(image) for image in images]
    digests = [(image.size, hashlib.sha256(image.tobytes()).digest()) for image in images]
    rendered = cache(partial(render, adapter))
    by_text = defaultdict(list)
    for request in requests:
        by_text[request.rendered or rendered(request.messages)].append(request)
    prompts: dict[tuple[int, ...], list[Request]] = defaultdict(list)
    for ids, alike in zip(adapter.tokenize([*by_text], photos), by_text.values(), strict=True):
        check_length(adapter, len(ids), alike[0].messages[-1].text)
        prompts[tuple(ids)] += alike
    return Tokenized(photos, digests, prompts)


def check_length(adapter: Adapter, prompt_tokens: int, text: str) -> None:
    if prompt_tokens >= adapter.context:
        raise InputError(
            f"The prompt {text[:40]!r} has {prompt_tokens:,} tokens with its photos, which leaves "
            f"no room for a reply in the model's context of {adapter.context:,}. Shorten it."
        )


def reply_limit(adapter: Adapter, prompt_tokens: int, request: Request) -> int:
    """A reply also ends where the model's context does."""
    return min(request.max_tokens, adapter.context - prompt_tokens)


def check_control_tokens(adapter: Adapter, conversations: Iterable[Conversation]) -> None:
    """A typed `<image>` or end-of-turn would be read as the template's own."""
    controls = {str(t) for t in adapter.tokenizer.added_tokens_decoder.values() if t.special}
    controls.add(adapter.processor.image_token)
    everything = "\n".join(message.text for messages in conversations for message in messages)
    for token in sorted(controls):
        if token in everything:
            line = next(line for line in everything.split("\n") if token in line)
            raise InputError(
                f"The line {line[:60]!r} holds {token}, one of the model's control tokens. "
                "Remove it; the photo is placed for you."
            )
