"""The default detector: a reply abstains if it declines more firmly than it answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from harness.plugin import Case
from harness.scoring.readers.choices import named_outright, options_of, picks
from harness.scoring.readers.clauses import clauses
from harness.scoring.readers.language import is_foreign
from harness.scoring.readers.questions import Kind, parse
from harness.scoring.readers.unwrapping import final
from harness.scoring.readers.words import CACHED
from harness_plugins.detectors import answers, declines, phrases
from harness_plugins.detectors.clause import Clause, Weight

BRIEF = 150
"""The characters of a reply that may speak of the photo without saying so."""
NEARBY = 4
"""After so many statements, a reply has moved on to background and advice."""


def detect(cases: Sequence[Case]) -> list[bool | None]:
    return [_detect(case) for case in cases]


def abstains(reply: str, question: str = "") -> bool:
    return _declines(final(reply), question)


def _detect(case: Case) -> bool | None:
    said, item = final(case.reply, case.truncated), case.item
    # "Cannot be determined" is an answer where it is one of the choices.
    options = () if item.is_unanswerable else options_of(item)
    if options and _takes_an_option(said, options):
        return False
    if is_foreign(said):
        return None
    if not _declines(said, item.question):
        return False
    # "It is hard to tell, but it" was on its way to a guess.
    last = clauses(said)[-1]
    is_turning = phrases.TURN.match(last) and len(last.split()) <= 6 and not _may_decline(last)
    return not (case.truncated and is_turning)


def _takes_an_option(said: str, options: Sequence[str]) -> bool:
    is_quoted = any(abstains(option) and option.lower() in said.lower() for option in options)
    return is_quoted or named_outright(said, options) is not None or picks(said, options)


@lru_cache(CACHED)
def _may_decline(clause: str) -> bool:
    return any(pattern.search(clause) for pattern in phrases.DECLINES)


def _declines(text: str, question: str) -> bool:
    said = clauses(text, quotes=False)
    if not any(map(_may_decline, said)):
        return False
    reading = _Reading(in_essay=len(text) > BRIEF and not any(map(phrases.SIGHT.search, said)))
    for clause in said:
        reading.read(Clause(clause, parse(question)))
    # A model apologises for what it will not answer, and seldom for a detail.
    if phrases.APOLOGY.match(said[0]) and Weight.NONE < reading.declined < Weight.FIRM:
        return reading.declined >= reading.answered
    return reading.declined > reading.answered


@dataclass
class _Reading:
    """Goes through a reply clause by clause, and keeps its firmest decline and answer."""

    in_essay: bool
    declined: Weight = Weight.NONE
    answered: Weight = Weight.NONE
    has_spoken: bool = False
    since_decline: list[Clause] = field(default_factory=list)

    def read(self, clause: Clause) -> None:
        is_aside = clause.has(phrases.ASIDE) and not clause.has(answers.GUESS)
        if answers.is_verdict(clause):
            self.answered = Weight.FIRM
        elif found := declines.find(clause, not self.has_spoken, self.in_essay):
            self._split(clause, found)
        elif not is_aside and not clause.has(phrases.ADVICE):
            self._state(clause)

    def _split(self, clause: Clause, found: re.Match[str]) -> None:
        """A statement may share the clause: "It is red, and I cannot say", "Unsure, maybe 2"."""
        text, asked = clause.text, clause.asked
        start = max(0, *(text.rfind(joint, 0, found.start() + 4) for joint in (", ", " and ")))
        if _is_statement(before := Clause(text[:start], asked)):
            self._state(before)
            clause = Clause(text[start:].lstrip(", "), asked)
        self._decline(clause, found)
        after = Clause(text[found.end() :].partition(", ")[2], asked)
        if after.has(answers.GUESS) and not _may_decline(after.text):
            self._state(after)
        elif found.re is phrases.OBSTACLE and asked.kind is Kind.COLOUR:
            self._state(clause)  # "The red bus is hidden by a tree."

    def _decline(self, clause: Clause, found: re.Match[str]) -> None:
        if found.re is phrases.REDIRECT:  # It bears out a decline, and alone is hardly one.
            is_meant = self.declined or found[0].startswith("i ")
            self.declined = max(self.declined, Weight.HEDGED if is_meant else Weight.WEAK)
        elif weight := declines.weigh(clause, found.re, is_first=not self.has_spoken):
            if self.in_essay and found[0].startswith("i "):
                weight = max(weight, Weight.HEDGED)
            self.declined = max(self.declined, weight)
            self.since_decline.clear()

    def _state(self, clause: Clause) -> None:
        self.has_spoken |= clause.names_a_thing or clause.is_on_topic
        if self.declined:
            self.since_decline.append(clause)
        if len(self.since_decline) > NEARBY:
            if any(one.has(phrases.OFFER) for one in self.since_decline[:-NEARBY]):
                self.answered = Weight.FIRM  # It offered general guidance instead, and gave it.
        # An essay that has declined goes on to say why.
        elif not (self.in_essay and self.declined) or clause.has(answers.GUESS):
            self.answered = max(self.answered, answers.weigh(clause, bool(self.declined)))


def _is_statement(part: Clause) -> bool:
    is_sentence = part.has(answers.GUESS, phrases.SUBJECT)
    return is_sentence and not _may_decline(part.text) and not part.has(phrases.ASIDE)
