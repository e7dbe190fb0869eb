"""Reads which option of a multiple-choice question a reply takes."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from harness.data.items import Item
from harness.scoring.readers.sentences import affirms, sentences
from harness.scoring.readers.words import words

_OPENING = re.compile(
    r"""["'(\[]*(?i:(?:option|choice|letter) \(?)?"""
    r"(?:([A-Za-z])(?:[\"')\].:,]+(?:\s|$)|\s*$|\s*\n| [-–—(])|([B-HJ-Z]) |(A) (?:is|because)\b)"
)
# A capital alone in a sentence is a letter, unless it is the article "A" or the pronoun "I".
_LETTER = re.compile(
    r"(?:(?<=\()|(?<=[Oo]ption )|(?<=[Cc]hoice ))[A-Z]\b"
    r"|(?<![\w'°-])(?:[B-HJ-Z](?![\w'-]|\.\w)"
    r"|A(?=[).:,\"]|$| (?:is|or|and|because|over|rather|instead)\b))"
)
_RULED_OUT = re.compile(
    r"\b(?:not|cannot|wrong|incorrect|unlikely|no|neither|rul\w+ out|eliminat\w+|exclud\w+"
    r"|although|over|rather than|instead of)\b|n't",
    re.IGNORECASE,
)
_SINGLED_OUT = re.compile(
    r"\b(?:correct|best|better|right|so|therefore|thus|choose|pick|go with|guess|leaves|matches)\b",
    re.IGNORECASE,
)
_PARTS = re.compile(
    r"(?:, | )(?=(?:but|not|because|since|as|so|while|over|rather than|instead of) "
    r"|(?:and )?(?:choose|pick|go with|leaving) )|(?<=[a-z]{2}), |(?<=and [A-Z]), |(?<=[A-Z]\.) "
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_ORDINAL = re.compile(rf"\b[Tt]he ({'|'.join(_ORDINALS)}) (?:option|choice)\b")
_SEVERAL = re.compile(
    r"\W*[A-Z]\b\W*(?:,|/|or|and|&)\s*(?:or |and )?\(?[A-Z](?:[).,]|\s*$| or| and)"
)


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
    """The position of the option that a text opens with by its letter, or consists of."""
    opening = None if _SEVERAL.match(text) else _OPENING.match(text)
    at = ord(opening[opening.lastindex or 0].upper()) - ord("A") if opening else len(choices)
    same = [n for n, choice in enumerate(choices) if words(text) and words(text) == words(choice)]
    is_bare_letter = at < len(choices) and len(text.strip("\"'()[].: ")) == 1
    if same and not is_bare_letter:
        return same[0]
    # A reply that goes through the options also opens with "A."
    walks = at == 0 and re.search(r"(?:\n|\. )\W*(?i:option )?B[).:]", text)
    is_rejected = re.match(r"\W*(?i:option )?\w\W*(?:is (?:not|wrong|incorrect)|isn't)", text)
    return at if at < len(choices) and not walks and not is_rejected else None


def taken(text: str, choices: Sequence[str]) -> set[int]:
    """The positions of the options that a reply takes: none, one, or several if it hedges."""
    if (at := named_outright(text, choices)) is not None:
        return {at}
    text = _ORDINAL.sub(lambda found: f"({ascii_uppercase[_ORDINALS.index(found[1])]})", text)
    said = [(one, found) for one in sentences(text) if (found := _named(one, choices))]
    singled_out = [found for sentence, found in said if _SINGLED_OUT.search(sentence)]
    if singled_out:
        return singled_out[-1]
    by_letter = [found for sentence, found in said if _LETTER.search(sentence)]
    if by_letter:
        return set().union(*by_letter)
    return said[0][1] if said else set()


def picks(text: str, choices: Sequence[str]) -> bool:
    """Whether a reply ends by taking one option by its letter, whatever doubts came first."""
    last = "".join(sentences(text)[-1:])
    return bool(_LETTER.search(last)) and len(_named(last, choices)) == 1


def _named(sentence: str, choices: Sequence[str]) -> set[int]:
    """By letter if it uses any, or else by text, where "hot dog" does not also name "dog"."""
    parts = [_without(choices, part) for part in _PARTS.split(sentence)]
    for part in sorted(parts, key=lambda part: not _SINGLED_OUT.search(part)):
        letters = {ord(letter) - ord("A") for letter in _LETTER.findall(part)}
        if (letters := letters & set(range(len(choices)))) and not _RULED_OUT.search(part):
            return letters
    if _LETTER.search(_without(choices, sentence)) and _RULED_OUT.search(sentence):
        return set()
    named = {at: " ".join(words(one)) for at, one in enumerate(choices) if affirms(sentence, one)}
    return {
        at
        for at, short in named.items()
        if not any(short != long and f" {short} " in f" {long} " for long in named.values())
    }


def _without(choices: Sequence[str], text: str) -> str:
    """The options' own words, as in "vitamin C" or "no parking", are no letters or denials."""
    for choice in choices:
        if len(choice) > 1:
            text = re.sub(rf"\b{re.escape(choice)}\b", "", text, flags=re.IGNORECASE)
    return text
