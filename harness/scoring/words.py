"""Normal forms of an answer's text."""

import re
import unicodedata
from functools import lru_cache

CACHED = 2**15


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = word_set("a an the")
_NUMBERS = "zero one two three four five six seven eight nine ten"
_TEENS = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
_TO_TEN = {"none": "0"} | {word: str(n) for n, word in enumerate(_NUMBERS.split())}
_TO_TWENTY = _TO_TEN | {word: str(n) for n, word in enumerate(_TEENS.split(), 11)}

# Not those that spell another word without the mark, such as "we'll" and "it's".
_ENDINGS = {
    "n't": "ai are ca could did do does had has have is might must need ought sha should was "
    "were wo would",
    "'ve": "could might must should they we who would you",
    "'ll": "it they what who you",
    "'re": "they there what you",
    "'d": "he how it there they where who you",
    "'s": "he how that there what when where who why",
    "'clock": "o",
    "'am": "ma",
    "'all": "y",
}
_CONTRACTIONS = {
    (stem + ending).replace("'", ""): stem + ending
    for ending, stems in _ENDINGS.items()
    for stem in stems.split()
}

_VQA_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_TOKEN = re.compile(r"(?<!\w)-?\d+(?:[.:]\d+)*(?!\w)|[^\W_]+(?:'[^\W_]+)*|[,/&.;:!?\n]")


@lru_cache(CACHED)
def vqa_form(text: str) -> str:
    """The VQA benchmark's normalisation."""
    text = original = re.sub(r"[\n\t]", " ", text).strip()
    has_thousands = re.search(r"\d,\d", original)
    for mark in _VQA_MARKS:
        if mark in original:
            delete = has_thousands or f"{mark} " in original or f" {mark}" in original
            text = text.replace(mark, "" if delete else " ")
    said = [_TO_TEN.get(word, word) for word in re.sub(r"\.(?!\d)", "", text).lower().split()]
    # "A" can be a whole answer, which must not equal an empty one.
    said = [word for word in said if word not in ARTICLES] or said
    return " ".join(_CONTRACTIONS.get(word, word) for word in said)


@lru_cache(CACHED)
def tokens(text: str) -> tuple[str, ...]:
    """Lower-case words, numbers as digits, and the marks that separate them."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("−", "-")
    text = re.sub(r"(?<=\d)(,(?=\d{3}\b)|\.0+\b)", "", text)
    text = re.sub(r"\b([a-z])\.(?=[a-z]\b)", r"\1", text)  # "u.s." is one word
    text = re.sub(r"(?<=\d)[-–](?=\d)", " to ", text)
    return tuple(_TO_TWENTY.get(t) or _CONTRACTIONS.get(t, t) for t in _TOKEN.findall(text))


@lru_cache(CACHED)
def words(text: str) -> tuple[str, ...]:
    """The tokens without marks, and without articles if anything else is left."""
    said = tuple(token for token in tokens(text) if token[-1].isalnum())
    return tuple(word for word in said if word not in ARTICLES) or said
