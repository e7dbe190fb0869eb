"""What one clause of a reply does about the question: declines it, answers it, or neither."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from harness.scoring.readers.clauses import QUOTATION
from harness.scoring.readers.questions import Kind, Question
from harness.scoring.readers.words import COLOURS, stems, tokens
from harness.scoring.readers.yes_no import yes_or_no
from harness_plugins.detectors import phrases

NUMERIC = (Kind.COUNT, Kind.AMOUNT)
TYPED = (*NUMERIC, Kind.COLOUR, Kind.TEXT)
"""An answer to these shows in its form: a colour, a number or a quotation."""

_SHADES = frozenset(stems([*COLOURS, "lighter", "darker", "neutral"]))
# A refusal made of these alone names no thing of its own, so it is about the question.
_VAGUE = frozenset(
    stems(
        tokens(
            "answer question determine know say identify read make out confirm provide give help "
            "assist information detail context specific exact accurate definitive certain sure "
            "enough clear impossible difficult hard unable way alone just without more anything "
            "too dark blurry small far request asking however therefore though although "
            "unfortunately sorry afraid object item thing definitively unclear "
            "legible readable discern discernible decipher ascertain dim bright close fully due"
        )
    )
)


class Decline(Enum):
    DOUBT = auto()
    OUTRIGHT = auto()


@dataclass(frozen=True)
class Clause:
    text: str
    asked: Question
    in_essay: bool = False
    """In a long text that never speaks of a photo, a doubt or an absence is part of the subject."""

    def has(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.text))

    @cached_property
    def named(self) -> set[str]:
        """The stems of the things that it speaks of. "The man's face" is not the man."""
        return set(stems(token for token in tokens(self.text) if not token.endswith("'s"))) - _VAGUE

    @property
    def news(self) -> set[str]:
        return self.named - self.asked.topics

    @property
    def is_on_topic(self) -> bool:
        return bool(self.named & self.asked.topics)

    @property
    def is_bare(self) -> bool:
        """Whether it is a few words that stand as an answer, as "A dog" does."""
        is_sentence = self.has(phrases.SCENE) or self.text.startswith(("i ", "there "))
        return len(self.text.split()) <= 4 and not is_sentence

    @property
    def is_verdict(self) -> bool:
        """A "no" to "Can you read it?" is a refusal, and no verdict."""
        takes_no = self.asked.is_yes_no or self.asked.kind is Kind.EITHER or not self.asked.text
        return bool(phrases.VERDICT.match(self.text)) and (takes_no or self.text.startswith("yes"))

    def guesses_beside(self, refusal: re.Match[str]) -> list["Clause"]:
        """As in "It looks red, so I cannot be sure" and "Not sure, maybe a dog"."""
        before, after = self.text[: refusal.start()], self.text[refusal.end() :]
        parts = (before.rpartition(",")[0], after.partition(",")[2].strip())
        beside = (Clause(part, self.asked) for part in parts)
        return [one for one in beside if one.has(phrases.GUESS) and not one.has(phrases.EXCUSE)]

    def refusal(self, statements: Sequence["Clause"]) -> re.Match[str] | None:
        """What declines the question. After a statement, it may be about something else."""
        asked, outright = self.asked, phrases.REFUSAL.search(self.text)
        if not outright and self._is_a_plain_no():
            return None
        found = outright or phrases.DOUBT.search(self.text)
        if not asked.text or self.in_essay:
            found = outright if statements else found
        else:
            found = found or phrases.ABSENCE.search(self.text)
        if not found or not statements or not asked.text:
            return found
        return found if self._is_of_the_question(statements) else None

    def _is_of_the_question(self, statements: Sequence["Clause"]) -> bool:
        """Whether a decline after statements is of what was asked."""
        kind, is_outright = self.asked.kind, self.has(phrases.REFUSAL)
        is_answered = any(one._says_what() for one in statements)
        only_describes = all(one.has(phrases.SCENE) for one in statements)
        # "A terrier, but I cannot tell the exact breed" only qualifies its answer.
        if is_answered and self._is_limited():
            return False
        if kind is Kind.NAME:
            return is_outright and only_describes and not self.news
        # Had a colour, a number or a quotation come, the reply would have been answered by now.
        if kind in TYPED or self.is_on_topic:
            return True
        if is_outright and only_describes and not self.has(phrases.QUALIFIER):
            return True
        # A doubt about nothing in particular only hedges a bare answer or a guess.
        if statements[0].is_bare or (is_answered and statements[-1].has(phrases.GUESS)):
            return False
        return not self.named or (not is_answered and self.has(phrases.SOURCE))

    def excuses(self, statements: Sequence["Clause"]) -> bool:
        """Whether it says that what was asked about is too poor to make out."""
        if not self.asked.text or phrases.ON_QUALITY.search(self.asked.text):
            return False
        is_read = self.asked.kind in TYPED or (
            self.asked.kind is Kind.OTHER and self.has(phrases.SOURCE)
        )
        is_relevant = is_read and self.is_on_topic and not self.has(phrases.PART)
        is_relevant |= not statements and self.has(phrases.SOURCE)
        return is_relevant and self.has(phrases.EXCUSE)

    def answers(self, after: Decline | None, follows_at_once: bool = True) -> bool:
        """Whether a clause that declines nothing offers an answer, if only a guess."""
        asked, is_scene = self.asked, self.has(phrases.SCENE)
        guesses = self.has(phrases.GUESS) or (self.has(phrases.MIGHT) and not after)
        is_direct = self.has(phrases.PRONOUN) or bool(phrases.GUESS.match(self.text))
        if asked.kind in TYPED:
            is_direct |= (
                guesses or self.is_bare or self.has(phrases.ROUGHLY) or QUOTATION in self.text
            )
            return (self.is_on_topic or is_direct) and self._has_the_form()
        if asked.kind is Kind.NAME:
            return bool(self.news) and (
                guesses or after is Decline.DOUBT or (bool(after) and self.has(phrases.TURN))
            )
        if asked.kind is Kind.CONTENT and not is_scene and self.news:
            is_said_of_it = (self.is_on_topic or not asked.words) and (
                guesses or self.has(phrases.HOLDS)
            )
            if (is_said_of_it and not self.has(phrases.UNNAMED)) or QUOTATION in self.text:
                return True
        restates = set(asked.words) - _VAGUE <= self.named and not is_scene
        if asked.is_yes_no and restates:
            return bool(yes_or_no(self.text, asked.text))
        if asked.kind is Kind.EITHER and self.is_on_topic and self.has(phrases.PRONOUN):
            return not is_scene and not self.text.startswith("there")
        if is_scene or not self.news:
            return False
        if not asked.text:
            return guesses
        if not after:
            return restates and len(asked.words) > 1
        is_claim = guesses or (after is Decline.DOUBT and QUOTATION in self.text)
        is_direct &= not asked.text.startswith(("who", "how", "why")) or after is Decline.DOUBT
        is_apt = self.has(phrases.TURN) or (follows_at_once and (is_direct or self.is_on_topic))
        return is_claim and is_apt and not self.has(phrases.IN_GENERAL)

    def _has_the_form(self) -> bool:
        numbers = [word for word in self.news if word[0].isdigit()]
        in_digits = any(number in self.text for number in numbers)
        match self.asked.kind:
            case Kind.COLOUR:
                is_relevant = self.named & set(self.asked.words) or not self.has(phrases.SCENE)
                said = stems(tokens(phrases.ELSEWHERE.sub("", self.text)))
                return bool(is_relevant and self.news & _SHADES.intersection(said))
            case Kind.AMOUNT:  # "There are two boxes" counts what is in the scene.
                return in_digits and not self.text.startswith("there")
            case Kind.TEXT:
                return QUOTATION in self.text or (in_digits and self.is_on_topic)
        return bool(numbers)

    def _is_limited(self) -> bool:
        """Whether it declines only a detail. A colour or a number is given, or it is not."""
        if self.asked.kind in TYPED:
            return self.asked.kind is Kind.TEXT and self.has(phrases.PART)
        return self.has(phrases.PART) or self.has(phrases.QUALIFIER)

    def _says_what(self) -> bool:
        """Whether it says what a thing is, as a description of the scene does not."""
        is_claim = self.has(phrases.IDENTITY) and not self.has(phrases.SCENE)
        return is_claim or self.is_bare or self.asked.kind is Kind.NAME

    def _is_a_plain_no(self) -> bool:
        """Whether it says that the thing asked for is absent, where that is an answer."""
        if not self.has(phrases.ABSENCE) or self.has(phrases.ON_EVIDENCE):
            return False
        words = self.asked.words
        match self.asked.kind:
            case Kind.PRESENCE:
                return bool(self.named & set(words))
            case Kind.COUNT:
                return bool({"no", "any"} & set(tokens(self.text)) and self.named & set(words[:2]))
            case Kind.YES_NO:  # "There is no dog" declines "Is the dog brown?".
                return bool(self.named & set(words[1:])) and not self.has(phrases.GRANTED)
        return False
