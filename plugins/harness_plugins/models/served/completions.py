"""Reads a chat completion, in the shapes that compatible servers really send."""

import math
import re
from typing import Any, NamedTuple

from harness.data.rows import well_formed
from harness.requests import Reply

_FILTER = re.compile(
    r"content_?(filter|policy)|safety|prohibited_content|blocklist|spii|recitation|refusal"
    r"|guardrail|sensitive|moderation|data_?inspection_?failed|policyviolation",
    re.IGNORECASE,
)


class Completion(NamedTuple):
    reply: Reply
    ran_out_thinking: bool = False


def read(body: Any) -> Completion:
    """Raises `ValueError` if it holds neither a reply nor a filter's verdict."""
    choice = _at(body, "choices", 0)
    message, finish = _at(choice, "message"), str(_at(choice, "finish_reason")).lower()
    content = _at(message, "content")
    refusal = _text(_at(message, "refusal")) or _text(content, "refusal")
    refused = bool(
        refusal
        or _FILTER.search(f"{finish} {_at(choice, 'native_finish_reason')}")
        or is_filter(_at(body, "error"))
    )
    if not refused and (not isinstance(message, dict) or finish == "error"):
        raise ValueError(complaint(_at(body, "error") or _at(choice, "error") or "no completion"))
    text = well_formed(_text(content) or refusal).strip()
    shows_thoughts = "think>" in text or any(
        _at(message, name) for name in ("reasoning_content", "reasoning")
    )
    hides_thoughts = _at(body, "usage", "completion_tokens_details", "reasoning_tokens")
    truncated = finish in ("length", "max_tokens")
    confidence = _confidence(_at(choice, "logprobs", "content"), shows_thoughts)
    return Completion(
        Reply(text, confidence=confidence if text else None, truncated=truncated, refused=refused),
        truncated and bool(shows_thoughts or hides_thoughts or not text),
    )


def is_filter(error: Any) -> bool:
    """By the error's codes. Its message may quote a prompt, and prompts here speak of safety."""
    codes = (_at(error, "code"), _at(error, "type"), _at(error, "innererror", "code"))
    return any(_FILTER.search(code) for code in codes if isinstance(code, str))


def complaint(error: Any) -> str:
    return str(_at(error, "message") or _at(error, "detail") or error)


def _text(content: Any, kind: str = "text") -> str:
    """Content is a string, or a list of parts of which some are thoughts."""
    if not isinstance(content, list):
        return str(content) if kind == "text" and isinstance(content, str | int | float) else ""
    parts = (p if isinstance(p, dict) else {"text": p} for p in content)
    return "".join(_text(p.get(kind)) for p in parts if kind in str(p.get("type", "text")))


def _confidence(tokens: Any, shows_thoughts: bool) -> float | None:
    """The probability of the answer's first token, which comes after any thoughts."""
    if shows_thoughts and isinstance(tokens, list):
        texts = [str(_at(token, "token")).strip() for token in tokens]
        start = texts.index("</think>") + 1 if "</think>" in texts else len(texts)
        tokens = [token for token, text in zip(tokens[start:], texts[start:], strict=True) if text]
    logprob = _at(tokens, 0, "logprob")
    return math.exp(min(logprob, 0)) if isinstance(logprob, int | float) else None


def _at(value: Any, *path: str | int) -> Any:
    for step in path:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return None
    return value
