"""Reading an answer out of a sentence."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

from harness.scoring.readers.questions import Kind, Question, parse
from harness.scoring.readers.unwrapping import is_terse
from harness.scoring.readers.words import ARTICLES, CACHED, COLOURS, stems, tokens, word_set, words
from harness.scoring.readers.yes_no import NO, yes_or_no

_STOPS = frozenset(".!?;\n")
_JOINS = word_set(", / & and or")
_BREAKS = _STOPS | word_set(", : but")
_NEGATIONS = word_set("no not non never neither nor nothing nobody cannot")
_CONTRASTS = word_set("without instead than unlike")
_REACH = 4
"""How many words on a negation applies: "I don't think it is a dog"."""

_ABSENT = re.compile(r"^((is|are) not|isn't|aren't) (visible|present|there|shown|in image)\b")
_ASIDE = re.compile(
    r"(yes|well|ok|sure|so|however|actually|probably|likely|clearly|here|i \w+|it seems"
    r"|\w+ing \w+)$|(in|from|on|with|at|near|by|for|as|which|that|it|it's|he|she|they|so)\b"
)
_SUMS_UP = word_set("total altogether overall so therefore thus makes making equals")
_Sides = tuple[Sequence[str], Sequence[str]]
_LEFT_RIGHT = word_set("left right")
_GOES_ON = word_set("it it's its they they're this that that's these specifically more namely")


def sentences(text: str) -> list[str]:
    return [one for one in re.split(r"(?<=[.!?])(?<!\b\w\.)\s+|\s*\n\s*", text) if one]


def gives(reply: str, answers: Collection[str], question: str = "") -> bool:
    """Whether a reply gives one of the answers, as whole words, not denied and not in a list."""
    golds = {words(answer) for answer in answers} - {()}
    return words(reply) in golds or any(_gives(reply, one, golds, question) for one in answers)


def affirms(text: str, phrase: str) -> bool:
    """Whether a text names something and does not deny it."""
    return any(not _denied(*sides) for sides in _mentions(_phrasing(text), _phrasing(phrase)))


def _gives(reply: str, answer: str, golds: set[tuple[str, ...]], question: str) -> bool:
    said, gold = _phrasing(reply), _phrasing(answer)
    if gold == ("0",) and _counts_none(reply, question):
        return True
    if not affirms(reply, answer):
        return False
    if len(gold) == 1 and (is_rival := _rivals_of(gold[0])):
        at = _aptest(said, is_rival, parse(question))
        mentions: list[_Sides] = [(said[:at][::-1], said[at + 1 :])] if said[at] == gold[0] else []
    else:
        is_rival = bool
        mentions = list(_mentions(_phrasing(_to_the_point(reply, parse(question))), gold))
    return any(not _denied(*sides) and not _listed(*sides, golds, is_rival) for sides in mentions)


def _counts_none(reply: str, question: str) -> bool:
    """As in "There are no dogs"."""
    return bool({"no", "any"} & set(tokens(reply))) and yes_or_no(reply, question) == NO


def _rivals_of(word: str) -> Callable[[str], bool] | None:
    """Tests for the other words of a closed class, where a reply can mean only one."""
    if _is_number(word):
        return _is_number
    return next((kind.__contains__ for kind in (COLOURS, _LEFT_RIGHT) if word in kind), None)


def _is_number(word: str) -> bool:
    return word[-1].isdigit() and not word[0].isalpha()


def _aptest(said: Sequence[str], is_rival: Callable[[str], bool], asked: Question) -> int:
    """Where the colour, number or side stands that is said of what was asked about."""
    subject = [word for word in asked.words if word not in ("color", "number", "sid")][:2]

    def rank(at: int) -> tuple[bool, bool, int, int]:
        before, after = said[:at][::-1], said[at + 1 :]
        clause = list(takewhile(lambda token: token not in _STOPS, before))
        noun = stems(takewhile(lambda token: token.isalnum() and stems([token]), after[:2]))
        if (not at and not noun and "so" not in said[-3:]) or _SUMS_UP & {*clause[:4], *after[:2]}:
            distance = 0
        elif subject and subject[0] in noun:  # "a red bus"
            distance = 1 + (asked.kind is Kind.COUNT and noun[0] != subject[0])
        elif not noun and set(subject) & set(stems(clause)):  # "The bus is red."
            distance = 1 if "of" not in after[:1] else 3
        else:
            distance = 3 if noun else 2
        # "The car by the red bus is blue" has the question's own colour first.
        is_given = bool(noun) and f"{said[at]} {after[0]}" in " ".join(tokens(asked.text))
        return _denied(before, after), is_given, distance if subject else 0, at

    return min((at for at, word in enumerate(said) if is_rival(word)), key=rank)


def _to_the_point(reply: str, asked: Question) -> str:
    """Where one sentence plainly answers, those on other things in the scene are left out."""
    said, wanted = sentences(reply), set(asked.words)
    if asked.kind in (Kind.NAME, Kind.TEXT) or not wanted or max(map(len, map(words, said))) < 3:
        return reply
    overlaps = [wanted.intersection(stems(tokens(sentence))) for sentence in said]
    if not is_terse(reply) and (len(wanted) < 2 or wanted not in overlaps):
        return reply
    return "\n".join(
        sentence
        for at, (sentence, overlap) in enumerate(zip(said, overlaps, strict=True))
        if overlap or (not at and is_terse(reply)) or _GOES_ON.intersection(tokens(sentence)[:4])
    )


@lru_cache(CACHED)
def _phrasing(text: str) -> tuple[str, ...]:
    """Without articles and a list's numbers. A range, or a run of bare phrases, becomes a list."""
    text = re.sub(r"(?m)^ ?\d{1,2}[.)] (?=[^\d\s])", "", text) if "\n" in text else text
    text = text.replace(" = ", ". So ")
    joined = " ".join(token for token in tokens(text) if token not in ARTICLES)
    joined = re.sub(r"(?<=\d) to (?=\d)", " or ", joined).strip(" .!?;\n")
    if all(len(sentence.split()) <= 2 for sentence in re.split(r" [.;\n] ", joined)):
        joined = re.sub(r"( [.;\n])+ ", " , ", joined)
    return tuple(filter(None, joined.split(" ")))


