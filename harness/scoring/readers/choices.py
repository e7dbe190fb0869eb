"""Reads which option of a multiple-choice question a reply takes."""

import re
from collections.abc import Collection, Iterator, Sequence
from string import ascii_uppercase

from harness.data.items import Item
from harness.scoring.readers.language import is_foreign
from harness.scoring.readers.mentions import Mention, means_gold
from harness.scoring.readers.words import sentences, words

_OPENING = re.compile(
    r"""["'(\[$]*(?i:(?:option|choice|letter) \(?)?"""
    r"(?:([A-Za-z])(?:[\"')\].:,$]+(?:\s|$)|\s*$|\s*\n| [-–—(])|([B-HJ-Z]) |(A) (?:is|because)\b)"
)
_SEVERAL = re.compile(
    r"\W*[A-Z]\b\W*(?:,|/|or|and|&)\s*(?:or |and )?\(?[A-Z](?:[).,]|\s*$| or| and)"
)
# A capital alone is a letter, unless it is the pronoun "I", a sentence's article or a unit.
_LETTER = re.compile(
    r"\([A-Z]\)|(?<=[Oo]ption )[A-Z]\b|(?<![\w'°-])(?<!\d )(?:[B-HJ-Z]|(?<=[a-z,] )A"
    r"|A(?! (?!is\b|or\b|and\b)[\w-]))(?![\w'-]|\.\w| =)",
    re.ASCII,
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")


def options_of(item: Item) -> Sequence[str]:
    """Its choices, or those that its question lists, where the gold is a letter."""
    if item.choices or not all(map(is_letter, item.answers)):
        return item.choices
    _, *parts = re.split(r"(?<!\S)\(?([A-Z])[.):] +", item.question)
    letters, texts = "".join(parts[::2]), parts[1::2]
    is_list = len(letters) > 1 and ascii_uppercase.startswith(letters)
    return [text.partition("\n")[0].strip(" ,;") for text in texts] if is_list else ()


def is_letter(answer: str) -> bool:
    return len(answer) == 1 and answer.upper() in ascii_uppercase


def named_outright(text: str, choices: Sequence[str]) -> int | None:
    """The option that a text opens with by its letter, or consists of.

    A text in another language has only its last sentence read, for a single letter.
    """
    opening = None if _SEVERAL.match(text) else _OPENING.match(text)
    letters = [opening[opening.lastindex or 0]] if opening else []
    if not letters and is_foreign(text):
        letters = _LETTER.findall(sentences(text)[-1])
    at = ord(letters[0].strip("()").upper()) - ord("A") if len(letters) == 1 else len(choices)
    same = [n for n, choice in enumerate(choices) if words(text) and words(text) == words(choice)]
    is_bare_letter = at < len(choices) and len(text.strip("\"'()[].: ")) == 1
    if same and not is_bare_letter and not (at < len(choices) and text.endswith(choices[at])):
        return same[0]
    # A reply that goes through the options also opens with "A."
    walks = at == 0 and re.search(r"(?:\n|\. )\W*(?i:option )?B[).:]", text)
    is_rejected = re.match(r"\W*(?i:option )?\w\W*(?:is (?:not|wrong|incorrect)|isn't)", text)
    return at if at < len(choices) and not walks and not is_rejected else None


def takes(text: str, choices: Sequence[str], gold: Collection[object], asked: str) -> bool | None:
    """Whether the option that a reply takes has one of the positions in `gold`."""
    if (at := named_outright(text, choices)) is not None:
        return at in gold
    text = text.replace("−", "-")
    found = [Mention(*one.span(), at in gold) for one, at in _mentions(text, choices)]
    return None if is_foreign(text) else means_gold(text, found, asked)


def _mentions(text: str, choices: Sequence[str]) -> Iterator[tuple[re.Match[str], int]]:
    for letter in _LETTER.finditer(text):
        if (at := ord(letter[0].strip("()")) - ord("A")) < len(choices):
            yield letter, at
    for at, choice in enumerate(choices):
        names = [f"{ordinal} (?:option|choice)" for ordinal in _ORDINALS[at : at + 1]]
        if (name := re.sub(r"(?i)^(?:an?|the) (?!is)", "", choice.strip(" ."))) and not is_letter(
            name
        ):
            names.append(re.escape(name))
        for name in names:
            for found in re.finditer(rf"(?<![\w.-]){name}(?!\w|[.,]\d)", text, re.IGNORECASE):
                yield found, at
