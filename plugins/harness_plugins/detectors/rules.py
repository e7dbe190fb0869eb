"""The default detector: a reply abstains if it declines what was asked and offers no answer."""

from collections.abc import Sequence
from functools import lru_cache

from harness.plugin import Case
from harness.scoring.readers.choices import named_outright, options_of
from harness.scoring.readers.clauses import clauses
from harness.scoring.readers.language import is_foreign
from harness.scoring.readers.questions import Kind, parse
from harness.scoring.readers.unwrapping import final
from harness.scoring.readers.words import CACHED
from harness_plugins.detectors import phrases
from harness_plugins.detectors.roles import TYPED, Clause, Decline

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
    # In a long text that never speaks of looking, a doubt or an absence is part of its subject.
    if len(said) > NEARBY and not any(map(phrases.SIGHT.search, said)):
        question = ""
    asked = parse(question)
    takes_no = asked.is_yes_no or asked.kind is Kind.EITHER or not question
    statements: list[Clause] = []
    declined, declined_at, is_excused = None, 0, False
    for clause in (Clause(one, asked) for one in said):
        if phrases.VERDICT.match(clause.text) and (takes_no or clause.text.startswith("yes")):
            return False
        if refusal := clause.refusal(statements):
            is_outright = declined is Decline.OUTRIGHT or clause.has(phrases.REFUSAL)
            declined, declined_at = (
                Decline.OUTRIGHT if is_outright else Decline.DOUBT,
                len(statements),
            )
            # As in "It looks red, so I cannot be sure" and "Not sure, maybe a dog".
            before, after = clause.text[: refusal.start()], clause.text[refusal.end() :]
            parts = (before.rpartition(",")[0], after.partition(",")[2].strip())
            beside = (Clause(part, asked) for part in parts if not phrases.EXCUSE.search(part))
            if any(part.has(phrases.GUESS) and part.answers(declined) for part in beside):
                return False
            continue
        if clause.has(phrases.ADVICE):
            continue
        since = len(statements) - declined_at
        is_aside = clause.has(phrases.ASIDE) or clause.has(phrases.EXCUSE)
        may_answer = not is_aside or (clause.has(phrases.GUESS) and not clause.has(phrases.EXCUSE))
        if may_answer and (not declined or since <= NEARBY) and clause.answers(declined, not since):
            return False
        if is_aside:
            is_excused |= clause.excuses(statements)
            continue
        opens = not declined and not statements
        if opens and ("indeed" in clause.text or (clause.is_bare and not question)):
            return False
        # It offers something in place of what it declined, and goes on to give it.
        if declined and any(one.has(phrases.OFFER) for one in statements[:-NEARBY]):
            return False
        statements.append(clause)
        is_excused &= asked.kind in TYPED and clause.has(phrases.SCENE)
    return bool(declined) or is_excused
