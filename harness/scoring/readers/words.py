"""Normal forms of an answer's text."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import regex

CACHED = 2**15


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def any_of(listed: str) -> str:
    """A pattern for any of the patterns that commas separate."""
    return "(?:" + "|".join(listed.split(", ")) + ")"


ARTICLES = word_set("a an the")
COLOURS = word_set(
    "red orange yellow green blue purple pink brown black white gray silver gold beige tan cream "
    "maroon navy teal turquoise violet magenta burgundy khaki lavender olive peach ivory"
)
# Words that say nothing of what a question or a reply is about.
_EMPTY = ARTICLES | word_set(
    "is are was were be been being am do does did has have had can cannot could will would should "
    "may might there this that these those it its they them their he she his her him i me my we "
    "you your of in on at to for from with by as about and or but so if than then not no yes any "
    "some what which who whose whom where when why how many much here please thank thanks tell see "
    "image images photo photograph picture figure scene shown show shows visible present seen "
    "appear appears seem seems look looks like according based given provided also both all very "
    "describe identify"
)
_NUMBERS = "zero one two three four five six seven eight nine ten"
_TEENS = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
_TO_TEN = {"none": "0"} | {word: str(n) for n, word in enumerate(_NUMBERS.split())}
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: n for n, word in enumerate(f"{_NUMBERS} {_TEENS}".split())}
_VALUES |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_DIGITS = "|".join(_NUMBERS.split()[1:10])
_UNDER_100 = rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{_DIGITS})|{'|'.join(_VALUES)})\b"
_UNDER_1000 = rf"{_UNDER_100}(?: hundred\b(?: (?:and )?{_UNDER_100})?)?"
_SPELT_NUMBER = re.compile(rf"\b{_UNDER_1000}(?: thousand\b(?: (?:and )?{_UNDER_1000})?)?")
_SPELLINGS = {"none": "0", "grey": "gray", "colour": "color", "colours": "colors"}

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

_IN_FULL = {
    r"can(?:'| no)t\b": "cannot",
    "won't": "will not",
    "n't": " not",
    r"\b(it|that|there)'s": r"\1 is",
    "i'm": "i am",
    "'re": " are",
    "'d": " would",
}
_BREAK = re.compile(r"[.!?;]\"?(?:\s|$)|\n|\b(?=(?:but|however|although|though|therefore)\b)")

_VQA_MARKS = ';/[]"{}()=+\\_-><@`,?!'
# Marks belong to their word: in Hindi or Thai they are its vowels.
_WORD = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*"
_TOKEN = regex.compile(rf"(?<!\w)-?\d+(?:[.:]\d+)*(?!\w)|{_WORD}(?:'{_WORD})*|[,/&.;:!?\n]")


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
    text = re.sub(r"(?<=\d)\.0+\b", "", in_digits(text))
    text = re.sub(r"(?<![\d.])(\d+\.\d*[1-9])0+(?![\w.]\d|\w)", r"\1", text)  # 3.50 is 3.5
    text = re.sub(r"(?<=\d)(?=(?:[km]?g|[ckm]m|ml|oz|lbs?|[ap]m)\b)", " ", text)
    text = re.sub(r"\b([a-z])\.(?=[a-z]\b)", r"\1", text)  # "u.s." is one word
    text = re.sub(r"(?<=\d)[-–](?=\d)", " to ", text)
    return tuple(_SPELLINGS.get(t) or _CONTRACTIONS.get(t, t) for t in _TOKEN.findall(text))


def in_digits(text: str) -> str:
    """A text in lower case, with its numbers as digits alone."""
    text = text.replace("a single ", "one ").replace("a dozen", "twelve")
    return _SPELT_NUMBER.sub(_as_digits, re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))


def _as_digits(spelt: re.Match[str]) -> str:
    thousands = rest = 0
    for word in re.split("[ -]", spelt[0]):
        if word == "thousand":
            thousands, rest = rest, 0
        rest = rest * 100 if word == "hundred" else rest + _VALUES.get(word, 0)
    return str(1000 * thousands + rest)


@lru_cache(CACHED)
def words(text: str) -> tuple[str, ...]:
    """The tokens without marks, and without articles if anything else is left."""
    said = tuple(token for token in tokens(text) if token[-1].isalnum())
    return tuple(word for word in said if word not in ARTICLES) or said


def sentences(text: str) -> list[str]:
    return [one for one in re.split(r"(?<=[.!?])(?<!\b\w\.)\s+|\s*\n\s*|(?<=。)", text) if one]


@lru_cache(CACHED)
def clauses(text: str) -> tuple[str, ...]:
    """In lower case and without contractions, so that a pattern need not list every variant."""
    text = re.sub(r"[^\S\n]+", " ", text.lower().replace("’", "'"))
    for short, long in _IN_FULL.items():
        text = re.sub(short, long, text)
    return tuple(clause for part in _BREAK.split(text) if (clause := part.strip(" ,:-•'()[]")))


def stems(said: Iterable[str]) -> list[str]:
    """The words that carry content, cut so that "holds" and "holding" are one."""
    return [stem for word in said if (stem := _stem(word))]


@lru_cache(CACHED)
def _stem(word: str) -> str:
    word = re.sub(r"n't$|'\w+$", "", word)
    if word in _EMPTY or not word[-1:].isalnum():
        return ""
    return re.sub(r"(?<=[a-z]{3})(?:ation|ing|ie[sd]|e[sd]|[ey]|(?<!s)s)$", "", word)
