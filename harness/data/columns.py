"""Which column of a table holds what: found by its usual names, or named in `--task-args`."""

from collections.abc import Collection, Mapping
from typing import Any

from harness.data.rows import MissingColumnError, column_name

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
        *("response", "prediction", "reply", "output", "model_answer", "model_output"),
        *("model_response", "pred", "completion", "generated_text", "text"),
    ),
}
PUBLISHED = {
    "id": ("index", "pid"),
    "answer": ("correct_choice_idx", "gt", "target", "reference", "label"),
}
"""What data sets and other tools call them too. In a user's own table these are groups."""

PHOTO_IDS = ("image_path", "image_id", "imageid", "image_source", "img_id")
MODEL = ("model_id", "model", "model_name")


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
            if not self.find(role, present):
                raise with_fix(MissingColumnError(origin, self.names(role)[:1], present), role)


def with_fix(error: MissingColumnError, role: str) -> MissingColumnError:
    error.args = (f"{error} Name the right one with --task-args {role}=COLUMN.",)
    return error
