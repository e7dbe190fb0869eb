"""A reply that only counts on, as in "51 52 53 …", is a loop in which nothing repeats exactly."""

import re

ROUNDS, LONGEST_ROUND = 32, 80


def is_counting(text: str) -> bool:
    """Whether all but its first tenth is one stretch over and over, apart from its numbers.

    It must fill the reply, so that a column of figures in a longer one is spared.
    """
    if len(text) < 2 * ROUNDS:
        return False
    shape = re.sub(r"\d+", "0", text)
    rest = shape[len(shape) // 10 :]
    periods = range(1, min(len(rest) // ROUNDS, LONGEST_ROUND) + 1)
    return "0" in rest and any(rest[period:] == rest[:-period] for period in periods)
