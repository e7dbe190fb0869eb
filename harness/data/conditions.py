"""A condition is the wording around a question."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from harness.data.messages import Conversation, Message
from harness.errors import InputError

UNSTEERED = "unsteered"
"""The arm of a condition that is asked as it is."""
PLACEHOLDER = "{question}"
NEAR_PLACEHOLDER = re.compile(r"\{+\s*question\s*\}+", re.IGNORECASE)
Placement = Literal["user", "system"]


@dataclass(frozen=True)
class Condition:
    name: str
    text: str
    """The user turn. Without `{question}` it is an instruction put before the default turn."""
    summary: str = ""
    is_default: bool = False
    """Whether it is the turn that follows a bare instruction."""

    @classmethod
    def from_file(cls, path: Path, summary: str = "") -> Self:
        try:
            text = path.read_text(encoding="utf-8-sig").removesuffix("\n")
        except (FileNotFoundError, IsADirectoryError):
            raise InputError(f"The condition file {path} does not exist.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        if "\0" in text or text.startswith("{\\rtf"):
            raise InputError(f"{path} is not plain UTF-8 text. Save it as that.")
        if near := [found for found in NEAR_PLACEHOLDER.findall(text) if found != PLACEHOLDER]:
            raise InputError(f"{path} has {near[0]}. Write it as {PLACEHOLDER}.")
        if not text.strip():
            raise InputError(f"{path} is empty. Write an instruction in it.")
        return cls(path.stem, text, summary)

    @property
    def instruction(self) -> str:
        """Its lines but the question's, which `system` placement moves."""
        return "\n".join(line for line in self.text.split("\n") if PLACEHOLDER not in line)

    def apply(self, messages: Conversation, placement: Placement = "user") -> Conversation:
        """Words the last message. A moved instruction follows any system prompt that is there."""
        *earlier, last = messages
        text = self.text
        if placement == "system":
            text = "\n".join(line for line in text.split("\n") if PLACEHOLDER in line)
        if placement == "system" and self.instruction.strip():
            if earlier and earlier[0].role == "system":
                earlier[0] = earlier[0].wrapped("", f"\n{self.instruction}")
            else:
                earlier.insert(0, Message("system", (self.instruction,)))
        before, _, after = text.partition(PLACEHOLDER)
        return *earlier, last.wrapped(before, after.replace(PLACEHOLDER, last.text))
