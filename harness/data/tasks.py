"""A task: where its items come from, and how a reply to one is graded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.data.items import NO_PHOTO, Item


@dataclass(frozen=True)
class Source:
    """Where the user said that a task's data is."""

    data: Path | None = None
    images: Path | None = None
    hub_id: str | None = None
    """A Hub data set to read in place of the task's own."""
    args: Mapping[str, Any] = field(default_factory=dict)
    """The parsed `--task-args`."""
    needs_photos: bool = True
    """False where replies are only scored."""

    @property
    def sheet(self) -> str | None:
        return str(self.args["sheet"]) if "sheet" in self.args else None


@dataclass(frozen=True, slots=True)
class Grade:
    """How a reply that is neither an abstention nor invalid compares with gold."""

    score: float
    """The benchmark's own strict score, from 0 to 1."""
    correct: bool | None
    """Whether the reply gives the gold answer, alone or in a sentence. None: cannot tell."""
    verdict: str | None = None
    """`yes` or `no`, where a yes/no question got one."""


@dataclass(frozen=True, slots=True)
class Case:
    """A reply, with the whole item that it answers."""

    task: str
    item: Item
    reply: str
    """Without the model's reasoning."""
    truncated: bool = False


@dataclass(frozen=True)
class Grader:
    """A task's `grade` that sees whole cases, in batches."""

    grades: Callable[[Sequence[Case]], Sequence[Grade]]

    def __call__(self, reply: str, answers: Sequence[str]) -> Grade:
        item = Item("", NO_PHOTO, "", tuple(answers))
        return self.grades([Case("", item, reply)])[0]


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    load: Callable[[Source], Sequence[Item]]
    """Every item, in a stable order, without reading any photo."""
    grade: Callable[[str, Sequence[str]], Grade]
    """`grade(reply, gold answers)`, or a `Grader`."""
    caveat: str = ""
    """What a reader of the results must know; shown beside them."""
    submission: Callable[[str, str], Mapping[str, Any]] | None = None
    """`submission(id, reply)`: one entry of the benchmark's submission file."""
    limit: int | None = 2000
    """How many questions are sampled unless `--limit` says; None for all."""
    args: tuple[str, ...] = ()
    """The keys of `--task-args` that it reads from its `Source`."""
    opens: Callable[[str, Source], tuple[str, Source] | None] | None = None
    """For a `--task` that is no task's name, such as a path: what to call it and where its data
    is, or None if it is not this task's to open."""
