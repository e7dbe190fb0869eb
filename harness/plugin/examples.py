"""What makes the examples that a user's questions lack, for `tune`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from harness.data.items import ABSENT, Item, Photo
from harness.plugin.method import Corruptor
from harness.requests import Reply

FOLDS = 5
"""Of the photos that choose. The test photos are one more, with this number."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Photos whose examples are held out together."""

    number: int
    items: Sequence[Item]
    """The user's. But for the test photos, those that the model got wrong are left out."""
    corruptors: Sequence[Corruptor]
    ask: Callable[[Sequence[tuple[Photo, str]], int], Sequence[Reply]]
    """`ask(photos and texts, most tokens)`: the model's replies, which are stored."""
    seed: int

    @property
    def is_test(self) -> bool:
        return self.number == FOLDS


@dataclass(frozen=True)
class Draw:
    """What one example is made from. More rows in the user's file leave most draws as they are."""

    fold: Fold
    item: Item
    seed: str
    random: Random

    def pick(self, wordings: Sequence[str]) -> str:
        """One of this fold's own, so that no gate is tested on a wording that it has seen."""
        return self.random.choice(wordings[self.fold.number :: FOLDS + 1] or wordings)


@dataclass(frozen=True)
class Maker:
    """One kind of example."""

    name: str
    summary: str
    make: Callable[[Draw], Item | None]
    """An example with its gold, or None if this draw gives none."""
    cause: str = ABSENT
    """Why its unanswerable examples must be refused."""
    count: int = 60
    """How many to make in a fold."""
    per_photo: int = 2
    """The fewest on each photo that it uses, since every photo costs a pass of the model."""
    has_own_prompt: bool = False
    """Whether its examples are tested as they are, without a candidate's prompt."""
