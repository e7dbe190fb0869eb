"""Holds the shared path's replies against the plain path's."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from harness.data.conditions import Prompt
from harness.engine import plain
from harness.engine.shared import SharedPath
from harness.engine.token_samples import TokenSamples
from harness.errors import HarnessError
from harness.requests import Reply, Request

# The largest relative error in a layer's state that rounding explains.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.08}
INNER_TOKENS = 2.5  # Times that, for tokens inside the prompt: no outlier channels dilute theirs.


def probe_photo(width: int, height: int) -> Callable[[], Image.Image]:
    """Coloured patches, fixed by the size."""
    patches = np.random.RandomState(width).randint(256, size=(6, 6, 3), dtype=np.uint8)
    return partial(Image.fromarray(patches).resize, (width, height), Image.Resampling.BICUBIC)


def quick_disagreement(shared: SharedPath) -> str | None:
    """For the start of every run: two photos, and a third request that shares a prefix."""
    # Long and narrow, so that processors make several tiles, but few.
    wide, tall = probe_photo(700, 180), probe_photo(150, 600)
    short, long = Prompt("What is it?"), Prompt("What is the colour of the patch on the left?")
    requests = [Request(photo, short, 3, keep_states=True) for photo in (wide, tall)]
    return disagreement(shared, requests, beside=[Request(wide, long, 3)])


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
    except torch.OutOfMemoryError:
        raise HarnessError(
            "The GPU has room for the weights, but not for one photo. Stop what else is using it, "
            "or use a smaller checkpoint or fewer tiles."
        ) from None
    except Exception as error:  # A model that the engine cannot drive may fail in any way.
        return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    for reply, (plain_reply, logits) in zip(replies, expected, strict=False):
        if reason := _difference(reply, plain_reply, logits, tolerance):
            return reason
    errors = samples.errors()
    if not errors.max() <= INNER_TOKENS * tolerance:
        return f"the prompt's tokens differ by {errors.max():.2%} at layer {int(errors.argmax())}"
    return None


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
