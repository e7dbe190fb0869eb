"""What a question asks for, as far as its wording shows."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import chain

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
    r"^(?:(?:hi|hey|hello|please|so|ok|okay|and|now|alright),? "
    r"|(?:according to|based on|in|for|from|on|this is) [^,]*, )*"
    r"(?:(?:can|could|would|will) (?:you |someone |somebody )?(?:please )?"
    r"(?=tell|say|help|read|describe|identify|give|provide|explain|see (?:what|if))"
    r"(?:tell |say |help |see )?(?:me )?(?:if |whether )?"
    r"|are you able to |do you know |tell me )?"
)
_ASKS = re.compile(rf"^{_BE}\b|\b(?:what|which|who|where|how|tell me|read|describe|identify)")
_KINDS = {
    Kind.EITHER: rf"^{_BE} (?!there|you see|any).* or (?!no\b|not\b)|, \w+ or (?!no$)\w+$",
    Kind.PRESENCE: rf"^{_BE} (?:there|you see|any|an?)\b"
    rf"|^{_BE} .*\b(?:visible|present|shown|contain|show|include|in {_PHOTO}|in th\w+ room$)",
    Kind.YES_NO: rf"^{_BE}(?:n't)?\b|\byes or no\b|\btrue or false\b",
    Kind.COLOUR: r"\b(?:what|which|how|the)\b.{0,20}\bcolou?r",
    Kind.COUNT: r"\bhow many\b|\bnumber of\b",
    Kind.AMOUNT: r"\bhow (?:much|long|old|tall|far|fast|heavy)\b|^when\b"
    r"|\b(?:date|year|time|price|cost|number|temperature|weight|size|age|amount|value|expir\w+)\b",
    Kind.TEXT: r"\b(?:says?|written|text|words?|letters|characters"
    r"|read(?! (?:to me )?what))\b",
    Kind.NAME: r"\b(?:describe|description|identify)\b|\bwhat (?:item|object|product|thing) is\b"
    r"|\bwhat(?:'?s| is| are) (?:this|that|it|these|those|the (?:item|object))"
    r"(?:,? \w+){0,2}(?:$|,? and )|^what .*\b(?:look like|call this)$|^name th"
    r"|\bwhat (?:this|that|it) (?:\w+ )?is\b|\bwhat do you see\b"
    rf"|\bwhat(?:'s| is) (?:\w+ )?(?:in|on) {_PHOTO}",
    Kind.CONTENT: r"\bwhat(?:'?s| is| are)? "
    r"(?:(?:being )?(?:displayed|shown) |the (?:item|content)s? )?"
    r"(?:in|on|inside|of)\b|\bwhat does \w+ (?:\w+ )?(?:show|contain)",
}
_START = r"(?:^|[.?!:;\n] *)(?:(?:in|on|at|from|if|based on|according to|looking at) [^,?]*, )?"
_IF = r"(?:tell|say|check|confirm|know)(?: me)? (?:if|whether)\b"
_OPEN = re.compile(
    rf"(?:{_START}|\b(?:me|you see|and|if so),? )(?:(?:in|on|at|of|to|for) )?"
    r"(?:what|which|who|whose|where|why|how|when(?![^?]*,))\b"
    rf"|{_START}(?:please )?(?:read|name|count|spell|identify|(?:can|may) i (?:have|get|know))\b"
    rf"|{_START}{_BE} (?:you|someone)(?: able to| please)?+ (?!see|think|spot|find an?y? |{_IF})"
    r"|\bpossible to (?:read|name|count|spell|identify|tell|say)\b|\byou see the number of\b"
)
_CLOSED = re.compile(rf"(?:{_START}{_BE}(?:n't)?|\b{_IF}) (?!.*\bor (?!not\b))")
_SAYS_CLOSED = re.compile(r"\b(?:yes|y|true) ?(?:or|/) ?(?:no|n|false)\b")
# The noun that a question asks for, or the two between which it asks to choose.
_NOUN = rf"(?!(?:{_BE}|of|in|on|for|this|that|the)\b)\w+"
_HEAD = re.compile(
    rf"(?:\b(?:what|which|where|who)(?:'?s the| (?:is|are) (?:the|my)| the)?|\bhow (?:many|much)"
    rf"|^(?:me |find )?the) (?!\w+ \w+ing\b(?! on| for))({_NOUN}(?: {_NOUN})?)"
    r"|(\w+) or (?:an? |the |is it )?(\w+)"
)
# What a reply may call the thing asked for, in words that the question need not use.
_ALSO_CALLED = {
    r"says?|read|written|text|words?|letters|characters": (
        "text writing handwriting message word letter character content label print"
    ),
    r"screen|display": "content displayed",
    r"name|title": "name title",
    r"bill|banknote|coin": "denomination value",
    r"how much|cost|price|worth|value": "price cost amount value quantity weight",
    r"how many": "number count quantity amount total",
    r"when|expir\w+|date|year|how long|time": "date time year expiration expiry instruction",
    r"how old": "age",
    r"who|whose": "identity name person people individual",
    r"where|city|country": "location locate place country origin",
    r"kind|type|sort|breed|model": "kind type variety species breed model flavor",
    r"brand|makes?|manufacturer": "brand logo badge manufacturer",
    r"colou?r": "color shade",
    r"why": "reason cause",
    r"what(?:'s| is) (?:in|inside)": "content contain inside",
    r"instructions?|directions?|how (?:to|do i|can i)": "instruction direction",
}


@dataclass(frozen=True)
class Question:
    kind: Kind
    text: str
    """The sentences that ask, in lower case and without their courtesies."""
    words: tuple[str, ...]
    """The stems of its content words, in order."""
    topics: frozenset[str]
    """Those, and `wanted`."""
    wanted: frozenset[str]
    """The names of what it asks for: "breed" and "kind", not "dog", in "What breed is the dog?"."""

    @property
    def is_yes_no(self) -> bool:
        return self.kind in (Kind.PRESENCE, Kind.YES_NO)


@lru_cache(CACHED)
def parse(question: str) -> Question:
    """An instruction around the question, as in a result file's prompt, is left out."""
    lines = question.lower().replace("’", "'").strip().splitlines() or [""]
    first, *rest = (re.split(r"(?<=[.!?]) +", line.strip()) for line in lines)
    marked = [sentence for sentence in chain(first, *rest) if sentence.endswith("?")]
    asking = marked or list(filter(_ASKS.search, first))[:1] or first[:1]
    asking = [
        _POLITE.sub("", sentence.strip(" .?!").removesuffix(" please")) for sentence in asking
    ]
    kinds = (kind for one in asking for kind, form in _KINDS.items() if re.search(form, one))
    text = " ".join(asking)
    others = (names for asks, names in _ALSO_CALLED.items() if re.search(rf"\b(?:{asks})\b", text))
    words = tuple(dict.fromkeys(stems(tokens(text))))
    heads = (" ".join(filter(None, found.groups())) for found in _HEAD.finditer(text))
    wanted = frozenset(stems(tokens(" ".join([*heads, *others]))))
    return Question(next(kinds, Kind.OTHER), text, words, wanted.union(words), wanted)


def takes_yes_or_no(question: str) -> bool | None:
    """Whether yes or no answers it. "Can you count them?" only looks so, and "Gear?" is None."""
    text = question.lower().replace("’", "'").strip()
    if _SAYS_CLOSED.search(text):
        return True
    if _OPEN.search(text):
        return False
    return True if _CLOSED.search(text) else None
