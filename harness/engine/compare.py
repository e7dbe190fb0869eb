"""Holds the shared path's replies against the plain path's."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from harness.data.conditions import Prompt
from harness.engine import plain
from harness.engine.adapter import Adapter
from harness.engine.shared import SharedPath
from harness.requests import Reply, Request

# The largest relative error in a layer's state that rounding explains.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.08}


def probe_photo(width: int, height: int) -> Callable[[], Image.Image]:
    """Coloured patches, fixed by the size."""
    patches = np.random.RandomState(width).randint(256, size=(6, 6, 3), dtype=np.uint8)
    return partial(Image.fromarray(patches).resize, (width, height), Image.Resampling.BICUBIC)


def quick_requests() -> list[Request]:
    photo = probe_photo(256, 64)  # Narrow, so that tiling processors make few tiles.
    questions = ("What is it?", "What is the colour of the patch on the left?")
    return [Request(photo, Prompt(question), 3, keep_states=True) for question in questions]


def disagreement(shared: SharedPath, requests: Sequence[Request]) -> str | None:
    """Why the shared path cannot stand in for the plain one on these requests, if it cannot."""
    try:
        replies = shared.answer(requests)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # A model that the engine cannot drive may fail in any way.
        return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    for request, reply in zip(requests, replies, strict=True):
        if reason := _difference(shared.adapter, request, reply):
            return reason
    return None


def relative_error(actual: Tensor | None, expected: Tensor | None) -> Tensor:
    """By layer, for states `[layers, width]`."""
    if actual is None or expected is None:
        raise ValueError("both replies must keep their states")
    error: Tensor = (actual.float() - expected.float()).norm(dim=-1) / expected.float().norm(dim=-1)
    return error


def _difference(adapter: Adapter, request: Request, reply: Reply) -> str | None:
    tolerance = TOLERANCES[adapter.model.dtype]
    expected, logits = plain.answer_with_logits(adapter, request)
    error = relative_error(reply.states, expected.states)
    if not error.max() <= tolerance:
        return f"states differ by {error.max():.2%} at layer {int(error.argmax())}"
    for scores, ours, theirs in zip(logits, reply.tokens, expected.tokens, strict=False):
        if ours != theirs:
            is_near_tie = scores[theirs] - scores[ours] <= 3 * tolerance * scores.std()
            return None if is_near_tie else f"it says {reply.text!r} for {expected.text!r}"
    return None
