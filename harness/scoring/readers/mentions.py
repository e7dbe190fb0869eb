"""Which of the numbers, options or colours that a reply mentions is its answer."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from harness.scoring.readers.questions import topic
from harness.scoring.readers.words import any_of, stems, tokens

_BREAK = re.compile(r"[.!?;,](?=\s|$)|[\n—\uff0c。]| [-–] |(?=\b(?:and|but|so|while|because)\b)")
_JOIN = re.compile(r"(?:(?: \w+)? n?or| and| to) (?:an? |the )?|, and |[/–-]")
_OFFERED = re.compile(r"\w (?:or|/) (?:\w+ ){0,2}@|@ (?:or|/) (?!so\b)")  # "a cat or a big @"
_NOT = r"(?:\b(?:not|no|never|neither|nor|nothing|cannot)|n't)\b"
_CONTRAST = any_of(r"than, instead of, unlike, without, rules? out, # over, compared \w+, against")
_DENIED = re.compile(
    rf"(?:{_NOT}(?: it is| (?!is )[\w']+){{0,4}}|(?<!\w){_CONTRAST}(?: \w+)?) \W?$"
)
_REJECTED = re.compile(
    r"\W*(?:no|false|wrong|incorrect)\W*(?:[,.\n]|$)| (?:is|are) (?:\w+ )?(?:wrong|incorrect|too )"
    r"| (?:is|are)(?: not|n't) (?:visible|present|there|shown|correct|right)"
)
_BESIDE = any_of("from, out of, of the, (?:above|be(?:hind|low|neath)|ahead of|next to)(?: the)?")
_PASSING = re.compile(rf"^\W*(?:although|if|check|including)\b|\b{_BESIDE} \W?$")
_CONCLUDES = re.compile(
    r"\b(?:so|therefore|thus|hence|total|(?:al)?together|mak(?:es?|ing)|leav(?:es|ing)|gives|guess"
    r"|estimate|pick|choose|go with|which means|we get)\b|所以|因此"
    r"|(?:[=≈]|^ or|which \w+(?: to)?|matches|(?:is|to) (?:option|choice))(?: the| an?)? \W?$"
)
_PREFERRED = re.compile(r" (?:\w+ ){1,2}(?:best|better|correct|right)\b")
_PREDICATE = re.compile(r"(?:\b(?:is|are|was|were|be)|:) (?:about |approximately |an? |the )?\W?$")
_STANDS_ALONE = re.compile(r"(?:(?:it|that|this)(?:'s| is| would be) )?(?:an? |the )?\W?")
SIGN = 0.35
"""What each sign of being the answer adds to a mention's aptness."""
LEAD = {True: 0.2, False: 0.55, None: 0.0}
"""What makes the aptest mention sure. A reply that names the gold at all mostly means it."""


class Mention(NamedTuple):
    start: int
    end: int
    is_gold: bool | None
    """None where it may be the gold in other terms."""


class _Claim(NamedTuple):
    """A mention, and what its clause does with it."""

    is_gold: bool | None
    is_denied: bool
    is_passing: bool
    concludes: bool
    aptness: float
    """How much of the question the clause repeats."""


def means_gold(text: str, mentions: list[Mention], question: str) -> bool | None:
    """The answer is the mention that is said of what was asked, or else a later conclusion.

    None where the reply mentions nothing, or mentions that disagree are as good as each other.
    """
    claims = list(_claims(text, _hedges_joined(text, mentions), topic(question)))
    if not (upheld := [claim for claim in claims if not claim.is_denied]):
        return False if any(one.is_gold for one in mentions) else None
    upheld = [claim for claim in upheld if not claim.is_passing] or upheld
    ending = takewhile(lambda claim: claim.is_gold == upheld[-1].is_gold, reversed(upheld))
    if any(claim.concludes for claim in ending):
        return upheld[-1].is_gold
    best = max(upheld, key=lambda claim: claim.aptness)
    rivals = [claim for claim in upheld if claim.aptness > best.aptness - LEAD[best.is_gold]]
    return best.is_gold if all(claim.is_gold == best.is_gold for claim in rivals) else None


def _hedges_joined(text: str, mentions: list[Mention]) -> list[Mention]:
    """Makes "red or blue" one mention, and no gold. "Hot dog" does not also mention "dog"."""
    joined: list[Mention] = []
    for one in sorted(mentions, key=lambda one: (one.start, -one.end)):
        if joined and one.start < joined[-1].end:
            continue
        if joined and _JOIN.fullmatch(text, joined[-1].end, one.start):
            first = joined.pop()
            one = Mention(first.start, one.end, first.is_gold and one.is_gold)
        joined.append(one)
    return joined


def _claims(text: str, mentions: list[Mention], asked: tuple[str, ...]) -> Iterator[_Claim]:
    # A mention's own words, as in "no parking", neither deny nor end a clause.
    for start, end, _ in mentions:
        text = text[:start] + "#" * (end - start) + text[end:]
    for start, end, is_gold in mentions:
        before, rest = _BREAK.split(text[:start])[-1].lower(), text[end:].lower()
        after = _BREAK.split(rest, maxsplit=1)[0]
        # The word after an earlier mention is that one's: "28 tablets of 10 mg".
        earlier = stems(tokens(re.sub(r"#\w* \w+", "", before)))
        signs = (
            set(asked[:2]) & {*earlier[-1:], *stems(tokens(after)[:1])},  # "a low of 3", "3 cats"
            _PREDICATE.search(before) and len(after.split()) < 3,
            "\n\n" in text[:start] and "\n" not in rest,
        )
        shared = len(set(asked) & {*earlier, *stems(tokens(after))}) / max(len(asked), 1)
        aptness = shared + SIGN * sum(map(bool, signs))
        if _STANDS_ALONE.fullmatch(text[:start].lower()) and len(after.split()) < 2:
            aptness = 2
        yield _Claim(
            False if _OFFERED.search(f"{before}@{after}") else is_gold,
            is_denied=bool(_DENIED.search(before) or _REJECTED.match(rest)),
            is_passing=bool(_PASSING.search(before) or re.search(rf"{_NOT}|^ would", after)),
            concludes=bool(_CONCLUDES.search(before) or _PREFERRED.match(after)),
            aptness=aptness,
        )
