"""Whether a reply ends by going round and round."""

import re

# Read backwards: a stretch that comes four times, with 48 bytes or more of repetition.
_LOOP = re.compile(rb"(?=(.{48}))(.{1,4096}?)(?=\1)\2{3}", re.DOTALL)
_SHORT_LOOP = re.compile(r"(\S.{0,80}?)(?:\s*\1){3,}", re.DOTALL)
ROUNDS, LONGEST_ROUND = 32, 80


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
    backwards = text.rstrip("\ufffd").encode(errors="ignore")[::-1]  # A cut may halve a character.
    return bool(_LOOP.match(backwards)) or is_counting(text)


def is_counting(text: str) -> bool:
    """As in "51 52 53 …": all but its first tenth is one stretch over and over, but for numbers.

    It must fill the reply, so that a column of figures in a longer one is spared.
    """
    if len(text) < 2 * ROUNDS:
        return False
    shape = re.sub(r"\d+", "0", text)
    rest = shape[len(shape) // 10 :]
    periods = range(1, min(len(rest) // ROUNDS, LONGEST_ROUND) + 1)
    return "0" in rest and any(rest[period:] == rest[:-period] for period in periods)
