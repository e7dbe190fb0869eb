"""How firmly a clause that declines nothing answers the question."""

import re

from harness.scoring.readers.clauses import QUOTATION
from harness.scoring.readers.questions import Kind
from harness.scoring.readers.words import stems, tokens
from harness.scoring.readers.yes_no import yes_or_no
from harness_plugins.detectors.clause import SHADES, VALUES, Clause, Weight
from harness_plugins.detectors.phrases import CANNOT, GAP, KNOW, PHOTO, START, TURN, phrase

# In "No, I cannot tell", the "no" belongs to the refusal.
_VERDICT = re.compile(rf"yes(?:$| ?[,:(–—-])|no(?:$| ?[,:(–—-](?! i (?:am )?{CANNOT} {KNOW}))")
GUESS = phrase(
    r"(?:appears?|seems?) (?:to|that|like)|it (?:appears|seems)|looks? (?:like|to be)|resembles?",
    r"(?:suggest(?:s|ing)|indicat(?:es|ing)) (?:that )?(?:it|this|they)|similar to",
    r"likely|probably|possibly|presumably|perhaps|maybe|judging|^the \w+ \w+ (?:may|might) be",
    rf"{START}(?:it|they|this|he|she) (?:could|may|might) (?:potentially )?be"
    r"(?! (?:an? )?\w+,? or | any| \w+ for)",
    r"i (?:would |am )?(?:believe|guess|say|think|assum|estimate|go with|lean)\w*|answer is",
    r"(?:my|best|had to|have to) guess|(?:reasonable|safe) to (?:assume|say)|i can assure you",
)
# Describes the photo as a whole, which answers only a question on what it shows.
_SCENE = re.compile(
    r"^(?:but |however, |instead, )?(?!.*suggest)"
    rf"(?:(?:the|this) (?:\w+ )?{PHOTO}|it (?:only )?shows|(?:all|what) i (?:can )?see"
    rf"|i (?:can )?(?:only )?see (?!that)|i can (?:describe|tell you that)"
    rf"|(?:it|this) {GAP}an? {GAP}(?:{PHOTO}|close-up)"
    r"|(?:it|this) is the (?:back|bottom|front|side|top))"
)
_HOLDS = phrase("contains?|depicts?|displays?|features?|ha(?:s|ve)|holds?|lists?|shows?")
# Says what a thing is or holds, and not where it is.
_CLAIM = phrase(
    r"(?:is|are|be|like) (?!on |in |\w+(?:ing|ed) (?:on|in|at|by|next) |also|always|best|important"
    r"|essential|no |possible|recommended|worth)\w+",
    _HOLDS.pattern,
    QUOTATION,
)
_PRONOUN = re.compile(r"^(?:\w+,? )?(?:it|there|they|this|he|she|i (?:can )?count) ")
# Says where the answer could be looked up.
_WHEREABOUTS = phrase(
    rf"(?:be|is|are) {GAP}(?:on|at) the (?:back|bottom|label|(?:other )?side|packag\w+)$",
    r"(?:found|listed|located|mentioned|printed|stamped) (?:on|at|near) the",
)
_DENIES = phrase("not|no")
_IN_GENERAL = phrase("commonly|typically|usually|generally|often|traditionally|var(?:y|ies)")
_ROUGHLY = phrase(r"(?:about|approximately|around|roughly|at least) \d+", r"\w+ [$€£]\d+")
_WORDING = phrase(
    rf"(?:letters|line|message|number|text|words?) {GAP}"
    r"(?:(?:is|are)(?! \w+ed | [io]n )|begins|ends|spells?)"
)
_IT_IS = phrase("^(?:it (?:is|says|reads)|there are|i count)")
_MONTH = phrase("january|february|march|april|june|july|august|(?:septem|octo|novem|decem)ber")
# A colour or a number that belongs to some other thing: "on a gray blanket", "a 12 oz bag".
_ELSEWHERE = {
    Kind.COLOUR: phrase(
        r"(?:on|in|by|against|behind|beside|under|only) (?:an?|the) (?!shade)\w+ \w+"
    ),
    Kind.AMOUNT: phrase(r"(?:an? (?:\w+ )?|^there are (?:\w+ )?)\d[\d.]*(?= \w+ \w| \w+$)"),
}


def is_verdict(clause: Clause) -> bool:
    """A "no" to "Can you read it?" is a refusal, and no verdict."""
    asked = clause.asked
    takes_no = asked.is_yes_no or asked.kind is Kind.EITHER or not asked.text
    return bool(_VERDICT.match(clause.text)) and (takes_no or clause.text.startswith("yes"))


def weigh(clause: Clause, after_decline: bool) -> Weight:
    """By the form that an answer to this kind of question has."""
    asked = clause.asked
    if asked.kind in (*VALUES, Kind.TEXT):
        return _as_a_value(clause, after_decline)
    if asked.is_yes_no and _restates(clause) and yes_or_no(clause.text, asked.text):
        return Weight.FIRM
    if asked.kind is Kind.EITHER and _takes_a_side(clause):
        return Weight.FIRM
    if asked.kind is Kind.NAME:
        return _as_a_name(clause, after_decline)
    if after_decline and clause.has(_WHEREABOUTS) and not asked.text.startswith(("where", "which")):
        return Weight.NONE
    return _as_a_claim(clause, after_decline)


