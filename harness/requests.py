"""What is asked of a model, and what comes back."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from harness.data.conditions import Condition
from harness.data.messages import Conversation, Picture, photos_in
from harness.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image
    from torch import Tensor

Layers = int | str | Sequence[int]


@dataclass(frozen=True)
class ModelOptions:
    args: Mapping[str, Any]
    """The parsed `--model-args`. An unknown key is an `InputError`."""
    dtype: str = "auto"
    device: str = "auto"


@dataclass(frozen=True)
class Intervention:
    name: str
    summary: str
    apply: Callable[[Tensor, Tensor, Tensor], Tensor]
    """`apply(hidden [rows, width], direction [rows, width], alpha [rows, 1])`, in float32."""


@dataclass(frozen=True, eq=False)
class Steer:
    """An edit to the outputs of `layers`, at the last prompt position and every later one."""

    direction: NDArray[np.float32]  # [layers, width]
    layers: tuple[int, ...]
    alpha: float
    intervention: Intervention


@dataclass(frozen=True)
class View:
    """What a model is shown in place of each of an item's photos."""

    name: str
    """Stored replies are found by it, so it must tell apart all that `change` depends on."""
    change: Callable[[Image], Image] | None = None
    fixed: Callable[[], Image] | None = None
    """One picture for all items, which is then encoded once."""

    def picture(self, photo: Picture) -> Picture:
        change = self.change
        return self.fixed or ((lambda: change(photo())) if change else photo)


def _grey() -> Image:
    import PIL.Image

    return PIL.Image.new("RGB", (640, 480), (128, 128, 128))


CLEAN, GREY = View("clean"), View("grey 640 × 480", fixed=_grey)


@dataclass(frozen=True)
class Variant:
    """One way to ask an item. Arms that come to the same request share its reply."""

    condition: Condition
    view: View = CLEAN
    steer: Steer | None = None
    banned: tuple[int, ...] = ()
    """Tokens that the reply may not start with."""
    draw: int | None = None
    """Its number among an arm's control draws, which the report averages."""


class Prompt(NamedTuple):
    user: str
    system: str | None


@dataclass(frozen=True, slots=True)
class Request:
    messages: Conversation
    max_tokens: int = 32
    steer: Steer | None = None
    banned: tuple[int, ...] = ()
    """Tokens that the reply may not start with."""
    keep_states: bool = False
    rendered: str | None = None
    """The messages in the chat template, where the caller has applied it."""

    @property
    def photos(self) -> tuple[Picture, ...]:
        return photos_in(self.messages)

    @property
    def image(self) -> Picture | None:
        """For a model that takes one photo at most."""
        if len(self.photos) > 1:
            raise InputError("This model's plugin takes one photo. Have it read `messages`.")
        return next(iter(self.photos), None)

    @property
    def prompt(self) -> Prompt:
        """For a model that takes one turn."""
        *earlier, user = self.messages
        if [message.role for message in earlier] not in ([], ["system"]):
            raise InputError("This model's plugin takes one turn. Have it read `messages`.")
        return Prompt(user.text, earlier[0].text if earlier else None)


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    tokens: tuple[int, ...] = ()
    """With the stop token, if one came."""
    confidence: float | None = None
    """The probability of the first token."""
    truncated: bool = False
    refused: bool = False
    """It was stopped from outside the model: by a provider's filter, or by a policy."""
    states: Tensor | None = None
    """Each block's output at the last prompt position, `[layers, width]`, on the CPU."""
    mlp_inputs: Tensor | None = None
    """Likewise what each block's MLP read, where the blocks have an `mlp`."""
    score: float | None = None
    """A policy's: how far its gate was above the threshold. It refuses above 0."""
    cause: str | None = None
    """Why a policy's gate refused: `absent`, `unknowable` or `spoilt`."""
    was_split: bool = False
    """Its unit ran out of memory and was divided, which may change rounding."""
    failure: str | None = None
    """Why no reply came. It is then never scored, and a resumed run asks again."""


class Failure(Reply):
    def __init__(self, reason: str) -> None:
        super().__init__("", failure=reason)

    @property
    def reason(self) -> str:
        return str(self.failure)


class Responder(Protocol):
    """A model that only replies, such as one behind a server."""

    def describe(self) -> Mapping[str, Any]:
        """What identifies the model, for `run.json`. Never a secret."""

    def answer(self, requests: Sequence[Request]) -> Sequence[Reply]:
        """One result for each request, in order."""


def parse_layers(layers: Layers, depth: int) -> tuple[int, ...]:
    """`24`, `12,18`, `20-24` or `all`."""
    if layers == "all":
        return tuple(range(depth))
    text = str(layers) if isinstance(layers, int | str) else ",".join(map(str, layers))
    chosen: set[int] = set()
    for part in text.split(","):
        span = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
        if not span or not int(span[1]) <= int(span[2] or span[1]) < depth:
            raise InputError(
                f"--layer {text} does not fit layers 0 to {depth - 1}. "
                "Give one, several (1,3 or 1-3), or all."
            )
        chosen.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return tuple(sorted(chosen))
