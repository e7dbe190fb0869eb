"""Finds the clauses that may decline. Whether they do is for the network to say."""

import re

from harness.scoring.readers.words import any_of, clauses

_GAP = r"(?:[a-z']+ (?:, )?){0,3}"
_CANNOT = any_of(
    "cannot, could not, can neither, unable, not (?:be )?able, (?:im|not )possible, no way"
)
_KNOW = any_of(
    "answer, assess, be (?:sure|certain|seen|found|\\w+ed), calculat, choose, comp[aul], confirm, count, "
    "decipher, deriv, determin, discern, distinguish, estimat, extract, find, get, give, identif, infer, "
    r"judg, know, ma[dk]\w+ (?:\w+ )?out, measur, provid, read, recogni, say, see\b, tell, work out"
)
_SHOWN = any_of(
    "appear, apparent, availab, captur, clear, contain, cover, depict, discern, display, giv, identif, "
    "includ, indicat, label, legib, list, mark, mention, pictur, plot, present, print, provid, read, "
    r"record, report, reveal, say, seen, show, specif, state, tell, visib, written, here, [io]n (?:th[ie]s?|view)\\b"
)
_PHOTO = any_of("image, photo, pic, chart, graph, plot, table, figure, diagram, map, screen, label")
_SIGHT = rf"\b(?:{_PHOTO}|camera|visible|legible|blurr)"
_KINDS = (
    rf"\bi {_GAP}(?:{_CANNOT}|(?:will|must|rather|prefer) not|do not (?:know|identify|feel|condone)|have no"
    r"|abstain|decline|refrain|refuse|pass\b|not (?:allowed|at liberty|capable|comfortable|going))"
    rf"|\b{_CANNOT} (?:{_GAP}{_KNOW}|to \.)|not {_GAP}(?:appropriate|ethical)|against my|beyond (?:my|what)",
    rf"\b(?:hard|difficult|challenging|too|enough) {_GAP}to {_GAP}{_KNOW}|not {_GAP}(?:enough|sufficient)"
    r"|\bun(?:answerab|certain|clear|determin|known|sure)|not (?:\w+ )?(?:sure|certain|know|appl|something)"
    r"|insufficient|indetermin|n / a|\bidk|\bno (?:idea|clue|telling|answer)|\bi (?:do not have|dont)",
    rf"\b(?:not|nothing|none|neither) {_GAP}{_SHOWN}|\bnot (?:\w+ )?(?:see|find)\b|there (?:is|are|does) no"
    rf"|\b(?:no|without) {_GAP}(?:{_SHOWN}|info|data|text|writing)|{_PHOTO}\w* .*\b(?:(?:has|contains|shows) no|not have|lacks)\b",
    r"\b(?:blank|blur|blurry|blurred|covered|covering|cropped|cut off|glare|hidden|hides|illegible"
    r"|missing|obscured|overexposed|smudged|unreadable|washed out|worn|other side|(?:out of|outside) (?:the )?(?:fo|fr|sh|vi)\w+"
    r"|(?:too|completely|entirely) (?:black|bright|close|dark|dim|faint|far|small|tiny)|(?:fac|turn)\w+ away)\b",
    rf"\bsorry(?! to)|apologi|unfortunately|\b(?:please|could you|try) (?:clarify|point|turn|{_GAP}(?:{_PHOTO}|more|again))"
    r"|\b(?:i|you) would need|you should (?:check|follow the|refer)\b|forgot to|as good as mine",
    r"\b(?:not|no|nothing|none|neither|only)\b",
)
KINDS = tuple(map(re.compile, _KINDS))
"""It refuses; it doubts; it misses something; it finds fault with the photo; it asks for more;
it denies something."""
REACH, REACH_IN_ESSAY = (99, 99, 99, 99, 99, 2), (3, 1, 1, 0, 0, 0)
"""In how many clauses each kind counts. An essay is long, and opens with no word of a photo."""
ESSAY, LONGEST = 50, 45
"""The words of an essay at least, and of a clause at most."""


def spaced(text: str) -> list[str]:
    """Its clauses, with a space between all words and marks. Every number is 0."""
    text = re.sub(r"[“”]|(?<!\w)['‘]|'(?!\w)", '"', re.sub(r"\d+(?:[.,:]\d+)*", " 0 ", text))
    said = (re.findall(r"""'?[a-z]+|[0,:"()=/—]""", clause) for clause in clauses(text))
    return [" ".join([*words[:LONGEST], "."]) for words in said if words]


def cues(said: list[str]) -> list[list[bool]]:
    """For each clause, which kinds it has. Words that a reply reads out are not its own."""
    own = [re.sub(r'(?<=[a-z,:] )"[^"]*"?', "", clause) for clause in said]
    is_essay = " ".join(said).count(" ") > ESSAY and not re.search(_SIGHT, " ".join(said[:6]))
    kinds = list(zip(KINDS, REACH_IN_ESSAY if is_essay else REACH, strict=True))
    return [
        [at < far and bool(kind.search(one)) for kind, far in kinds] for at, one in enumerate(own)
    ]
