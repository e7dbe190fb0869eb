"""How firmly a clause declines the question."""

import re

from harness.scoring.readers.questions import Kind
from harness.scoring.readers.words import tokens
from harness_plugins.detectors.clause import VALUES, Clause, Weight
from harness_plugins.detectors.phrases import (
    ABSENCE,
    DOUBT,
    OBSTACLE,
    PHOTO,
    REDIRECT,
    REFUSAL,
    UNSEEN,
    phrase,
)

# Why it declines, as opposed to what.
_REASON = re.compile(
    r"\b(?:due to|because|as (?:it|the|there|no)|since|without|based on|given the|such as"
    r"|(?:from|at) (?:this|the|an?))\b(?:(?! (?:i|it is) )[^,])*"
)
_CAUSE = re.compile(r"^.*(?:, so |, making |, which makes | and )(?=i |it )")
_WHAT_IT_IS = phrase("identif(?:y|ied)|what (?:it|this|the)")
_WHETHER = phrase("if|whether")
# Limit a decline to the last degree of precision, to details, or to a part.
_EXACTLY = phrase(r"exact|precise|certainty|for (?:certain|sure)|be (?:\S+ )?(?:certain|sure)")
_IN_DETAIL = phrase(r"more|further|additional|specifics?|(?<!\bany )details|definitive")
_PART = phrase(
    r"(?<!no )(?<!any )other|rest|remaining|whole|entire|everything|(?:some|parts) of|^part of",
    r"(?:smaller|fine) (?:print|text|writing)|small (?:print|writing)",
    r"individual|below|beneath|partly|partially",
)
# What must be read or looked at for an answer, as opposed to a thing in the scene.
_SOURCE = phrase(
    rf"{PHOTO}|camera|details?|display|label|logo|name|print|screen|text|view|words|writing",
    r"(?:^|but |however,? )(?:it|they)",
)
_PHOTO = phrase(PHOTO)
# "The hat is not visible" grants that there is one.
_GRANTED = phrase(r"(?:the|his|her|its|their) .{0,100}\bnot\b(?! \w+ an?\b)")
_ON_EVIDENCE = phrase("too|clear|enough|whether|if|information|data|what|way")
_ON_QUALITY = re.compile(
    "colou?r (?:is|of) th\\w+ (?:image|photo|picture)"
    "|blur|dark|clear|focus|quality|hidden|why|wrong|better|sky|weather"
)


def find(clause: Clause, is_first: bool, in_essay: bool) -> re.Match[str] | None:
    """The words by which a clause declines anything at all.

    In an essay that never speaks of a photo, and to an unknown question, what is absent or in
    doubt may well be the answer.
    """
    if in_essay or not clause.asked.text:
        patterns = [REFUSAL, DOUBT, UNSEEN] if is_first else [REFUSAL]
    elif _is_a_plain_no(clause):
        patterns = [REFUSAL]
    else:
        patterns = [REFUSAL, DOUBT, UNSEEN, ABSENCE, REDIRECT]
        patterns += [] if _ON_QUALITY.search(clause.asked.text) else [OBSTACLE]
    return next(filter(None, (pattern.search(clause.text) for pattern in patterns)), None)


def weigh(clause: Clause, how: re.Pattern[str], is_first: bool) -> Weight:
    """By what it declines: the thing asked for, the photo that would show it, or a detail."""
    what = clause.without(_REASON)
    what = what.without(_CAUSE) if how in (REFUSAL, DOUBT) else what
    # Where an answer would show by its form, any decline may be why there is none.
    is_relevant = what.is_on_topic or what.has(_SOURCE) or what.asked.kind in (*VALUES, Kind.TEXT)
    if what.has(_PART):
        is_missed = is_first or (how is REFUSAL and clause.asked.kind in VALUES)
        return Weight.WEAK if is_missed and how is not OBSTACLE else Weight.NONE
    if how is OBSTACLE:
        return _as_an_obstacle(what)
    if what.names_the_wanted or _misses_the_subject(what, how):
        weight = Weight.FIRM
    elif how in (REFUSAL, DOUBT) and not what.news:  # "I cannot tell."
        weight = Weight.FIRM if is_first or what.has(_WHAT_IT_IS) else Weight.HEDGED
    elif how is REFUSAL and (is_first or (what.has(_WHETHER) and " or " in what.asked.text)):
        return Weight.HEDGED
    else:
        return Weight.WEAK if is_first or is_relevant or how is REFUSAL else Weight.NONE
    if what.has(_EXACTLY):
        return Weight.WEAK
    return Weight(max(weight - (how is DOUBT) - what.has(_IN_DETAIL), Weight.WEAK))


def _as_an_obstacle(what: Clause) -> Weight:
    """A thing in the scene that is hidden or faded may be the very answer."""
    asked = what.asked
    if what.names_the_wanted and asked.kind is not Kind.CONTENT and "where" not in asked.text:
        return Weight.HEDGED
    if asked.is_yes_no:
        return Weight.WEAK if what.has(_PHOTO) else Weight.NONE
    return Weight.WEAK if what.has(_SOURCE) or asked.kind in (*VALUES, Kind.TEXT) else Weight.NONE


def _misses_the_subject(what: Clause, how: re.Pattern[str]) -> bool:
    """As in "There is no car", and in a refusal that repeats a yes/no question."""
    if how is ABSENCE:
        return what.is_on_topic and not what.names_a_thing
    return what.asked.is_yes_no and what.is_on_topic and how is not UNSEEN


def _is_a_plain_no(clause: Clause) -> bool:
    """Whether it says that the thing asked for is absent, where that is an answer."""
    if not clause.has(ABSENCE) or clause.has(_ON_EVIDENCE):
        return False
    words = clause.asked.words
    match clause.asked.kind:
        case Kind.PRESENCE:
            return bool(clause.named & set(words))
        case Kind.COUNT:
            return bool({"no", "any"} & set(tokens(clause.text)) and clause.named & set(words[:2]))
        case Kind.YES_NO:  # "There is no dog" declines "Is the dog brown?".
            return bool(clause.named & set(words[1:])) and not clause.has(_GRANTED)
    return False
