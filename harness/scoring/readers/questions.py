"""What a question asks for, as far as its wording shows."""

import re
from functools import lru_cache

from harness.scoring.readers.words import CACHED, any_of, sentences, stems, tokens

_BE = any_of(
    "is, are, was, were, am, do, does, did, has, have, had, can, could, will, would, should, may"
)
_START = r"(?:^|[.?!:;\n] *)(?:(?:in|on|at|from|if|based on|according to|looking at) [^,?]*, )?"
_IF = r"(?:tell|say|check|confirm|know)(?: me)? (?:if|whether)\b"
_OPEN = re.compile(
    rf"(?:{_START}|\b(?:me|you see|and|if so),? )(?:(?:in|on|at|of|to|for) )?"
    r"(?:what|which|who|whose|where|why|how|when(?![^?]*,))\b"
    rf"|{_START}(?:please )?(?:read|name|count|spell|identify|(?:can|may) i (?:have|get|know))\b"
    rf"|{_START}{_BE} (?:you|someone)(?: able to| please)?+ (?!see|think|spot|find an?y? |{_IF})"
    r"|\bpossible to (?:read|name|count|spell|identify|tell|say)\b|\byou see the number of\b"
    rf"|^{_BE} (?!there|any)[^?]* or (?!not?\b)|^\w+ (?:size|number)\?"
)
_CLOSED = re.compile(rf"(?:{_START}{_BE}(?:n't)?|\b{_IF}) (?!.*\bor (?!not\b))")
_SAYS_CLOSED = re.compile(r"\b(?:yes|y|true) ?(?:or|/) ?(?:no|n|false)\b")
_ASKS = re.compile(rf"^{_BE}\b|\b(?:what|which|who|where|how|read|describe|identify|find)\b")


def asking(question: str) -> str:
    """The sentences that ask, in lower case. An instruction around them is left out."""
    said = sentences(question.lower().rpartition("question:")[2].strip())
    marked = [sentence for sentence in said if sentence.endswith("?")]
    return " ".join(marked or list(filter(_ASKS.search, said))[:1] or said[:1])


@lru_cache(CACHED)
def topic(question: str) -> tuple[str, ...]:
    """The stems of the words that say what it is about, in order."""
    return tuple(dict.fromkeys(stems(tokens(asking(question)))))


def takes_yes_or_no(question: str) -> bool | None:
    """Whether yes or no answers it. "Can you count them?" only looks so, and "Gear?" is None."""
    text = question.lower().replace("’", "'").strip()
    if _SAYS_CLOSED.search(text):
        return True
    if _OPEN.search(text):
        return False
    return True if _CLOSED.search(text) else None
