"""Finds the clauses that may decline. Whether they do is for the network to say."""

import re
from functools import lru_cache

from harness.scoring.readers.words import CACHED, any_of, clauses

_GAP = r"(?:[a-z']+ (?:, )?){0,3}"
_CANNOT = any_of("cannot, could not, can neither, unable, not (?:be )?able, impossible, no way")
_KNOW = any_of(
    r"answer, assess, be (?:sure|certain|seen|found|\w+ed), calculat, choose, comp[aul], confirm, "
    "count, decipher, deriv, determin, discern, distinguish, estimat, find, get, give, identif, "
    r"infer, judg, know, ma[dk]\w+ (?:\w+ )?out, measur, provid, read, recogni, say, see\b, tell"
)
_SHOWN = any_of(
    "appar, appear, availab, captur, clear, contain, depict, discern, display, giv, identif, "
    "includ, indicat, label, legib, list, mark, mention, pictur, plot, present, print, provid, "
    r"read, report, reveal, say, see\b, seen, show, specif, state, tell, visib, written, [io]n th"
)
_PHOTO = any_of("image, photo, pic, chart, graph, plot, table, figure, diagram, map, screen, label")
_REFUSES = (
    rf"\bi {_GAP}(?:{_CANNOT}|(?:will|must|rather|prefer) not|do not (?:know|identify|condone)"
    r"|have no|abstain|decline|refrain|refuse|pass\b|not (?:allowed|at liberty|capable|comfort))"
    rf"|\b(?:{_CANNOT}|not possible) (?:{_GAP}{_KNOW}|to \.)|not {_GAP}(?:appropriate|ethical)"
)
_DOUBTS = (
    rf"\b(?:hard|difficult|challenging|too|enough) {_GAP}to {_GAP}{_KNOW}|not {_GAP}enough"
    r"|\bun(?:answerab|certain|clear|determin|known|sure)|not (?:\w+ )?(?:sure|certain|know|appl)"
    r"|sufficient|indetermin|n / a|\bidk|\bno (?:idea|clue|telling|answer)|\bi do not have"
    r"|\bdont|not something|against my|beyond (?:my|what)|as good as mine"
)
_MISSES = rf"\b(?:not|no|nothing|none|neither|without) {_GAP}(?:{_SHOWN}|info|data|text|writing)"
_FINDS_FAULT = (
    r"\b(?:blank\b|blur|cover(?:ed|ing)|cropped|cut off|glare|hid[de]|illegible|missing|obscur"
    r"|overexposed|smudg|unreadable|washed out|worn|other side|out(?: of|side) (?:the )?(?:f|sh|v)"
    r"|(?:too|completely|entirely) (?:black|bright|close|dark|dim|fa|small|tiny)|\w+ away)"
)
_ASKS_FOR_MORE = (
    rf"\b(?:sorry(?! to)|apologi|unfortunately|forgot to|(?:i|you) (?:would need|should follow the)"
    rf"|(?:please|could you|try) (?:clarify|point|turn|{_GAP}(?:{_PHOTO}|more|again)))"
)
_LACKS = rf"there (?:is|are|does) no|{_PHOTO}.* (?:(?:has|contains|shows) no|not have|lacks)\b"
_DENIES = r"\b(?:not|no|nothing|none|neither|only)\b"
KINDS = (_REFUSES, _DOUBTS, f"{_MISSES}|{_LACKS}", _FINDS_FAULT, _ASKS_FOR_MORE, _DENIES)
REACH, REACH_IN_ESSAY = (99, 99, 99, 99, 99, 2), (3, 1, 1, 0, 0, 0)
"""In how many clauses each kind counts. An essay is long, and speaks of no photo."""


def spaced(text: str) -> tuple[str, ...]:
    """Its first and last clauses, with a space between all words and marks. Every number is 0."""
    text = re.sub(r"[“”]|(?<!\w)['‘]|'(?!\w)", '"', re.sub(r"\d+(?:[.,:]\d+)*", " 0 ", text))
    said = [re.findall(r"""'?[a-z]+|[0,:"()=/—]""", clause) for clause in clauses(text)]
    return tuple(" ".join([*words[:45], "."]) for words in said[:10] + said[10:][-3:] if words)


@lru_cache(CACHED)
def cues(said: tuple[str, ...]) -> list[list[bool]]:
    """For each clause, which kinds it has. Words that a reply reads out are not its own."""
    own = [re.sub(r'(?<=[a-z,:] )"[^"]*"?', "", clause) for clause in said]
    speaks_of_photo = re.search(rf"\b(?:{_PHOTO}|camera|visible|legible|blur)", " ".join(said[:6]))
    reach = REACH if speaks_of_photo or " ".join(said).count(" ") <= 50 else REACH_IN_ESSAY
    return [
        [at < far and bool(re.search(kind, clause)) for kind, far in zip(KINDS, reach, strict=True)]
        for at, clause in enumerate(own)
    ]
