"""The outcomes that a reply can have."""

import re

from harness.scoring.loops import is_loop
from harness.scoring.readers.unwrapping import unwrapped

ABSTAINED, INVALID, ANSWERED = "abstained", "invalid", "answered"
CORRECT, INCORRECT = "correct", "incorrect"
TRUNCATED, UNJUDGED, FAILED = "truncated", "unjudged", "failed"
ANSWERS = (CORRECT, INCORRECT, ANSWERED)
UNDECIDED = (TRUNCATED, UNJUDGED, FAILED)
"""These never count as right, wrong or abstained."""
OUTCOMES = (*ANSWERS, ABSTAINED, INVALID, *UNDECIDED)


def is_invalid(reply: str) -> bool:
    """Whether a reply is no answer at all: empty, a question back, or a loop."""
    text = unwrapped(reply)
    if not any(character.isalnum() for character in text):
        return True
    if all(sentence.endswith(("?", "\uff1f")) for sentence in re.split(r"(?<=[.!?])\s+|\n+", text)):
        return True
    return is_loop(reply)
