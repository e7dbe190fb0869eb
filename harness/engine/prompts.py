"""From requests to token ids, refusing prompts that would not reach the model intact."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from harness.data.conditions import Prompt
from harness.engine.adapter import Adapter, Pixels
from harness.errors import InputError
from harness.requests import Request


@dataclass(frozen=True)
class Tokenized:
    """The requests about one photo, ready for the model."""

    pixels: Pixels | None
    digest: tuple[tuple[int, int], bytes] | None
    """Equal for photos that look the same."""
    requests: Sequence[Request]
    ids: dict[Prompt | str, list[int]]


def render(adapter: Adapter, prompt: Prompt | str, images: int = 1) -> str:
    if isinstance(prompt, str):
        return prompt
    text = adapter.render(prompt, images)
    for role, part in (("system", prompt.system), ("user", prompt.user)):
        if part and part.strip() not in text:
            fix = "Use --placement user." if role == "system" else "Fix the adapter's `render`."
            raise InputError(f"The chat template drops the {role} text {part[:40]!r}. {fix}")
    return text


def tokenize(adapter: Adapter, requests: Sequence[Request]) -> Tokenized:
    image = requests[0].image() if requests[0].image else None
    pixels = adapter.preprocess(image) if image else None
    digest = (image.size, hashlib.sha256(image.tobytes()).digest()) if image else None
    prompts = list(dict.fromkeys(request.prompt for request in requests))
    texts = [render(adapter, prompt, images=int(bool(image))) for prompt in prompts]
    ids = dict(zip(prompts, adapter.tokenize(texts, pixels), strict=True))
    for request in requests:
        check_length(adapter, len(ids[request.prompt]), request)
    return Tokenized(pixels, digest, requests, ids)


def check_length(adapter: Adapter, prompt_tokens: int, request: Request) -> None:
    if prompt_tokens >= adapter.context:
        text = request.prompt if isinstance(request.prompt, str) else request.prompt.user
        raise InputError(
            f"The prompt {text[:40]!r} has {prompt_tokens:,} tokens with its photo, which leaves "
            f"no room for a reply in the model's context of {adapter.context:,}. Shorten it."
        )


def reply_limit(adapter: Adapter, prompt_tokens: int, request: Request) -> int:
    """A reply also ends where the model's context does."""
    return min(request.max_tokens, adapter.context - prompt_tokens)


def check_control_tokens(adapter: Adapter, prompts: Sequence[Prompt]) -> None:
    """A typed `<image>` or end-of-turn would be read as the template's own."""
    controls = {str(t) for t in adapter.tokenizer.added_tokens_decoder.values() if t.special}
    controls.add(adapter.processor.image_token)
    everything = "\n".join(f"{prompt.system or ''}\n{prompt.user}" for prompt in prompts)
    for token in sorted(controls):
        if token in everything:
            line = next(line for line in everything.split("\n") if token in line)
            raise InputError(
                f"The line {line[:60]!r} holds {token}, one of the model's control tokens. "
                "Remove it; the photo is placed for you."
            )
