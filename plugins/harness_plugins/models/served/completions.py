"""Reads a chat completion, in the shapes that compatible servers really send."""

import math
import re
from typing import Any, NamedTuple

from harness.data.rows import well_formed
from harness.requests import Reply

_FILTER = re.compile(
    r"content_?(filter|policy)|safety|prohibited_content|blocklist|spii|recitation|refusal"
    r"|guardrail|sensitive|moderation|data_?inspection_?failed|policy_?violation|invalid_prompt"
    r"|prompt_blocked",
    re.IGNORECASE,
)
# The filter is down or wrongly set up, and has judged nothing.
_FILTER_FAULT = re.compile(
    r"unavailable|timed?_?out|overload|limit|not_?found|invalid_(?!prompt)"
    r"|(filter|moderation|guardrail|service)_?(error|fail)",
    re.IGNORECASE,
)
# Providers that give no code. Whole phrases: an error may quote a prompt that speaks of safety.
_FILTER_MESSAGE = re.compile(
    r"blocked by content filtering policy|flagged as potentially violating|your input was flagged"
    r"|triggering azure openai's content management policy|ContentPolicyViolationError"
    r"|(as a result of|not allowed by) our safety system",
    re.IGNORECASE,
)
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class Completion(NamedTuple):
    reply: Reply
    ran_out_thinking: bool = False
    is_from_reasoning: bool = False


def read(body: Any) -> Completion:
    """Raises `ValueError` if it holds neither a reply nor a filter's verdict."""
    choice = _at(body, "choices", 0)
    message, finish = _at(choice, "message"), str(_at(choice, "finish_reason")).lower()
    content = _at(message, "content")
    refusal = _text(_at(message, "refusal")) or _text(content, "refusal")
    error = _at(body, "error") or _at(choice, "error")
    refused = bool(
        refusal or _is_filter_code(finish, _at(choice, "native_finish_reason")) or is_filter(error)
    )
    if not refused and (not isinstance(message, dict) or finish in _BROKEN_OFF):
        raise ValueError(complaint(error or "no completion"))
    text = well_formed(_text(content) or refusal).strip()
    reasoning = _text(_at(message, "reasoning_content") or _at(message, "reasoning")).strip()
    truncated = finish in ("length", "max_tokens")
    # A reasoning parser that finds no end of thoughts files the whole answer under them.
    is_from_reasoning = bool(reasoning) and not (text or truncated or refused)
    if is_from_reasoning:
        text, reasoning = well_formed(reasoning), ""
    shows_thoughts = "think>" in text or bool(reasoning)
    hides_thoughts = _at(body, "usage", "completion_tokens_details", "reasoning_tokens")
    confidence = _confidence(_at(choice, "logprobs", "content"), shows_thoughts)
    return Completion(
        Reply(text, confidence=confidence if text else None, truncated=truncated, refused=refused),
        truncated and bool(shows_thoughts or hides_thoughts or not text),
        is_from_reasoning,
    )


def is_filter(error: Any, status: int = 200) -> bool:
    """Whether a content filter refused the request. An outage or a rate limit is no verdict."""
    codes = (_at(error, "code"), _at(error, "type"), _at(error, "innererror", "code"))
    says_so = _is_filter_code(*codes) or bool(_FILTER_MESSAGE.search(str(error)))
    return says_so and status in (200, 400, 403, 422, 451)


def _is_filter_code(*codes: Any) -> bool:
    return any(_FILTER.search(c) and not _FILTER_FAULT.search(c) for c in map(str, codes))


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
