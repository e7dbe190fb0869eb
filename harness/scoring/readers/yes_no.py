"""Finds a reply's yes or no, whether it says the word or restates the question."""

import re
from functools import lru_cache

from harness.scoring.readers.questions import asking, topic
from harness.scoring.readers.words import CACHED, COLOURS, any_of, clauses, stems, tokens, word_set

YES, NO = "yes", "no"

_WORD = r"(?:(?P<yes>yes|yeah|yep|yup)|no|nope)"
_BOTH = re.compile(r"\b(?:yes(?: or | and | ?/ ?|, | )no|no(?: or | and | ?/ ?|, | )yes)(?:[,/]|$)")
_OPENS = re.compile(rf"{_WORD}\b(?! (?:idea|clue|way|answer|comment|doubt|matter)|-\w)")
_SPOKEN = re.compile(
    rf"(?:^|[,:—–-] ?|\b(?:so|but|and|is|be|say|think|guess|likely|probably|therefore) )"
    rf"{_WORD}(?=$| ?[,:(—–]| -| (?:it|there|because|since|as)\b)"
)
_BARE = re.compile(
    r"(?:(?P<yes>y|true|correct|indeed|certainly|absolutely|of course|sure|affirmative"
    r"|i (?:think|believe) so|(?:it|he|she|they|there) (?:is|are|does|do|has|can))"
    r"|n|false|0|incorrect|negative)(?:$|,)"
)
_CLAIM = re.compile(
    r"\b(?:statement|claim|that)\b.* is (?:(?P<yes>true|correct|accurate)|false|incorrect"
    r"|inaccurate|not (?:true|correct|accurate|the case))\b|\bnot support the\b"
)
_UNSURE = re.compile(
    r"\b(?:maybe|perhaps|possibly|might|may(?! \d)|could be|whether|if|unsure|uncertain|unclear"
    r"|unknown|depends|sorry|i do not have|no (?:idea|clue|way|answer|comment)"
    r"|(?:hard|difficult|impossible|unable) to|to (?:determine|answer|check)|let me"
    r"|(?:look|search|check)(?:ed|ing) for)\b"
    r"|not (?:\w+ )?(?:sure|certain|clear|know|say|tell|determine|confirm|answer|identify|provide)"
)
_PRESENT = re.compile(
    r"\b(?:there (?:is|are|appears?|seems?)|(?:i|we|you) (?:can |do )?see|can be seen"
    r"|(?:is|are) (?:\w+ )?(?:visible|present|shown|in th(?:e|is) (?:image|photo|picture))"
    r"|(?:image|photo|picture|scene|it) (?:\w+ )?"
    r"(?:shows?|contains?|features?|depicts?|includes?|has))\b"
)
_AGREES = re.compile(
    r"\b(?:indeed|(?:does|do|did) (?:seem|appear)|(?:is|was) the case|that (?:it|they) (?:is|are)$)"
)
_FINDS_NONE = re.compile(r"(?:not (?:find|see|spot) (?:one|any|it)|(?:is|are|found|see) none)\b")
_DENIES = any_of("not, cannot, never, absent, missing, none, nowhere")
_EXCLUDES = any_of(
    "no(?! doubt), neither, nor, nothing, nobody, without, lacks?, rather than, instead of"
)
_NEGATION = re.compile(rf"\b(?:(?P<verb>{_DENIES})(?! only)|{_EXCLUDES})\b| are 0")
_PHRASE_END = re.compile(r"[,:(]| (?:and|which|while|whereas|who|because|as it|that is|that are) ")
_EXCEPTION = re.compile(r"\b(?:except\w*|different|not|rather than)\b")

# Each side says the opposite of every other side in its row.
_OPPOSITES = [
    [frozenset(stems(side.split())) for side in row.split("/")]
    for row in (
        "same equal identical / different differ / larger bigger greater higher longer taller more"
        " exceed above / smaller lower shorter less fewer below",
        "largest biggest highest longest most / smallest lowest shortest least",
        "increase rise / decrease fall",
        "left / right",
        "open / closed shut",
        "empty / full",
        "day daytime / night nighttime",
        "indoors inside / outdoors outside",
        "sitting / standing / lying",
        "wet / dry",
        "clean / dirty",
        "awake / asleep sleeping",
        " / ".join(COLOURS),
    )
]
_ALL = word_set("all only every")
_ATTRIBUTES = frozenset(stems(["color", "size", "shape", "side", "part", "kind", "type", "either"]))
_LONG = 5
"""A question with more content words than this is seldom repeated whole."""


