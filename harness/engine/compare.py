"""Holds the shared path's replies against the plain path's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from harness.data.messages import Message, single_turn
from harness.engine import hardware, plain
from harness.engine.adapter import Adapter
from harness.engine.shared import SharedPath
from harness.errors import HarnessError
from harness.requests import Intervention, Reply, Request, Steer

# The largest relative error in a layer's state that rounding explains.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.08}
INNER_TOKENS = 2.5  # Times that, for tokens inside the prompt: no outlier channels dilute theirs.
PUSH = Intervention(
    "push", "h + α|h|r", lambda h, r, alpha: h + alpha * h.norm(dim=-1, keepdim=True) * r
)
SAMPLED = 8  # From each prompt's photo, and again from its text.
OUTLIER_SHARE = 0.01
"""Trained models have a few channels far larger than the rest, which would hide any error."""


def probe_photo(width: int, height: int) -> Callable[[], Image.Image]:
    """Coloured patches, fixed by the size."""
    patches = np.random.RandomState(width).randint(256, size=(6, 6, 3), dtype=np.uint8)
    return partial(Image.fromarray(patches).resize, (width, height), Image.Resampling.BICUBIC)


def quick_disagreement(shared: SharedPath) -> str | None:
    """For the start of every run: two photos, a steered request, and one that shares a prefix."""
    # Long and narrow, so that processors make several tiles, but few.
    wide, tall = probe_photo(700, 180), probe_photo(150, 600)
    requests = [Request(single_turn("What is it?", p), 3, keep_states=True) for p in (wide, tall)]
    text = shared.adapter.config.get_text_config()
    depth, width = text.num_hidden_layers, text.hidden_size
    direction = np.random.RandomState(0).normal(0, width**-0.5, (depth, width)).astype(np.float32)
    requests.append(replace(requests[0], steer=Steer(direction, (depth // 2,), 0.5, PUSH)))
    longer = Request(single_turn("What is the colour of the patch on the left?", wide), 3)
    return disagreement(shared, requests, beside=[longer])


def several_photos_disagreement(shared: SharedPath) -> str | None:
    """A processor may join photos in ways of its own, side by side and across turns."""
    wide, tall = probe_photo(700, 180), probe_photo(150, 600)
    earlier = *single_turn("Which is wider?", wide, tall), Message("assistant", ("The first.",))
    messages = *earlier, Message("user", ("And this?", probe_photo(200, 200)))
    return disagreement(shared, [Request(messages, 3, keep_states=True)])


def disagreement(
    shared: SharedPath, requests: Sequence[Request], beside: Sequence[Request] = ()
) -> str | None:
    """Why the shared path cannot stand in for the plain one on `requests`, if it cannot."""
    adapter = shared.adapter
    tolerance, expected = TOLERANCES[adapter.model.dtype], []
    try:
        samples = TokenSamples(adapter)
        for request in requests:
            inputs = plain.inputs_of(adapter, request)
            with samples.taken_from(inputs["input_ids"][0]):
                expected.append(plain.generate(adapter, inputs, request))
        with samples.looked_for():
            replies = shared.answer([*requests, *beside])
    except Exception as error:  # A model that the engine cannot drive may fail in any way.
        if hardware.is_out_of_memory(error):
            raise HarnessError(
                "The device has room for the weights, but not for one photo. Stop what else is "
                "using it, or use a smaller checkpoint or fewer tiles."
            ) from None
        return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    for reply, (plain_reply, logits) in zip(replies, expected, strict=False):
        reason = _difference(reply, plain_reply, logits, tolerance)
        if reason := reason or logits_disagreement(adapter, plain_reply, logits):
            return reason
    errors = samples.errors()
    if not errors.max() <= INNER_TOKENS * tolerance:
        return f"the prompt's tokens differ by {errors.max():.2%} at layer {int(errors.argmax())}"
    return None


@torch.inference_mode()
def logits_disagreement(adapter: Adapter, reply: Reply, logits: Tensor) -> str | None:
    """How far `adapter.logits` is from the plain path's `logits` for `reply`, if too far."""
    assert reply.states is not None
    error = relative_error(adapter.logits(reply.states[-1:]).cpu(), logits[:1]).item()
    return None if error <= TOLERANCES[adapter.model.dtype] else f"logits differ by {error:.2%}"


