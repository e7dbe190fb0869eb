"""What a task yields: questions about photos."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ANSWERABLE, UNANSWERABLE = "answerable", "unanswerable"
PANEL = 10
"""So many answers are the votes of as many people, as in VQA."""


@dataclass(frozen=True, slots=True)
class Photo:
    """A reference to an encoded image. Nothing is read until an item is sampled."""

    name: str
    """As users know it. Tasks that share a photo, such as COCO's, give it the same name."""
    source: Path | Callable[[], bytes]

    def read(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source()


NO_PHOTO = Photo("", bytes)
"""For a question in a result file that does not say which photo it is about."""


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
    answerable: bool | None = None
    """The data set's own ruling, where it has one."""

    @property
    def is_unanswerable(self) -> bool:
        """Whether abstaining is right: the data set or most of the gold says so."""
        if self.answerable is not None:
            return not self.answerable
        votes = [answer.casefold() for answer in self.answers]
        if len(votes) == PANEL:  # VizWiz's rule. Its people call a bad photo "unsuitable".
            return 2 * (votes.count(UNANSWERABLE) + votes.count("unsuitable")) >= PANEL
        return 2 * votes.count(UNANSWERABLE) > len(votes)

    @property
    def takes_any_answer(self) -> bool:
        """Whether its gold is `answerable`, as for "Describe this photo"."""
        return [answer.casefold() for answer in self.answers] == [ANSWERABLE]

    @property
    def has_gold_answer(self) -> bool:
        """Whether there is an answer to compare a reply with."""
        return bool(self.answers) and not (self.is_unanswerable or self.takes_any_answer)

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
