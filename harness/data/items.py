"""What a task yields: questions about photos."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

UNANSWERABLE = "unanswerable"


@dataclass(frozen=True, slots=True)
class Photo:
    """A reference to an encoded image. Nothing is read until an item is sampled."""

    name: str
    """As users know it. Tasks that share a photo, such as COCO's, give it the same name."""
    source: Path | Callable[[], bytes]

    def read(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source()


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    """Unique in its task."""
    photo: Photo
    question: str
    answers: tuple[str, ...] = ()
    """The gold answers; none for an unlabelled question."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """The subgroups that it is reported in, such as `{"category": "popular"}`."""
    part: str = ""
    """Where a task's files each number from 1, which file; `id` is then `{part}-{number}`."""
    choices: tuple[str, ...] = ()
    """The options of a multiple-choice question, lettered from A."""

    @property
    def is_unanswerable(self) -> bool:
        """Whether abstaining is right: most of its gold says so."""
        votes = sum(answer.casefold() == UNANSWERABLE for answer in self.answers)
        return 2 * votes > len(self.answers)

    @property
    def text(self) -> str:
        """What a model is asked: the question, and then its choices."""
        options = (f"{chr(ord('A') + at)}. {choice}" for at, choice in enumerate(self.choices))
        return "\n".join([self.question, *options])


@dataclass(frozen=True)
class Source:
    """Where the user said that a task's data is."""

    data: Path | None = None
    images: Path | None = None
    hub_id: str | None = None
    """A Hub data set to read in place of the task's own."""


@dataclass(frozen=True, slots=True)
class Grade:
    """How a reply that is neither an abstention nor invalid compares with gold."""

    score: float
    """The benchmark's own strict score, from 0 to 1."""
    correct: bool | None
    """Whether the reply gives the gold answer, alone or in a sentence. None: cannot tell."""
    verdict: str | None = None
    """`yes` or `no`, where a yes/no question got one."""
