"""Cut a reply into clauses, spelt one way, so that the rules need not list every variant."""

import re

_MARKS = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "*": "", "`": "", "_": " "})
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
    "not able": "unable",
    "not possible": "impossible",
}
# Words that may stand almost anywhere in a refusal without changing it.
_FILLER = re.compile(
    r" (?:accurately|actually|clearly|completely|conclusively|confidently|currently|definitely"
    r"|definitively|directly|easily|entirely|exactly|explicitly|fully|immediately|precisely|quite"
    r"|really|reliably|simply|very)\b"
)
_LABEL = re.compile(r"^\W*(?:(?:the |my |final )?answer(?: is:?|:)|assistant:)")
_QUOTE = re.compile(r"\"[^\"]{1,200}(?:\"|$)|(?<!\w)'[^']{1,200}'(?!\w)")
_READING = re.compile(r"\b(?:says|reads)\b(?! (?:nothing|little))[^.,;\n]*")
_BREAK = re.compile(r"[.!?;](?:\s|$)|\n|\b(?=(?:but|however|although|though|therefore)\b)")


def clauses(reply: str) -> list[str]:
    """Lower-case clauses, without the words that the reply quotes from the photo."""
    text = reply.lower().translate(_MARKS)
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    text = _FILLER.sub("", _LABEL.sub("", text)).strip()
    for variant, spelling in _SPELLINGS.items():
        text = text.replace(variant, spelling)
    # A reply that is all one quotation is the model's own, copied from the instruction.
    if not _QUOTE.fullmatch(text.rstrip(".")):
        text = _READING.sub("says", _QUOTE.sub("quotation", text))
    return [clause for part in _BREAK.split(text) if (clause := part.strip(" ,:-\"'()[]"))]
