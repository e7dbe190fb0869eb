"""Refuses a table whose questions would be asked without their conversation."""

import re
from collections.abc import Sequence
from typing import Any

from harness.data.cells import EMPTY, as_list
from harness.data.rows import Row

_COLUMN = re.compile(
    r"(?:(?:chat|conversation|dialog|dialogue|message|previous|prior)[_-]?)?"
    r"(?:history|messages|conversations?|dialog(?:ue)?s?)|(?:previous|prior)[_-]?turns"
    r"|system|(?:system|sys|developer)[_-]?(?:prompt|message|msg|instruction)s?"
)
_TURN = re.compile(r"""\[\s*\{.*["'](?:role|from)["']: ?["'](?:user|human|system)["']""", re.DOTALL)


def refuse_conversations(rows: Sequence[Row], unused: Sequence[str], asked: Sequence[str]) -> None:
    for name in unused:
        is_named = _COLUMN.fullmatch(name)
        for row in rows:
            value = row.fields.get(name)
            if (is_named or _TURN.match(str(value))) and _says_more(value, row.text(*asked)):
                raise row.error(
                    f"{name!r} holds part of a conversation, which the model would not be given. "
                    "Put it into the question and remove the column, or rename it if it is a group."
                )


def _says_more(value: Any, question: str) -> bool:
    """Whether it is more than the question and its answer again."""
    turns = [turn for turn in as_list(value) if turn and turn not in EMPTY]
    if 0 < len(turns) <= 2 and isinstance(turns[0], dict):
        return question not in str(turns[0])
    return bool(turns)
