"""The failures that a user is told about in one line, without a traceback."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

# Besides ASCII's control characters, those that turn the direction of the text around them.
_BLANKED = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


class HarnessError(Exception):
    """The run cannot go on. The command exits with status 1."""


class InputError(HarnessError):
    """Bad usage or input; the message names the cause and the fix. Status 2."""


class UnfinishedError(HarnessError):
    """Part of the work is undone. The rest is reported, and `result` holds that report."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return InputError(f"Unknown {kind} {name!r}. {hint}Choose from: {', '.join(choices)}.")


def listing(names: Sequence[str], most: int = 10) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def refuse_repeats(kind: str, names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Each {kind} needs a name of its own; repeated: {listing(repeated)}.")


def one_line(text: str) -> str:
    """Without line breaks, half surrogate pairs, or codes that a terminal would obey."""
    return _BLANKED.sub(" ", text).strip().encode(errors="replace").decode()
