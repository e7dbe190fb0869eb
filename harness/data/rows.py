"""The rows of a user's file, whatever its format, and which of its columns holds what."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.data.items import Photo
from harness.errors import InputError, listing

USUAL = {
    "id": ("id", "question_id", "questionid"),
    "image": ("image", "decoded_image", "image_path", "img", "images", "image_1", "image1"),
    "question": ("question", "query", "problem"),
    "messages": ("messages",),
    "history": ("history",),
    "system": ("system", "system_prompt"),
    "answer": ("answer", "answers", "gold", "ground_truth", "gt_answer", "correct_answer"),
    "choices": ("choices", "options"),
    "reply": (
        *("response", "full_prediction", "prediction", "reply", "output", "model_answer"),
        *("model_output", "model_response", "pred", "completion", "generated_text", "generation"),
        *("text", "answer"),  # last, since question files have them too
    ),
}
PUBLISHED = {
    "id": ("index", "pid", "idx", "example_id"),
    "answer": ("correct_choice_idx", "gt", "target", "reference", "label"),
}
"""What data sets and other tools call them too. In a user's own table these are groups."""

PHOTO_IDS = ("image_path", "image_id", "imageid", "image_source", "img_id", "media_filename")
MODEL = ("model_id", "model", "model_name")
KNOWN = frozenset().union(*USUAL.values())
NAME_IT = "Name the right one with --task-args {}=COLUMN."


@dataclass(frozen=True, slots=True)
class Unclear:
    """A workbook's cell that no longer says what was typed into it. Using it is an error."""

    problem: str
    label: str = ""
    """Good enough to name a group."""


@dataclass(slots=True)  # A frozen one is slow to make, and VQA-v2 has 400,000.
class Row:
    origin: Path | str
    place: str
    """Such as `line 7`."""
    fields: Mapping[str, Any]
    """By `column_name`. Numbers are text, so that `007` and `2.50` stay as they were written.
    A photo that the table itself stores is a `Photo` with no name."""

    def value(self, name: str) -> Any:
        if isinstance(value := self.fields.get(name), Unclear):
            raise self.error(f"{name!r} {value.problem}")
        return value

    def text(self, *names: str) -> str:
        """The first of these fields that is filled in, trimmed; empty if none is."""
        for name in names:
            if (value := self.fields.get(name)) is None:
                continue
            if not isinstance(value, str) and isinstance(self.value(name), list | dict | Photo):
                raise self.error(f"{name!r} holds a list or an object. Give it one value.")
            if text := str(value).replace("\0", "").strip():
                return text if text.isascii() else well_formed(text)
        return ""

    def need(self, *names: str) -> str:
        if text := self.text(*names):
            return text
        filled = listing([name for name, value in self.fields.items() if value]) or "nothing"
        raise self.error(f"no {names[0]!r}, only {filled}. Fill it in or remove the row.")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.origin}, {self.place}: {problem}")


@lru_cache(1024)
def column_name(heading: str) -> str:
    """In lower case, with underscores for spaces."""
    return "_".join(heading.replace("\ufeff", "").lower().split())


def number_text(number: float) -> str:
    """Tables store whole numbers as floats too, and a missing one as NaN."""
    if isinstance(number, int) or number.is_integer():
        return str(int(number))
    return f"{number:.15g}".replace("nan", "")


def well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no file or terminal can hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def check_column(origin: object, names: Sequence[str], present: Collection[str], fix: str) -> None:
    """That a table has a column by one of these names."""
    if not any(name in present for name in names):
        found = listing(list(present), 40)[:600]
        raise InputError(f"{origin} has no column {names[0]!r}, only {found!r}. {fix}".strip())


class Columns:
    def __init__(self, args: Mapping[str, Any]) -> None:
        self.named = {role: column_name(str(args[role])) for role in USUAL if role in args}

    def names(self, role: str, published: bool = False) -> tuple[str, ...]:
        if role in self.named:
            return (self.named[role],)
        usual = USUAL[role] + (PUBLISHED.get(role, ()) if published else ())
        return tuple(name for name in usual if name not in self.named.values())

    def find(self, role: str, present: Collection[str], published: bool = False) -> list[str]:
        return [name for name in self.names(role, published) if name in present]

    def check(self, origin: object, present: Collection[str], *needed: str) -> None:
        """A name that the user gave must exist, so that a slip is never taken for no column."""
        for role in (*needed, *(role for role in self.named if role != "reply")):
            check_column(origin, self.names(role), present, NAME_IT.format(role))
