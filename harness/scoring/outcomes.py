"""The outcomes that a reply can have."""

import re

from harness.data.loops import is_loop
from harness.scoring.readers.unwrapping import unwrapped

ABSTAINED, INVALID, ANSWERED = "abstained", "invalid", "answered"
CORRECT, INCORRECT = "correct", "incorrect"
TRUNCATED, UNJUDGED, FAILED = "truncated", "unjudged", "failed"
ANSWERS = (CORRECT, INCORRECT, ANSWERED)
UNDECIDED = (TRUNCATED, UNJUDGED, FAILED)
"""These never count as right, wrong or abstained."""
OUTCOMES = (*ANSWERS, ABSTAINED, INVALID, *UNDECIDED)


def is_invalid(reply: str, may_ask_back: bool = False) -> bool:
    """Whether a reply is no answer at all: empty, a loop, or nothing but questions."""
    text = unwrapped(reply)
    if not any(character.isalnum() for character in text) or is_loop(reply):
        return True
    sentences = re.split(r"(?<=[.!?])\s+|\n+", text)
    return not may_ask_back and all(one.endswith(("?", "\uff1f")) for one in sentences)
