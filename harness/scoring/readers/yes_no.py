"""Finds a reply's yes or no, whether it says the word or restates the question."""

import re
from functools import lru_cache

from harness.scoring.readers.questions import topic
from harness.scoring.readers.words import CACHED, COLOURS, any_of, clauses, stems, tokens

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
_EXCLUDES = any_of("no(?! doubt), neither, nor, nothing, nobody, without, lacks?, rather than")
_NEGATION = re.compile(rf"\b(?:(?P<verb>{_DENIES})(?! only)|{_EXCLUDES})\b| are 0")
_PHRASE_END = re.compile(r"[,:(]| (?:and|which|while|whereas|who|because|as it|that is|that are) ")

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
        " / ".join(COLOURS),
    )
]
_LONG = 5
"""A question with more content words than this is seldom repeated whole."""


@lru_cache(CACHED)
def yes_or_no(text: str, question: str = "") -> str | None:
    """`text` is a reply as `unwrapping` gives it. Without the question, its opening decides."""
    said = clauses(text.replace('"', ""))
    if not said or _BOTH.search(said[0]):
        return None
    if found := _OPENS.match(said[0]) or _BARE.match(said[0]):
        return YES if found["yes"] else NO
    if spoken := [found for clause in said if (found := _SPOKEN.search(clause))]:
        return YES if spoken[-1]["yes"] else NO
    sure = [clause for clause in said if not _UNSURE.search(clause)]
    if verdict := _restated(sure, question):
        return verdict
    if said[-1] in sure and _FINDS_NONE.search(said[-1]):
        return NO
    if any(_AGREES.search(one) and not _NEGATION.search(one) for one in sure[:2] + sure[-1:]):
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


def _restated(said: list[str], question: str) -> str | None:
    """What the clause that repeats most of the question says of it."""
    wanted = topic(question)
    best, verdict = 0.0, None
    for clause in said if wanted else ():
        words = set(stems(tokens(clause)))
        is_opposite, is_denied = _opposes(words, set(wanted)), _denies(clause, set(wanted))
        share = (len(words.intersection(wanted)) + is_opposite) / len(wanted)
        # "No hat" is enough for a no, but a yes needs most of what was asked.
        is_whole = share >= 0.5 and (is_opposite or len(wanted) > _LONG or wanted[-1] in words)
        if not (share >= 0.3 if is_denied else is_whole):
            continue
        # What follows a "but" is what the reply means.
        weight = share + is_denied * (0.6 if clause.startswith(("but", "however")) else 0.25)
        if weight > best:
            # "B is larger than A" denies that A is larger than B.
            ahead, behind = (stems(tokens(part)) for part in clause.partition(" than ")[::2])
            is_turned = is_opposite or (wanted[0] in behind and wanted[0] not in ahead)
            best, verdict = weight, NO if is_denied != is_turned else YES
    return verdict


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
