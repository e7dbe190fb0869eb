"""Whether a reply ends by going round and round."""

import re

from harness.data.counting import is_counting

# Read backwards: a stretch that comes four times, with 48 bytes or more of repetition.
_LOOP = re.compile(rb"(?=(.{48}))(.{1,4096}?)(?=\1)\2{3}", re.DOTALL)
_SHORT_LOOP = re.compile(r"(\S.{0,80}?)(?:\s*\1){3,}", re.DOTALL)


def is_loop(reply: str) -> bool:
    """Also a short reply that is mostly one phrase, as under a low token limit."""
    text = reply.strip()
    # Long enough to spare "1111" and "ha ha ha ha".
    if not 15 <= len(text) <= 1000:
        return ends_in_loop(text)
    looped = max((len(loop[0]) for loop in _SHORT_LOOP.finditer(text)), default=0)
    return looped >= max(15, len(text) / 2) or ends_in_loop(text)


def ends_in_loop(text: str) -> bool:
    """It holds for a reply that the engine stopped as a loop, whatever came before the loop."""
    # The cut may fall inside a character.
    return bool(_LOOP.match(text.rstrip("\ufffd").encode(errors="ignore")[::-1])) or is_counting(
        text
    )
