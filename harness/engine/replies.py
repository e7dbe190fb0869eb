"""What both paths make of generated tokens."""

from torch import Tensor

from harness.engine.adapter import Adapter
from harness.errors import HarnessError
from harness.requests import Reply


def make_reply(
    adapter: Adapter, tokens: list[int], confidence: float, states: Tensor | None
) -> Reply:
    truncated = tokens[-1] not in adapter.stop_tokens
    text = adapter.tokenizer.decode(tokens if truncated else tokens[:-1], skip_special_tokens=True)
    return Reply(text.strip(), tuple(tokens), confidence, truncated, states=states)


def not_a_number(adapter: Adapter) -> HarnessError:
    return HarnessError(
        f"{adapter.checkpoint.name} gave NaN or infinite logits in {adapter.model.dtype}. "
        "Try --dtype float32 or bfloat16, or a smaller --alpha."
    )
