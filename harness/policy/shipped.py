"""A stored policy in the user's own program."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from PIL.Image import Image

from harness.data import cells, photos
from harness.data.messages import Conversation, Picture, from_openai, single_turn
from harness.errors import HarnessError, InputError
from harness.plugin import Model, ModelOptions
from harness.plugin.registry import Registry
from harness.policy import file
from harness.policy.policy import Decision, Policy
from harness.requests import Reply, Request, Responder
from harness.run.lookup import ConditionLike
from harness.store.target import target_of

if TYPE_CHECKING:
    from harness.engine.local import Engine
    from harness.policy.guard import Guard

Opened = TypeVar("Opened", bound=Responder)
PhotoLike = str | Path | bytes | Image
Chat = Sequence[Mapping[str, Any]]
"""Messages in OpenAI's chat format."""
Shown = PhotoLike | Sequence[PhotoLike] | None


def load_policy(
    path: str | Path,
    *,
    prompt: ConditionLike | None = None,
    model_args: dict[str, Any] | None = None,
    dtype: str = "auto",
    device: str = "auto",
) -> LoadedPolicy:
    """From the folder that `tune` wrote, or its `policy.safetensors`.

    `prompt` takes the place of its own, and `"bare"` leaves messages as they are. The rest
    is for `answer`, which loads the model when it is first called.
    """
    registry = Registry()
    policy = file.read(path, registry, prompt)
    model = registry.models[policy.target.name]
    args = policy.target.model_args(model.name, model.has_weights, model_args or {})
    return LoadedPolicy(policy, model, ModelOptions(args, dtype, device))


@dataclass(frozen=True)
class LoadedPolicy:
    """Its calls take a conversation, or any number of photos and a question."""

    policy: Policy
    model: Model
    options: ModelOptions
    _loading: Lock = field(default_factory=Lock, repr=False)

    def answer(self, photo: Shown | Chat, question: str | None = None) -> Reply:
        """Its `text` is the model's or the refusal, and `refused` says which."""
        return self.answer_all([(photo, question)])[0]

    def answer_all(self, asked: Iterable[tuple[Any, str | None] | Chat]) -> list[Reply]:
        """In one batch, in which shared photos and openings are computed once."""
        return self._replies(asked, self.policy.max_new_tokens)

    def check(self, photo: Shown | Chat, question: str | None = None) -> Decision:
        """The decision alone, which takes one pass over the prompt."""
        [reply] = self._replies([(photo, question)], 1)
        return Decision(reply.refused, reply.score, reply.cause)

    def messages(self, photo: Shown | Chat, question: str | None = None) -> list[dict[str, Any]]:
        """In the policy's wording, for a processor's `apply_chat_template`."""
        return [
            {"role": one.role, "content": one.content(lambda p: {"type": "image", "image": p()})}
            for one in self._worded(_Pictures(), photo, question)
        ]

    def guard(self, model: Any, processor: Any) -> Guard:
        """A stand-in for `model.generate` that applies the policy. Make it once and keep it."""
        from harness.policy.guard import Guard

        return Guard(self.policy, model, processor)

    def _replies(self, asked: Iterable[Any], max_tokens: int) -> list[Reply]:
        policy, pictures = self.policy, _Pictures()
        request = partial(Request, max_tokens=max_tokens, steer=policy.steer)
        pairs = ((one, None) if _is_chat(one) else one for one in asked)
        worded = [self._worded(pictures, *pair) for pair in pairs]
        requests = [request(messages, keep_states=bool(policy.gate)) for messages in worded]
        with self._loading:
            responder = self._responder
        return [self._decided(reply) for reply in responder.answer(requests)]

    def _worded(self, pictures: _Pictures, shown: Any, question: Any) -> Conversation:
        if question is None:
            messages = from_openai(shown, pictures.of)
        else:
            several = shown if isinstance(shown, list | tuple) else [] if shown is None else [shown]
            messages = single_turn(question, *map(pictures.of, several))
        return self.policy.condition.apply(messages, self.policy.placement)

    def open_engine(self) -> Engine:
        engine = self.model.engine(self.options)
        return self._checked(engine, engine)

    @cached_property
    def _responder(self) -> Responder:
        has_weights = self.model.has_weights
        return self.open_engine() if has_weights else self._checked(self.model.open(self.options))

    def _checked(self, responder: Opened, engine: Engine | None = None) -> Opened:
        described = {"name": self.model.name, "args": {}, **responder.describe()}
        self.policy.target.check(target_of(described, engine))
        return responder

    def _decided(self, reply: Reply) -> Reply:
        if reply.failure:
            raise HarnessError(f"The request failed: {reply.failure}")
        states, gate = None, self.policy.gate
        if gate and (read := getattr(reply, gate.reads)) is not None:
            states = read[None, list(gate.layers)].float().numpy()
        # An empty reply has no first token, and so a server gives it no confidence.
        confidence = np.array([reply.confidence if reply.text else 1], float)
        [decision] = [Decision(True)] if reply.refused else self.policy.decide(states, confidence)
        if decision.refused:
            reply = Reply(self.policy.refusal, confidence=reply.confidence)
        return replace(reply, states=None, mlp_inputs=None, **decision._asdict())


class _Pictures(dict[object, Picture]):
    def of(self, photo: PhotoLike) -> Picture:
        """The same object for the same photo."""
        key = id(photo) if isinstance(photo, Image) else photo
        return self.setdefault(key, partial(_open, photo))


def _is_chat(asked: Sequence[Any]) -> bool:
    return all(isinstance(message, Mapping) for message in asked)


def _open(photo: PhotoLike) -> Image:
    if isinstance(photo, Image):
        return photos.as_shown(photo.copy())
    try:
        if isinstance(photo, str) and (inline := cells.embedded(photo)):
            photo = inline.read()
        elif "://" in str(photo) and not isinstance(photo, bytes):
            raise InputError("nothing is downloaded. Give a path, or a data: URL")
        return photos.decode(
            photo if isinstance(photo, bytes) else Path(photo).expanduser().read_bytes()
        )
    except (OSError, InputError) as error:
        raise InputError(f"The photo cannot be used: {error}") from None
