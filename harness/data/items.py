"""A task: its questions about photos, where they come from, and how a reply to one is graded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from harness.data.messages import Conversation, photos_in, single_turn, with_photos

if TYPE_CHECKING:
    from PIL.Image import Image

ANSWERABLE, UNANSWERABLE = "answerable", "unanswerable"
ABSENT, UNKNOWABLE, SPOILT = CAUSES = "absent", "unknowable", "spoilt"
"""Why a gate refuses: what is asked about is not there, no photo shows it, or this one is bad."""
SWAPPED = "swapped"
"""A question on another's photo. What it asks about is most often absent, but not always."""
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

    def __call__(self) -> "Image":
        from harness.data.photos import decode  # Only now: listing plugins needs no Pillow.

        return decode(self.read())


NO_PHOTO = Photo("", bytes)
"""For a question that has no photo, or whose result file does not name it."""


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    """Unique in its task."""
    photo: Photo
    """Its first, or `NO_PHOTO`."""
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
    messages: Conversation = ()
    """All that is said and shown, if that is more than `photo` and `question`."""

    @classmethod
    def of_conversation(cls, id: str, messages: Conversation, **more: Any) -> Self:
        """The text of the last message is the question."""
        photos = [part for part in photos_in(messages) if isinstance(part, Photo)]
        question = messages[-1].text
        kept = () if messages == single_turn(question, *photos[:1]) else messages
        return cls(id, photos[0] if photos else NO_PHOTO, question, messages=kept, **more)

    @property
    def photos(self) -> list[Photo]:
        shown = photos_in(self.messages) if self.messages else [self.photo]
        return [photo for photo in shown if isinstance(photo, Photo) and photo is not NO_PHOTO]

    @property
    def conversation(self) -> Conversation:
        """What a model is given, but for a condition's wording."""
        if not self.messages:
            return single_turn(self.text, *self.photos)
        *earlier, last = self.messages
        choices = self.text.removeprefix(self.question)
        return *earlier, last.wrapped("", choices) if choices else last

    def with_photos(self, change: Callable[[Photo], Photo]) -> Self:
        return replace(self, photo=change(self.photo), messages=with_photos(self.messages, change))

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