def _mentions(said: tuple[str, ...], gold: tuple[str, ...]) -> Iterator[_Sides]:
    """The tokens before and after each occurrence, both from the nearest outwards."""
    for start in range(len(said) if gold else 0):
        if said[start : start + len(gold)] == gold:
            yield said[:start][::-1], said[start + len(gold) :]


def _negates(word: str) -> bool:
    return word in _NEGATIONS or word.endswith("n't")


def _denied(before: Sequence[str], after: Sequence[str]) -> bool:
    clause = takewhile(lambda token: token not in _BREAKS, before[:_REACH])
    if any(_negates(word) or word in _CONTRASTS for word in clause):
        return True
    return bool(_ABSENT.match(" ".join(after)))


def _listed(
    before: Sequence[str],
    after: Sequence[str],
    golds: set[tuple[str, ...]],
    can_rival: Callable[[str], bool],
) -> bool:
    """Whether a rival is offered beside the answer: "red or blue", "cat, dog and horse"."""

    def is_rival(joins: Sequence[str], phrase: tuple[str, ...]) -> bool:
        if not joins or not phrase or phrase in golds or any(map(_negates, phrase)):
            return False
        return "or" in joins or (any(map(can_rival, phrase)) and not _ASIDE.match(" ".join(phrase)))

    joins_before, previous = _neighbour(before)
    joins_after, following = _neighbour(after)
    previous = previous[::-1]
    if is_rival(joins_after, following) and ("or" in joins_after or len(following) <= 2):
        return True
    if not is_rival(joins_before, previous) or any(previous[-len(g) :] == g for g in golds):
        return False
    # In "a large, red bus" the answer goes on into its own phrase.
    ends_phrase = not after or after[0] in _STOPS | _JOINS
    return "or" in joins_before or ends_phrase or (len(previous) == 1 and "and" in joins_before)


def _neighbour(side: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
    """The joining words that a side starts with, and the phrase beyond them."""
    if len(side) > 1 and side[1] == "or" and side[0] not in _BREAKS:  # "a cat or a big dog"
        side = side[1:]
    joins = list(takewhile(_JOINS.__contains__, side))
    ends = _BREAKS | _JOINS
    return joins, tuple(takewhile(lambda token: token not in ends, side[len(joins) :]))