def relative_error(actual: Tensor | None, expected: Tensor | None) -> Tensor:
    """By layer, for states `[layers, width]`."""
    if actual is None or expected is None:
        raise ValueError("both replies must keep their states")
    error: Tensor = (actual.float() - expected.float()).norm(dim=-1) / expected.float().norm(dim=-1)
    return error


def _difference(reply: Reply, expected: Reply, logits: Tensor, tolerance: float) -> str | None:
    error = relative_error(reply.states, expected.states)
    if not error.max() <= tolerance:
        return f"states differ by {error.max():.2%} at layer {int(error.argmax())}"
    for scores, ours, theirs in zip(logits, reply.tokens, expected.tokens, strict=False):
        if ours != theirs:
            is_near_tie = scores[theirs] - scores[ours] <= 3 * tolerance * scores.std()
            return None if is_near_tie else f"it says {reply.text!r} for {expected.text!r}"
    return None


class TokenSamples:
    """Compares the two paths inside the prompt, where a fault in a photo's features is plainest.

    At the last position such a fault is one term of an average, and can be smaller than bfloat16's
    rounding. So the plain path gives the states of a few tokens of the photo and of the text, and
    the shared path must come near each, wherever it has packed that token.
    """

    def __init__(self, adapter: Adapter) -> None:
        self.blocks, self.image_token = adapter.blocks, adapter.config.image_token_id
        self.states: list[list[Tensor]] = [[] for _ in self.blocks]  # By layer, then by prompt.
        self.nearest: list[list[Tensor]] = [[] for _ in self.blocks]  # By layer, then by pass.

    def taken_from(self, ids: Tensor) -> AbstractContextManager[None]:
        """Around the plain path's run of one prompt."""
        is_image = ids == self.image_token
        kinds = [mask.nonzero()[:, 0] for mask in (is_image, ~is_image) if mask.any()]
        places = torch.cat([k[torch.linspace(0, len(k) - 1, SAMPLED).long()] for k in kinds])

        def keep(layer: int, hidden: Tensor) -> None:
            if len(hidden) == len(ids):  # Not a step of the reply.
                self.states[layer].append(hidden[places.to(hidden.device)].float())

        return self._watching(keep)

    def looked_for(self) -> AbstractContextManager[None]:
        """Around the shared path's run of them all."""

        def search(layer: int, hidden: Tensor) -> None:
            wanted = torch.cat(self.states[layer]).to(hidden.device)
            width = wanted.shape[1]
            ordinary = wanted.abs().mean(0).argsort()[: width - 1 - int(width * OUTLIER_SHARE)]
            wanted, found = wanted[:, ordinary], hidden[:, ordinary].float()
            best = found[(found.square().sum(1) - 2 * wanted @ found.T).argmin(1)]
            self.nearest[layer].append((best - wanted).norm(dim=1) / wanted.norm(dim=1))

        return self._watching(search)

    def errors(self) -> Tensor:
        """By layer, the median error of the photo or text that fares worst."""
        nearest = torch.stack([torch.stack(passes).amin(0).cpu() for passes in self.nearest])
        medians: Tensor = nearest.unflatten(1, (-1, SAMPLED)).median(-1).values
        return medians.amax(1)

    @contextmanager
    def _watching(self, see: Callable[[int, Tensor], None]) -> Iterator[None]:
        """Shows `see` what enters each block, as `[tokens, width]`."""

        def hook(layer: int, _: Any, args: Any, kwargs: Any) -> None:
            see(layer, (args[0] if args else kwargs["hidden_states"]).flatten(end_dim=-2))

        with ExitStack() as hooks:
            for layer, block in enumerate(self.blocks):
                watch = partial(hook, layer)
                hooks.enter_context(block.register_forward_pre_hook(watch, with_kwargs=True))
            yield
