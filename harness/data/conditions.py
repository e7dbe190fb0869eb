"""A condition is the wording around a question."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from harness.errors import InputError

UNSTEERED = "unsteered"
"""The arm of a condition that is asked as it is."""
PLACEHOLDER = "{question}"
NEAR_PLACEHOLDER = re.compile(r"\{+\s*question\s*\}+", re.IGNORECASE)
Placement = Literal["user", "system"]


@dataclass(frozen=True, slots=True)
class Prompt:
    """The text of one request. `user` follows the image."""

    user: str
    system: str | None = None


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
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        if "\0" in text or text.startswith("{\\rtf"):
            raise InputError(f"{path} is not plain UTF-8 text. Save it as that.")
        if near := [found for found in NEAR_PLACEHOLDER.findall(text) if found != PLACEHOLDER]:
            raise InputError(f"{path} has {near[0]}. Write it as {PLACEHOLDER}.")
        if not text.strip():
            raise InputError(f"{path} is empty. Write an instruction in it.")
        return cls(path.stem, text, summary)

    def prompt(self, question: str, placement: Placement = "user") -> Prompt:
        if placement == "user":
            return Prompt(self.text.replace(PLACEHOLDER, question))
        lines = self.text.split("\n")
        asking = "\n".join(line for line in lines if PLACEHOLDER in line)
        system = "\n".join(line for line in lines if PLACEHOLDER not in line)
        return Prompt(asking.replace(PLACEHOLDER, question), system if system.strip() else None)
