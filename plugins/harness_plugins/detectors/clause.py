"""A clause of a reply, and what it speaks of."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from harness.scoring.readers.questions import Kind, Question
from harness.scoring.readers.words import COLOURS, stems, tokens

VALUES = (Kind.COLOUR, Kind.COUNT, Kind.AMOUNT)
"""An answer to these is given or it is not: there is no part of it to miss."""


class Weight(IntEnum):
    """One scale for declining and for answering, so that the two can be compared."""

    NONE = 0
    """Misses a detail, or describes the scene."""
    WEAK = 1
    """Finds fault with the photo, or says something that may be the answer."""
    HEDGED = 2
    """Doubts the answer, or guesses it."""
    FIRM = 3
    """Declines what was asked, or gives it."""


def _stems(text: str) -> frozenset[str]:
    return frozenset(stems(text.split()))


SHADES = _stems(" ".join(COLOURS) + " lighter darker neutral")
# The words that any refusal may use. They name no thing of their own.
_VAGUE = _stems(
    "answer question determine know say identify read make making out confirm provide give help "
    "assist information detail context specific exact accurate definitive certain certainty sure "
    "enough clear impossible difficult hard unable way alone just without more anything something "
    "too dark blurry blurred small far request asking however therefore though although only "
    "unfortunately sorry afraid object item thing unclear legible readable discern discernible "
    "decipher ascertain dim bright close up fully due because challenging such likely probably "
    "possibly perhaps maybe could still nothing everything sufficient able possible each one 1 "
    "most go itself definitively inferred determined identified"
)
# What a photo of nothing in particular shows.
_FORMLESS = SHADES | _stems(
    "blur shade color colored colorful reddish light patch shape surface area background texture "
    "pattern line spot part portion piece corner edge side top bottom left right front back view "
    "frame feature identifiable large kind sort type plain round mostly taken camera flash "
    "rectangle circle square speck"
)
# What holds or surrounds a thing, and does not tell which thing it is.
_PACKAGING = _stems(
    "bottle box jar bag package packaging packet container carton tin tube cup cap lid label tag "
    "sticker barcode logo text writing print printed nutrition fact panel list plastic glass metal "
    "cardboard paper wooden table counter countertop floor carpet hand person holding held placed "
    "sitting lying located closed open upside down facing contain product various variety"
)


@dataclass(frozen=True)
class Clause:
    text: str
    asked: Question

    def has(self, *patterns: re.Pattern[str]) -> bool:
        """Any of them."""
        return any(pattern.search(self.text) for pattern in patterns)

    def without(self, pattern: re.Pattern[str]) -> "Clause":
        return Clause(pattern.sub("", self.text), self.asked)

    @cached_property
    def named(self) -> set[str]:
        """The stems of the things that it speaks of. "The man's face" is not the man."""
        return set(stems(token for token in tokens(self.text) if not token.endswith("'s"))) - _VAGUE

    @property
    def news(self) -> set[str]:
        """The stems that are not the question's."""
        return set(stems(tokens(self.text))) - _VAGUE - self.asked.topics

    @property
    def names_a_thing(self) -> bool:
        return bool(self.news - _FORMLESS)

    @property
    def is_specific(self) -> bool:
        """As "a bottle of cola" is, and "a white plastic bottle" is not."""
        return bool(self.news - _FORMLESS - _PACKAGING)

    @property
    def is_on_topic(self) -> bool:
        return bool(self.named & self.asked.topics)

    @property
    def names_the_wanted(self) -> bool:
        return bool(self.named & self.asked.wanted)
