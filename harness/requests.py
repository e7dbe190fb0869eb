"""What is asked of a model, and what comes back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from harness.data.conditions import Condition, Prompt

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image
    from torch import Tensor

    from harness.plugin import Intervention


@dataclass(frozen=True, eq=False)
class Steer:
    """An edit to the outputs of `layers`, at the last prompt position and every later one."""

    direction: NDArray[np.float32]  # [layers, width]
    layers: tuple[int, ...]
    alpha: float
    intervention: Intervention


@dataclass(frozen=True)
class View:
    """What a model is shown in place of an item's photo."""

    name: str
    """Stored replies are found by it, so it must tell apart all that `change` depends on."""
    change: Callable[[Image], Image] | None = None
    fixed: Callable[[], Image] | None = None
    """One picture for all items, which is then encoded once."""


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


@dataclass(frozen=True, slots=True)
class Request:
    image: Callable[[], Image] | None
    """Opens the photo. Requests that hold the same object share its features."""
    prompt: Prompt | str
    """A string is taken as already rendered by the chat template."""
    max_tokens: int = 32
    steer: Steer | None = None
    banned: tuple[int, ...] = ()
    """Tokens that the reply may not start with."""
    keep_states: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    tokens: tuple[int, ...] = ()
    """With the stop token, if one came."""
    confidence: float | None = None
    """The probability of the first token."""
    truncated: bool = False
    refused: bool = False
    """A provider refused the request."""
    states: Tensor | None = None
    """Each block's output at the last prompt position, `[layers, width]`, on the CPU."""
    was_split: bool = False
    """Its unit ran out of memory and was divided, which may change rounding."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A request that got no reply. It is never scored, and a resumed run tries it again."""

    reason: str


class Responder(Protocol):
    """A model that only replies, such as one behind a server."""

    def describe(self) -> Mapping[str, Any]:
        """What identifies the model, for `run.json`. Never a secret."""

    def answer(self, requests: Sequence[Request]) -> Sequence[Reply | Failure]:
        """One result for each request, in order."""
