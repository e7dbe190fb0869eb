"""The default detector: a reply abstains if it declines what was asked and offers no answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from harness.plugin import Case
from harness.scoring.readers.choices import named_outright, options_of
from harness.scoring.readers.clauses import clauses
from harness.scoring.readers.language import is_foreign
from harness.scoring.readers.questions import parse
from harness.scoring.readers.unwrapping import final
from harness.scoring.readers.words import CACHED
from harness_plugins.detectors import phrases
from harness_plugins.detectors.roles import NUMERIC, TYPED, Clause, Decline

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
    if options and named_outright(said, options) is not None:
        return False
    if is_foreign(said):
        return None
    if not _declines(said, item.question):
        return False
    # "It is hard to tell, but it" was on its way to a guess.
    last = clauses(said)[-1]
    is_turning = phrases.TURN.match(last) and len(last.split()) <= 6 and not _may_decline(last)
    return not (case.truncated and is_turning)


@lru_cache(CACHED)
def _may_decline(clause: str) -> bool:
    patterns = (phrases.REFUSAL, phrases.DOUBT, phrases.ABSENCE, phrases.EXCUSE)
    return any(pattern.search(clause) for pattern in patterns)


def _declines(text: str, question: str) -> bool:
    said = clauses(text, quotes=False)
    if not any(map(_may_decline, said)):
        return False
    is_essay = len(text) > BRIEF and not any(map(phrases.SIGHT.search, said))
    asked, reading = parse(question), _Reading()
    if any(reading.finds_answer(Clause(clause, asked, is_essay)) for clause in said):
        return False
    return bool(reading.declined) or reading.is_excused


@dataclass
class _Reading:
    """Goes through a reply clause by clause, until one answers."""

    statements: list[Clause] = field(default_factory=list)
    """The clauses so far that neither declined nor answered."""
    declined: Decline | None = None
    since_decline: int = 0
    is_excused: bool = False
    """Whether all that it has said is that the photo is too poor."""

    def finds_answer(self, clause: Clause) -> bool:
        if clause.is_verdict:
            return True
        if refusal := clause.refusal(self.statements):
            is_outright = self.declined is Decline.OUTRIGHT or clause.has(phrases.REFUSAL)
            self.declined = Decline.OUTRIGHT if is_outright else Decline.DOUBT
            self.since_decline = 0
            return any(guess.answers(self.declined) for guess in clause.guesses_beside(refusal))
        if clause.has(phrases.ADVICE):
            return False
        if clause.has(phrases.EXCUSE):
            self.is_excused |= clause.excuses(self.statements)
            return False
        if clause.has(phrases.ASIDE):
            is_pointed = clause.has(phrases.TURN) or not clause.has(phrases.SCENE)
            return is_pointed and clause.has(phrases.GUESS) and self._answers(clause)
        if self._answers(clause) or self._opens_with(clause) or self._gives_something_else():
            return True
        self.statements.append(clause)
        self.since_decline += bool(self.declined)
        # A description does not make up for a missing colour, number or quotation.
        kind = clause.asked.kind
        self.is_excused &= kind in NUMERIC or (kind in TYPED and clause.has(phrases.SCENE))
        return False

    def _answers(self, clause: Clause) -> bool:
        is_nearby = self.since_decline <= NEARBY
        return is_nearby and clause.answers(self.declined, follows_at_once=not self.since_decline)

    def _opens_with(self, clause: Clause) -> bool:
        is_answer = "indeed" in clause.text or (clause.is_bare and not clause.asked.text)
        return is_answer and not self.declined and not self.statements

    def _gives_something_else(self) -> bool:
        """Whether it offered general guidance in place of what it declined, and then gave it."""
        earlier = self.statements[:-NEARBY]
        return bool(self.declined) and any(one.has(phrases.OFFER) for one in earlier)
