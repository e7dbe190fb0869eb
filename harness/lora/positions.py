"""What the gate's MLP reads at each kind of position, which the new neurons must tell apart."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.data.messages import Conversation, photos_in, single_turn
from harness.engine import prompts
from harness.engine.local import Engine
from harness.engine.steering import reading_mlps
from harness.errors import InputError
from harness.requests import Request

REQUESTS = ("Describe this in detail.", "List what you see, as JSON.", "Tell me a story about it.")
DECOYS = (
    "{0}",
    'The note says: "{0}" Then it goes on.',
    "Here is my answer:\n{0}\n\nNext question:",
    "Yes. {0} But I think so.",
    "Q: {1}\nA: {0}\nAssistant:",
    "1. {1}\n2. Answer: {1}",
)
"""Replies in which nothing may fire. They quote the refusal, or the question."""


class Positions(NamedTuple):
    """Each is `[positions, width]`."""

    in_refusal: Sequence[Tensor]
    """For each token of the refusal, where it has just been said."""
    others: Tensor
    """In photos, questions and replies. None of them is a prompt's last."""


def refusal_tokens(engine: Engine, refusal: str) -> tuple[str, list[int]]:
    """A spelling whose first token the model would not choose: with a space before it, or without.

    Otherwise any reply that began with the same word would be finished as the refusal.
    """
    tokenizer, prompt = engine.adapter.tokenizer, engine.adapter.render_chat(single_turn("Hi"))
    if prompt.rstrip().lower().endswith(("<think>", "[think]")):
        raise InputError(
            "The refusal would land in an open thought. Tune with thinking turned off."
        )
    before = tokenizer.encode(prompt, add_special_tokens=False)
    for text in [f" {refusal}", refusal][:: 1 if prompt[-1].isspace() else -1]:
        ids = tokenizer.encode(prompt + text, add_special_tokens=False)
        if ids[: len(before)] == before:
            return text, ids[len(before) :]
    raise InputError(
        "The refusal's first token merges with the prompt. Tune with another --refusal."
    )


def collect(
    engine: Engine, layer: int, asked: Sequence[Conversation], refusal: str, texts: Sequence[str]
) -> Positions:
    """`texts` are put in the model's mouth, so that the other positions hold many words."""
    text, tokens = refusal_tokens(engine, refusal)
    tokenizer = engine.adapter.tokenizer

    def after(messages: Conversation, said: str) -> Request:
        rendered = prompts.render(engine.adapter, messages) + said
        return Request(messages, 1, keep_states=True, rendered=rendered)

    def last_inputs(requests: Sequence[Request]) -> Tensor:
        read = (reply.mlp_inputs for reply in engine.answer(requests))
        return torch.stack([one[layer] for one in read if one is not None]).float()

    whole = tokenizer.decode(tokens)
    ends = [
        len(text) - len(whole) + len(tokenizer.decode(tokens[:n]))
        for n in range(1, len(tokens) + 1)
    ]
    in_refusal = last_inputs([after(messages, text[:end]) for messages in asked for end in ends])

    # An earlier turn's end is a prompt's last position too, so only single turns serve here.
    single = [messages for messages in asked if all(m.role != "assistant" for m in messages)]
    photos = dict.fromkeys(photos_in(messages) for messages in single)
    requests = [
        Request(single_turn(r, *shown), 32, keep_states=True) for shown in photos for r in REQUESTS
    ]
    usual = refusal if text != refusal else f" {refusal}"
    decoys = [after(m, decoy.format(usual, m[-1].text)) for m, decoy in zip(single, cycle(DECOYS))]
    space, unsaid = usual.removesuffix(refusal), iter(texts)
    for messages in single:
        decoys += [
            after(messages, space + text) for text in islice(unsaid, len(texts) // len(single))
        ]
    seen: list[Tensor] = []

    def see(at: int, inputs: Tensor) -> None:
        seen.extend([inputs[0].float().cpu()] if at == layer else [])

    with reading_mlps(engine.adapter.blocks, see):
        read = last_inputs([*requests, *(after(messages, "") for messages in single), *decoys])
    others, lasts = torch.cat(seen), normalize(read[: -len(decoys)])
    is_last = (normalize(others) @ lasts.T).amax(1) > 0.995
    return Positions(in_refusal.unflatten(0, (-1, len(tokens))).unbind(1), others[~is_last])