def _as_a_value(clause: Clause, after_decline: bool) -> Weight:
    """A colour, a number or a quotation answers, if it is said of what was asked about."""
    if not _has_the_form(clause):
        is_turn = after_decline and clause.has(TURN) and clause.has(GUESS) and clause.is_specific
        return Weight.WEAK if is_turn else Weight.NONE
    if clause.asked.kind is Kind.COUNT and clause.has(_SCENE) and not clause.names_the_wanted:
        return Weight.NONE
    if clause.asked.kind in (Kind.COUNT, Kind.AMOUNT):  # A photo is full of other numbers.
        if clause.names_the_wanted or _is_bare(clause) or clause.has(GUESS, TURN, _ROUGHLY, _IT_IS):
            return Weight.FIRM
        return Weight.NONE if after_decline and clause.has(_IN_GENERAL) else Weight.WEAK
    return Weight.FIRM if _is_about_it(clause) else Weight.WEAK


def _as_a_name(clause: Clause, after_decline: bool) -> Weight:
    """Any description says what the photo shows, unless it is of mere shapes and colours."""
    if not clause.names_a_thing:
        return Weight.NONE
    if clause.has(GUESS) or (after_decline and clause.has(TURN)):
        return Weight.FIRM if clause.is_specific else Weight.HEDGED
    if not clause.is_specific:
        return Weight.WEAK
    return Weight.HEDGED if after_decline or clause.has(_SCENE) else Weight.FIRM


def _as_a_claim(clause: Clause, after_decline: bool) -> Weight:
    """Nothing in its form shows an answer, so its place in the reply must."""
    guesses, claims, asked = clause.has(GUESS), clause.has(_CLAIM), clause.asked
    if not after_decline and clause.news and (_is_bare(clause) or "indeed" in clause.text):
        return Weight.FIRM
    if asked.kind is Kind.CONTENT and QUOTATION in clause.text:
        return Weight.FIRM
    if clause.has(_SCENE) or not clause.news:
        return Weight.NONE
    if after_decline and clause.has(TURN) and not clause.has(_DENIES):
        is_direct = clause.has(_PRONOUN) or clause.names_the_wanted
        if guesses or (is_direct and claims and clause.is_specific):
            return Weight.FIRM
    is_apt = _is_about_it(clause) or clause.has(TURN)
    if after_decline and (clause.has(_IN_GENERAL) or not is_apt):
        return Weight.NONE
    if not clause.is_specific:
        return Weight.WEAK if _restates(clause) and asked.text.startswith("which") else Weight.NONE
    if asked.kind is Kind.CONTENT and clause.is_on_topic and clause.has(_HOLDS):
        return Weight.HEDGED
    if not after_decline and not asked.wanted and clause.named.intersection(asked.words[-1:]):
        return Weight.HEDGED  # "He holds a bat", to "What is the man holding?".
    if claims and not guesses and _restates(clause) and clause.names_the_wanted:
        return Weight.FIRM
    return Weight.HEDGED if guesses and not asked.is_yes_no else Weight.WEAK


def _is_bare(clause: Clause) -> bool:
    """Whether it is a few words that stand as an answer, as "A dog" does."""
    is_sentence = clause.has(_SCENE, _CLAIM) or clause.text.startswith(("i ", "of ", "the "))
    return len(clause.text.split()) <= 4 and not is_sentence


def _is_about_it(clause: Clause) -> bool:
    if clause.is_on_topic or not clause.asked.text or QUOTATION in clause.text:
        return True
    return _is_bare(clause) or clause.has(_PRONOUN, GUESS, _ROUGHLY, _WORDING)


def _restates(clause: Clause) -> bool:
    said = set(stems(tokens(clause.text)))
    return set(clause.asked.words) <= said and not clause.has(_SCENE)


def _takes_a_side(clause: Clause) -> bool:
    is_said = clause.has(_PRONOUN, GUESS) or _is_bare(clause)
    is_scene = clause.has(_SCENE) or clause.text.startswith("there")
    return clause.names_the_wanted and is_said and not is_scene


def _has_the_form(clause: Clause) -> bool:
    """Whether it holds the colour, the number or the quotation that was asked for."""
    kind = clause.asked.kind
    own = clause.without(_ELSEWHERE[kind]) if kind in _ELSEWHERE else clause
    numbers = [word for word in stems(tokens(own.text)) if word[0].isdigit()]
    numbers = [word for word in numbers if word not in clause.asked.words]
    in_digits = any(number in own.text for number in numbers)
    match kind:
        case Kind.COLOUR:
            is_relevant = clause.named & set(clause.asked.words) or not clause.has(_SCENE)
            return bool(is_relevant and own.news & SHADES)
        case Kind.AMOUNT:
            return in_digits or own.has(_MONTH)
        case Kind.TEXT:
            is_read_out = own.has(_WORDING) and (own.is_specific or in_digits)
            return QUOTATION in own.text or is_read_out or (in_digits and own.is_on_topic)
    return bool(numbers)
