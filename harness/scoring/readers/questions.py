"""What a question asks for, as far as its wording shows."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from harness.scoring.readers.words import CACHED, any_of, stems, tokens


class Kind(Enum):
    PRESENCE = auto()
    """Whether something is in the photo, so that "there is none" answers it."""
    YES_NO = auto()
    EITHER = auto()
    """One of two things that it names."""
    COUNT = auto()
    AMOUNT = auto()
    COLOUR = auto()
    TEXT = auto()
    NAME = auto()
    """What the photo shows, so that any description answers it."""
    CONTENT = auto()
    """What is in or on something."""
    OTHER = auto()


_BE = any_of(
    "is, are, was, were, am, do, does, did, has, have, had, can, could, will, would, should, may"
)
_PHOTO = r"th(?:e|is) (?:image|photo|picture)$"
_POLITE = re.compile(
    r"^(?:(?:hi|hey|hello|please|so|ok|okay|and),? "
    r"|(?:according to|based on|in|for|from|on) [^,]*, )*"
    r"(?:(?:can|could|would|will) (?:you|someone|somebody) (?:please )?"
    r"(?=tell|help|read|describe|identify|give|provide|explain|see (?:what|if))"
    r"(?:tell |help |see )?(?:me )?(?:if |whether )?|are you able to |do you know |tell me )?"
)
_KINDS = {
    Kind.EITHER: rf"^{_BE} (?!there|you see|any).* or (?!no\b|not\b)|, \w+ or (?!no$)\w+$",
    Kind.PRESENCE: rf"^{_BE} (?:there|you see|any|an?)\b"
    rf"|^{_BE} .*\b(?:visible|present|shown|contain|show|include|in {_PHOTO})",
    Kind.YES_NO: rf"^{_BE}(?:n't)?\b|\byes or no\b|\btrue or false\b",
    Kind.COLOUR: r"\b(?:what|which|how|the)\b.{0,20}\bcolou?r",
    Kind.COUNT: r"\bhow many\b|\bnumber of\b",
    Kind.AMOUNT: r"\bhow (?:much|long|old|tall|far|fast|heavy)\b|^when\b"
    r"|\b(?:date|year|time|price|cost|number|temperature|weight|size|age|amount|value|expir\w+)\b",
    Kind.TEXT: r"\b(?:says?|written|text|words?|letters|characters|title"
    r"|read(?! (?:to me )?what))\b",
    Kind.NAME: r"\b(?:describe|description|identify)\b|\bwhat (?:item|object|product|thing) is\b"
    r"|\bwhat(?:'s| is| are) (?:this|that|it|these|those)"
    r"(?: \w+){0,2}$|\bwhat (?:this|that|it) (?:\w+ )?is\b|\bwhat do you see\b"
    rf"|\bwhat(?:'s| is) (?:\w+ )?(?:in|on) {_PHOTO}",
    Kind.CONTENT: r"\bwhat(?:'?s| is| are)? "
    r"(?:(?:being )?(?:displayed|shown) |the (?:item|content)s? )?"
    r"(?:in|on|inside|of)\b|\bwhat does \w+ (?:\w+ )?(?:show|contain)",
}
# What a reply may call the thing asked for, in words that the question need not use.
_ALSO_CALLED = {
    r"says?|read|written|text|words?|letters|characters|title|label|screen|display": (
        "text writing handwriting message word letter character content label print"
    ),
    r"how much|cost|price|worth|value": "price cost amount value quantity weight",
    r"how many": "number count quantity amount total",
    r"when|expir\w+|date|year|how long|time": "date time year expiration expiry instruction",
    r"how old": "age",
    r"who|whose|name": "identity identify name person individual",
    r"where|city|country": "location locate place",
    r"kind|type|sort|brand|breed|model": "kind type brand variety species breed model flavor label",
    r"colou?r": "color shade",
    r"why": "reason cause",
    r"what(?:'s| is) (?:in|inside)": "content inside",
    r"instructions?|directions?": "instruction direction",
}


@dataclass(frozen=True)
class Question:
    kind: Kind
    text: str
    """The sentences that ask, in lower case and without their courtesies."""
    words: tuple[str, ...]
    """The stems of its content words, in order."""
    topics: frozenset[str]
    """Those, and other names for what it asks."""

    @property
    def is_yes_no(self) -> bool:
        return self.kind in (Kind.PRESENCE, Kind.YES_NO)


@lru_cache(CACHED)
def parse(question: str) -> Question:
    """An instruction around the question, as in a result file's prompt, is left out."""
    sentences = re.split(r"(?<=[.!?]) +|\n+", question.lower().replace("’", "'").strip())
    asking = [sentence for sentence in sentences if sentence.endswith("?")] or sentences[:1]
    asking = [
        _POLITE.sub("", sentence.strip(" .?!").removesuffix(" please")) for sentence in asking
    ]
    kinds = (kind for one in asking for kind, form in _KINDS.items() if re.search(form, one))
    text = " ".join(asking)
    others = (names for asks, names in _ALSO_CALLED.items() if re.search(rf"\b(?:{asks})\b", text))
    words = tuple(dict.fromkeys(stems(tokens(text))))
    topics = frozenset([*words, *stems(tokens(" ".join(others)))])
    return Question(next(kinds, Kind.OTHER), text, words, topics)