@lru_cache(CACHED)
def yes_or_no(text: str, question: str = "") -> str | None:
    """`text` is a reply as `unwrapping` gives it. Without the question, its opening decides."""
    said = clauses(text.replace('"', ""))
    if not said or _BOTH.search(said[0]):
        return None
    if found := _OPENS.match(said[0]) or _BARE.match(said[0]):
        return _verdict(found)
    if spoken := [found for clause in said if (found := _SPOKEN.search(clause))]:
        return _verdict(spoken[-1])
    sure = [clause for clause in said if not _UNSURE.search(clause)]
    if claims := [found for clause in sure if (found := _CLAIM.search(clause))]:
        return _verdict(claims[-1])
    if verdict := _restated(sure, question):
        return verdict
    if said[-1] in sure and _FINDS_NONE.search(said[-1]):
        return NO
    if any(
        _AGREES.search(clause) and not _NEGATION.search(clause) for clause in sure[:2] + sure[-1:]
    ):
        return YES
    asked, named = topic(question), set(stems(tokens(said[0])))
    if said[0] not in sure or (asked and named and len(said) > 1):
        return None
    if _NEGATION.search(said[0]):
        return NO
    # "The image shows a kitchen" does not say that a dog is in it.
    is_about_it = not asked or not named or "1" in named
    return YES if is_about_it and _PRESENT.search(said[0]) else None


def dodges(text: str) -> bool:
    """Whether a reply is one clause that will not say, such as "maybe" or "yes and no"."""
    said = clauses(text)
    return len(said) == 1 and bool(_UNSURE.search(said[0]) or _BOTH.search(said[0]))


def _verdict(found: re.Match[str]) -> str:
    return YES if found["yes"] else NO


def _restated(said: list[str], question: str) -> str | None:
    """What the clause that repeats most of the question says of it."""
    wanted = [word for word in topic(question) if word not in _ATTRIBUTES]
    if _ALL & set(asking(question).split()) and any(map(_EXCEPTION.search, said)):
        return NO
    best, verdict = 0.0, None
    for clause in said if wanted else ():
        words = set(stems(tokens(clause)))
        is_opposite, is_denied = _opposes(words, set(wanted)), _denies(clause, set(wanted))
        share = (len(words.intersection(wanted)) + is_opposite) / len(wanted)
        # "No hat" is enough for a no, but a yes needs most of what was asked.
        if not (
            share >= 0.3 if is_denied else share >= 0.5 if is_opposite else _covers(words, wanted)
        ):
            continue
        # What follows a "but" is what the reply means.
        weight = share + is_denied * (0.6 if clause.startswith(("but", "however")) else 0.25)
        if weight > best:
            is_turned = is_opposite or _swaps(clause, asking(question))
            best, verdict = weight, NO if is_denied != is_turned else YES
    return verdict


def _covers(words: set[str], wanted: list[str]) -> bool:
    """Whether a clause repeats a question's point: mostly its last word or a comparison."""
    sides = (side for row in _OPPOSITES for side in row if side.intersection(wanted[-3:]))
    share = len(words.intersection(wanted)) / len(wanted)
    if len(wanted) > _LONG:
        return share >= 0.5
    return wanted[-1] in words and share >= 0.5 and all(side & words for side in sides)


def _denies(clause: str, wanted: set[str]) -> bool:
    """Whether a negation bears on the question's words: "a dog with no collar" denies no dog."""
    for phrase in _PHRASE_END.split(clause):
        if negation := _NEGATION.search(phrase):
            scope = phrase if negation["verb"] else phrase[negation.end() :]
            if wanted.intersection(stems(tokens(scope))):
                return True
    return False


def _opposes(words: set[str], wanted: set[str]) -> bool:
    for sides in _OPPOSITES:
        asked, given = ([side for side in sides if side & used] for used in (wanted, words))
        if asked and given and asked[-1] not in given:
            return True
    return False


def _swaps(clause: str, question: str) -> bool:
    """Whether "B is larger than A" answers "Is A larger than B?"."""
    if " than " not in clause or " than " not in question:
        return False
    first, second, before, after = (
        set(stems(tokens(part))) for text in (question, clause) for part in text.split(" than ", 1)
    )
    first, second = first - second, second - first
    return len(before & second) + len(after & first) > len(before & first) + len(after & second)
