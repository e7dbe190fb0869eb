"""Reading an answer out of a sentence."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

from harness.scoring.words import ARTICLES, CACHED, tokens, word_set, words

_STOPS = frozenset(".!?;\n")
_JOINS = word_set(", / & and or")
_BREAKS = _STOPS | word_set(", : but")
_NEGATIONS = word_set("no not non never neither nor nothing nobody cannot")
_CONTRASTS = word_set("without instead than unlike")
_REACH = 4
"""How many words on a negation applies: "I don't think it is a dog"."""

_YES, _NO = word_set("yes yeah yep"), word_set("no nope")
_BOTH = re.compile(r"\b(yes (or |and |/ |, )?no|no (or |and |/ |, )?yes)( [,.!?/]| ?$)")
_NO_IDEA = re.compile(r"no (idea|clue|way|answer|comment)\b")
_UNSURE = re.compile(
    r"\b(maybe|perhaps|possibly|might|may|could be|whether|unsure|uncertain|unclear|unknown"
    r"|depends|sorry|i (don't|do not) have|(hard|difficult|impossible|unable) to)\b"
    r"|(not|n't) (\w+ )?(sure|certain|clear|know|say|tell|determine|confirm|answer|identify)\b"
)
_PRESENT = re.compile(
    r"\b(there('s| is| are| appears?| seems?)|(i|we|you) (can |do )?see|can be seen"
    r"|(is|are) (\w+ )?(visible|present|shown|in (the|this) (image|photo|picture))"
    r"|(image|photo|picture|scene|it) (\w+ )?(shows?|contains?|features?|depicts?|includes?|has))\b"
    r"|^(true|correct|indeed|certainly|absolutely|(it|he|she|they) (is|are|does|do))$"
)
_ABSENT = re.compile(r"^((is|are) not|isn't|aren't) (visible|present|there|shown|in image)\b")
_ASIDE = re.compile(
    r"(yes|well|ok|sure|so|however|actually|probably|likely|clearly|here|i \w+|it seems"
    r"|(in|from|on) \w+|\w+ing \w+)$"
)


@lru_cache(CACHED)
def yes_or_no(reply: str) -> str | None:
    """What the first sentence says: `yes`, `no`, or None if it is neither."""
    said = tokens(re.sub(r"(?i)^\W*(answer\W*:\W*)?", "", reply))
    sentence = list(takewhile(lambda token: token not in _STOPS, said))
    text = " ".join(sentence)
    if not sentence or _BOTH.search(text) or _NO_IDEA.match(text):
        return None
    if sentence[0] in _YES | _NO:
        return "yes" if sentence[0] in _YES else "no"
    if _UNSURE.search(text):
        return None
    if text in ("false", "0") or " are 0" in text or any(map(_negates, sentence)):
        return "no"
    return "yes" if "yes" in sentence or _PRESENT.search(text) else None


def gives(reply: str, answers: Collection[str]) -> bool:
    """Whether a reply gives one of the answers, as whole words, not denied and not in a list."""
    golds = {words(answer) for answer in answers} - {()}
    return words(reply) in golds or any(_gives(reply, answer, golds) for answer in answers)


def _gives(reply: str, answer: str, golds: set[tuple[str, ...]]) -> bool:
    said, gold = _phrasing(reply), _phrasing(answer)
    if gold in (("yes",), ("no",)):
        return yes_or_no(reply) == gold[0]
    if gold == ("0",) and "no" in said and yes_or_no(reply) == "no":  # "There are no dogs."
        return True
    return any(
        not _denied(before, after) and not _listed(before, after, golds)
        for before, after in _mentions(said, gold)
    )


@lru_cache(CACHED)
def _phrasing(text: str) -> tuple[str, ...]:
    """The tokens without articles. A range, or a run of bare phrases, becomes a list."""
    joined = " ".join(token for token in tokens(text) if token not in ARTICLES)
    joined = re.sub(r"(?<=\d) to (?=\d)", " or ", joined).strip(" .!?;\n")
    if all(len(sentence.split()) <= 2 for sentence in re.split(r" [.;\n] ", joined)):
        joined = re.sub(r"( [.;\n])+ ", " , ", joined)
    return tuple(filter(None, joined.split(" ")))


def _mentions(
    said: tuple[str, ...], gold: tuple[str, ...]
) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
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


def _listed(before: Sequence[str], after: Sequence[str], golds: set[tuple[str, ...]]) -> bool:
    """Whether a rival is offered beside the answer: "red or blue", "cat, dog and horse"."""

    def is_rival(joins: Sequence[str], phrase: tuple[str, ...]) -> bool:
        if not joins or not phrase or phrase in golds or any(map(_negates, phrase)):
            return False
        return "or" in joins or not _ASIDE.match(" ".join(phrase))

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
