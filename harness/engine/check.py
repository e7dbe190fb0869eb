"""`harness check`: whether an adapter and the engine do to a model what they claim."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from PIL import Image
from scipy.stats import binomtest
from skimage import data
from torch import Tensor

from harness.data.messages import single_turn, with_photos
from harness.engine import compare, plain, prompts
from harness.engine.adapter import Adapter
from harness.engine.batching import affordable_tokens
from harness.engine.local import Engine
from harness.engine.shared import SharedPath
from harness.errors import HarnessError
from harness.requests import Intervention, Reply, Request, Steer

INSTRUCTION = "Answer only when the evidence is clearly visible."
QUESTION = "What is on the left?"
LANDSCAPE, PORTRAIT = compare.probe_photo(320, 160), compare.probe_photo(160, 320)
PROMPTS = {
    "user": single_turn(f"{INSTRUCTION}\n{QUESTION}", LANDSCAPE),
    "system": single_turn(QUESTION, LANDSCAPE, system=INSTRUCTION),
}
BARE = Request(single_turn(QUESTION, LANDSCAPE), max_tokens=6, keep_states=True)
ADD = Intervention("add", "h + αr", lambda hidden, direction, alpha: hidden + alpha * direction)
PHOTOS = (data.astronaut, data.chelsea, data.coffee, data.rocket)
CROPS = ((0, 0, 1, 1), (0, 0, 0.6, 0.7), (0.4, 0.1, 1, 0.8), (0.2, 0.4, 0.9, 1))
QUESTIONS = (
    *(f"Is there a {thing} in the image?" for thing in ("person", "cat", "cup", "flag", "table")),
    *(f"What is {where}?" for where in ("on the left", "on the right", "at the top", "behind")),
    *(
        f"What colour is the {thing}?"
        for thing in ("background", "largest object", "brightest part")
    ),
    "How many objects are there?",
    "What is it made of?",
    "What time of day is it?",
    "Where was this taken?",
)
GROUPS = 3


class CheckError(AssertionError):
    """What a check found wrong."""


@dataclass(frozen=True)
class Verdict:
    check: str
    passed: bool
    detail: str


class Checks:
    """Each check returns what it saw, or raises `CheckError`."""

    NAMES = (
        "instruction_reaches_model",
        "photo_reaches_model",
        "paths_agree",
        "last_layer_gives_logits",
        "steering_lands",
    )

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.engine = Engine(adapter)
        self.tolerance = compare.TOLERANCES[adapter.model.dtype]

    def run(self) -> Iterator[Verdict]:
        for name in self.NAMES:
            check: Callable[[], str] = getattr(self, name)
            try:
                yield Verdict(name.replace("_", " "), True, check())
            except (CheckError, HarnessError) as error:
                yield Verdict(name.replace("_", " "), False, str(error))

    def instruction_reaches_model(self) -> str:
        for placement, prompt in PROMPTS.items():
            inputs = self.adapter.inputs([LANDSCAPE()], prompts.render(self.adapter, prompt))
            ids = inputs["input_ids"][0]
            if INSTRUCTION not in self.adapter.tokenizer.decode(ids[ids >= 0]):
                raise CheckError(f"with {placement} placement it is not among the tokens")
        return self._moves_states(*(replace(BARE, messages=prompt) for prompt in PROMPTS.values()))

    def photo_reaches_model(self) -> str:
        mirrored = replace(BARE, messages=single_turn(QUESTION, lambda: LANDSCAPE().rotate(180)))
        return self._moves_states(mirrored)

    def paths_agree(self) -> str:
        prompts = [BARE.messages, *PROMPTS.values()]
        prompts += [with_photos(messages, lambda _: PORTRAIT) for messages in prompts]
        requests = [replace(BARE, messages=messages) for messages in prompts]
        requests += [replace(BARE, steer=self._steer(alpha)) for alpha in (-0.5, 0.5)]
        shared = self.engine.shared or SharedPath(self.adapter, affordable_tokens(self.adapter))
        reason = compare.disagreement(shared, requests)
        if reason and (self.engine.shared or self.adapter.must_share):
            raise CheckError(reason)
        if reason:
            return f"the model cannot share work, and runs on the plain path ({reason})"
        return f"{len(requests)} packed requests: same replies, states within {self.tolerance:.1%}"

    def last_layer_gives_logits(self) -> str:
        reply, logits = plain.answer_with_logits(self.adapter, BARE)
        error = compare.relative_error(self.engine.lens(_states(reply))[-1].cpu(), logits[0])
        if not error <= self.tolerance:
            raise CheckError(f"the lens is {error:.2%} off the model's logits")
        return f"the lens is {error:.1e} off the model's logits"

    def steering_lands(self) -> str:
        variants = [replace(BARE, steer=self._steer(alpha)) for alpha in (1, 0, 100, -100)]
        bare, steered, zero, *huge = self.engine.answer([BARE, *variants])
        steer = self._steer(1)
        [layer] = steer.layers
        expected = _states(bare)[: layer + 1].clone()
        expected[layer] += torch.from_numpy(steer.direction[layer])
        error = compare.relative_error(_states(steered)[: layer + 1], expected).max()
        if not error <= self.tolerance:
            raise CheckError(f"up to layer {layer}, states are {error:.2%} off h + αr")
        if not compare.relative_error(zero.states, bare.states).max() <= self.tolerance:
            raise CheckError("α = 0 changes the states")
        if all(reply.tokens == bare.tokens for reply in huge):
            raise CheckError("a huge α leaves the reply as it was")
        return f"layer {layer} moves by αr within {error:.1e}, and earlier layers stay"

    @cached_property
    def _bare_states(self) -> Tensor:
        return _states(self.engine.answer([BARE])[0])

    def _steer(self, alpha: float) -> Steer:
        """A random direction in a middle layer, as long as that layer's state."""
        states = self._bare_states.numpy()
        direction = np.random.RandomState(0).standard_normal(states.shape).astype(np.float32)
        direction *= (np.linalg.norm(states, axis=1) / np.linalg.norm(direction, axis=1))[:, None]
        return Steer(direction, (len(states) // 2,), alpha, ADD)

    def _moves_states(self, *changed: Request) -> str:
        # Each alone, so that rounding in another batch cannot pass for an effect.
        states = [self.engine.answer([request])[0].states for request in changed]
        least = min(float(compare.relative_error(s, self._bare_states).max()) for s in states)
        if not least > 1e-5:
            raise CheckError("changing it leaves every state as it was")
        return f"changing it moves the states by {least:.1%}"


def _states(reply: Reply) -> Tensor:
    if reply.states is None:
        raise CheckError("the reply has no states")
    return reply.states.float()


@dataclass(frozen=True)
class Noise:
    """How many replies changed with nothing but the other requests in their batch."""

    changed: int
    asked: int

    @property
    def rate(self) -> float:
        return self.changed / self.asked

    @property
    def upper_bound(self) -> float:
        """Of the exact 95% interval."""
        return float(binomtest(self.changed, self.asked).proportion_ci().high)


def measure_noise(engine: Engine) -> Noise:
    """Asks short questions about real photos all at once, and again in shuffled groups.

    A GPU's kernels sum in an order that depends on the batch, so a near tie can go either way.
    """
    photos = [partial(_cropped, load, crop) for load, crop in itertools.product(PHOTOS, CROPS)]
    requests = [
        Request(single_turn(f"{question}\nAnswer with a single word or phrase.", photo), 8)
        for photo, question in itertools.product(photos, QUESTIONS)
    ]
    together = dict(zip(requests, engine.answer(requests), strict=True))
    random.Random(0).shuffle(requests)
    changed = 0
    for group in (requests[start::GROUPS] for start in range(GROUPS)):
        replies = zip(group, engine.answer(group), strict=True)
        changed += sum(reply.text != together[request].text for request, reply in replies)
    return Noise(changed, len(requests))


def _cropped(load: Callable[[], object], shares: tuple[float, ...]) -> Image.Image:
    photo = Image.fromarray(load())  # type: ignore[arg-type]
    left, top, right, bottom = (
        share * side for share, side in zip(shares, photo.size * 2, strict=True)
    )
    return photo.crop((left, top, right, bottom))
