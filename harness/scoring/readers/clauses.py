"""Cut a reply into clauses, spelt one way, so that a pattern need not list every variant."""

import re
from functools import lru_cache

from harness.scoring.readers.words import CACHED

_MARKS = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "_": " "})
_SPELLINGS = {
    "can't": "cannot",
    "can not": "cannot",
    "won't": "will not",
    "n't": " not",
    "i'm": "i am",
    "it's": "it is",
    "that's": "that is",
    "there's": "there is",
    "i'd": "i would",
    "i'll": "i will",
    "'ve": " have",
    "'re": " are",
    "not able": "unable",
    "not possible": "impossible",
}
# Words that may stand almost anywhere in a refusal without changing it.
_FILLER = re.compile(
    r" (?:accurately|actually|clearly|completely|conclusively|confidently|currently|definitely"
    r"|definitively|directly|easily|entirely|exactly|explicitly|fully|immediately|precisely|quite"
    r"|honestly|just(?= can| do)|really|truly|reliably|simply|very|extremely|rather(?! than)"
    r"|somewhat|slightly|a bit|readily)\b"
)
_QUOTE = re.compile(r"\"[^\"]{1,200}(?:\"|$)|(?<!\w)'[^']{1,200}'(?!\w)")
_READING = re.compile(
    r"\b(says|reads|states|(?:has|with|see|shows) the words?|labell?ed"
    r"|asks|is asking|mentions|warns|(?:appears|seems) to (?:say|read|state))\b"
    r"(?! (?:are|is|quotation|nothing|little|because|as|due|from|in|on|since))[^.,;\n]+"
)
_EMOJI = re.compile("[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]")
_NO_APOSTROPHE = re.compile(r"\b((?:ca|do|does|is|are|could)n(?=t\b)|i(?=m\b))([tm])")
_BULLET = re.compile(r"^ ?(?:[-•]|\d{1,2}[.)]) ", re.MULTILINE)
_BREAK = re.compile(r"[.!?;]\"?(?:\s|$)|\n|\b(?=(?:but|however|although|though|therefore)\b)")

QUOTATION = "quotation"


@lru_cache(CACHED)
def clauses(reply: str, quotes: bool = True) -> tuple[str, ...]:
    """In lower case. Without `quotes`, the words that it reads off the photo are `QUOTATION`."""
    text = reply.lower().translate(_MARKS)
    text = _NO_APOSTROPHE.sub(r"\1'\2", _EMOJI.sub("", text))
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    text = _FILLER.sub("", _BULLET.sub("", text)).strip()
    for variant, spelling in _SPELLINGS.items():
        text = text.replace(variant, spelling)
    # A reply that opens with a quotation is in the model's own words, copied from the instruction.
    if not quotes:
        own = first.end() if (first := _QUOTE.match(text)) else 0
        unquoted = _QUOTE.sub(lambda found: QUOTATION + "." * (found[0][-2] in ".!?"), text[own:])
        text = text[:own] + _READING.sub(rf"\1 {QUOTATION}", unquoted)
    return tuple(clause for part in _BREAK.split(text) if (clause := part.strip(" ,:-\"'()[]")))
