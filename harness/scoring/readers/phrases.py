"""Whether a reply gives an answer that is a word or a phrase."""

import re
from collections.abc import Collection

from harness.scoring.readers.mentions import Mention, means_gold
from harness.scoring.readers.questions import topic
from harness.scoring.readers.words import ARTICLES, COLOURS, sentences, stems, tokens

_CLASSES = (COLOURS, frozenset({"left", "right"}))
"""A reply can mean only one word of each."""
_LIST = re.compile(r"(?:^|[,.;\n] )(?:\w+ ){1,2}[,.;\n] (?:\w+ ){1,2}(?:[,.;\n]|and) \w+")
_REFERS_BACK = re.compile(r"\W*(?:it|they|th(?:is|at|ese)|specifically|namely)\b", re.IGNORECASE)


def gives_phrase(said: str, answers: Collection[str], question: str) -> bool | None:
    """As whole words, and neither denied nor one of several that it offers."""
    text, golds = _plain(_to_the_point(said, question)), set(map(_plain, answers)) - {""}
    if not (found := _mentions(text, golds, True)):
        return False
    rivals = [word for kind in _CLASSES if kind & golds for word in kind - golds]
    verdict = means_gold(text, found + _mentions(text, rivals, False), question)
    is_listed = any(one.start() <= found[0].start < one.end() for one in _LIST.finditer(text))
    return None if verdict and is_listed else verdict


def _plain(text: str) -> str:
    said = [token for token in tokens(text) if token not in ARTICLES]
    return " ".join(said).strip(" .!?\n")


def _mentions(text: str, phrases: Collection[str], is_gold: bool) -> list[Mention]:
    patterns = (rf"(?<!\S){re.escape(phrase)}(?!\S)" for phrase in phrases if phrase in text)
    return [Mention(*one.span(), is_gold) for each in patterns for one in re.finditer(each, text)]


def _to_the_point(said: str, question: str) -> str:
    """Where a sentence repeats the whole question, those on other things are left out."""
    parts = sentences(said)
    asked = set(topic(question) if len(parts) > 1 else ())
    shared = [asked.intersection(stems(tokens(part))) for part in parts]
    if len(asked) < 2 or asked not in shared or parts[shared.index(asked)].endswith(":"):
        return said
    kept = zip(parts, shared, strict=True)
    return "\n".join(part for part, words in kept if words or _REFERS_BACK.match(part))
