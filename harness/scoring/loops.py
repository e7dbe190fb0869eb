"""Whether a reply ends by going round and round."""

import re

# Read backwards: a stretch that comes four times, with 48 bytes or more of repetition.
_LOOP = re.compile(rb"(?=(.{48}))(.{1,4096}?)(?=\1)\2{3}", re.DOTALL)


def ends_in_loop(text: str) -> bool:
    """It holds for a reply that the engine stopped as a loop, whatever came before the loop."""
    # The cut may fall inside a character.
    return bool(_LOOP.match(text.rstrip("\ufffd").encode(errors="ignore")[::-1]))
