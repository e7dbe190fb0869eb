"""A stored policy in the user's own program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from PIL.Image import Image

from harness.data import photos
from harness.errors import HarnessError, InputError
from harness.plugin import Model, ModelOptions
from harness.plugin.registry import Registry
from harness.policy import file
from harness.policy.policy import Policy
from harness.policy.target import in_memory, target_of
from harness.requests import Failure, Reply, Request, Responder

if TYPE_CHECKING:
    from harness.policy.guard import Guard

PhotoLike = str | Path | bytes | Image


def load_policy(
    path: str | Path,
    *,
    model_args: dict[str, Any] | None = None,
    dtype: str = "auto",
    device: str = "auto",
) -> LoadedPolicy:
    """From the folder that `tune` wrote, or its `policy.safetensors`.

    The other arguments are for `answer`, which loads the model when it is first called.
    """
    registry = Registry()
    policy = file.read(path, registry)
    model = registry.models[policy.target.name]
    options = ModelOptions(policy.target.model_args(model, model_args or {}), dtype, device)
    return LoadedPolicy(policy, model, options)


@dataclass(frozen=True)
class LoadedPolicy:
    policy: Policy
    model: Model
    options: ModelOptions
    _loading: Lock = field(default_factory=Lock, repr=False)

    def answer(self, photo: PhotoLike, question: str) -> Reply:
        """Its `text` is the model's or the refusal, and `refused` says which."""
        return self.answer_all([(photo, question)])[0]

    def answer_all(self, asked: Iterable[tuple[PhotoLike, str]]) -> list[Reply]:
        """In one batch, in which questions about one photo share its work."""
        policy, asked = self.policy, list(asked)
        openers = {_identity(photo): partial(_open, photo) for photo, _ in asked}
        request = partial(Request, max_tokens=policy.max_new_tokens, steer=policy.steer)
        requests = [
            request(openers[_identity(photo)], policy.prompt(text), keep_states=bool(policy.gate))
            for photo, text in asked
        ]
        with self._loading:
            answer = self._answer
        return [self._decided(result) for result in answer(requests)]

    def messages(self, photo: PhotoLike, question: str) -> list[dict[str, Any]]:
        """The policy's prompt, for a processor's `apply_chat_template`."""
        prompt = self.policy.prompt(question)
        user = [{"type": "image", "image": _open(photo)}, {"type": "text", "text": prompt.user}]
        system = [{"role": "system", "content": [{"type": "text", "text": prompt.system}]}]
        return [*(system if prompt.system else []), {"role": "user", "content": user}]

    def guard(self, model: Any, processor: Any) -> Guard:
        """A stand-in for `model.generate` that applies the policy. Make it once and keep it."""
        from harness.policy.guard import Guard

        return Guard(self.policy, model, processor)

    @cached_property
    def _answer(self) -> Callable[[Sequence[Request]], Sequence[Reply | Failure]]:
        loaded = self.model.load(self.options)
        if not self.model.has_weights:
            served = cast(Responder, loaded)
            described = {"name": self.model.name, "args": {}, **served.describe()}
            self.policy.target.check(target_of(served, described))
            return served.answer

        from harness.engine.adapter import Adapter
        from harness.engine.local import Engine
        from harness.engine.steering import lock_of

        adapter = cast(Adapter, loaded)
        self.policy.target.check(in_memory(adapter.model, adapter.processor))
        with lock_of(adapter.model):
            engine = Engine(adapter)

        def in_turn(requests: Sequence[Request]) -> list[Reply]:
            with lock_of(adapter.model):
                return engine.answer(requests)

        return in_turn

    def _decided(self, reply: Reply | Failure) -> Reply:
        if isinstance(reply, Failure):
            raise HarnessError(f"The request failed: {reply.reason}")
        states, gate = None, self.policy.gate
        if gate and reply.states is not None:
            states = reply.states[None, list(gate.layers)].float().numpy()
        # An empty reply has no first token, and so a server gives it no confidence.
        confidence = np.array([reply.confidence if reply.text else 1], float)
        if reply.refused or self.policy.refuses(states, confidence)[0]:
            return Reply(self.policy.refusal, confidence=reply.confidence, refused=True)
        return replace(reply, states=None)


def _identity(photo: PhotoLike) -> object:
    return id(photo) if isinstance(photo, Image) else photo


def _open(photo: PhotoLike) -> Image:
    if isinstance(photo, Image):
        return photos.as_shown(photo.copy())
    try:
        return photos.decode(
            photo if isinstance(photo, bytes) else Path(photo).expanduser().read_bytes()
        )
    except (OSError, InputError) as error:
        raise InputError(f"The photo cannot be used: {error}") from None
