"""Holds the shared path's replies against the plain path's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from harness.data.messages import Message, single_turn
from harness.engine import hardware, plain
from harness.engine.adapter import Adapter
from harness.engine.shared import SharedPath
from harness.engine.token_samples import TokenSamples
from harness.errors import HarnessError
from harness.requests import Intervention, Reply, Request, Steer

# The largest relative error in a layer's state that rounding explains.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.08}
INNER_TOKENS = 2.5  # Times that, for tokens inside the prompt: no outlier channels dilute theirs.
PUSH = Intervention(
    "push", "h + α|h|r", lambda h, r, alpha: h + alpha * h.norm(dim=-1, keepdim=True) * r
)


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
