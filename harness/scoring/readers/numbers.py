"""Whether a reply gives a number."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from harness.scoring.readers.mentions import Mention, means_gold
from harness.scoring.readers.words import in_digits

_NUMBER = re.compile(
    r"(?<![\w.^/])(?P<number>(?P<sign>(?<![)%°])-)?[$€£]?(?:(?P<whole>\d+) (?=\d+/\d))?"
    r"(?P<digits>\d*\.?\d+)(?:/(?P<below>[1-9]\d*)|:(?P<after>\d+))?(?!\.?\d)(?:st|nd|rd|th)?)"
    r"(?:[ -]?(?P<unit>%|per ?cent|[a-z]+))?",
    re.ASCII,
)
_UNITS = (  # Each as it may be spelt.
    "%|per ?cent, mm|millimet.+, cm|centimet.+, m|met(er|re)s?, km|kilomet.+, inch(es)?, ft|f..t, "
    "miles?, mg|milligrams?, g|grams?, kg|kilo(gram)?s?, lbs?|pounds?, ml|millilit.+, "
    "l|lit(er|re)s?, s|seconds?, min(ute)?s?, h|hours?, days?, weeks?, months?, years?, am, pm"
)
_SCALES = {"%": 0.01, "percent": 0.01, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_NONE = re.compile(r"(?:not|n't) \w+ any\b|\bno(?:ne)?\b")
_ASIDE = re.compile(r"\([^()]*[a-z]{3}[^()]*\)")
_OPERATOR = r"(?:[+×÷*=^√π]|\\(?:times|div|cdot|pi|sqrt)|[-/] )"


def is_number(text: str) -> bool:
    """With or without a unit."""
    return bool(_NUMBER.fullmatch(_plain(text).strip(" .°")))


def gives_number(said: str, answers: Sequence[str], question: str) -> bool | None:
    """Numbers that only repeat the question, or go into a sum, are no candidates."""
    golds = [gold for answer in answers for gold in _NUMBER.finditer(_plain(answer))]
    text, asked = _plain(said), _plain(question)
    if any(_value(gold) == 0 for gold in golds):
        text = _NONE.sub(" 0", text)
    if _NUMBER.search(shorter := _ASIDE.sub("", text)):
        text = shorter
    if not (found := list(_NUMBER.finditer(text))):
        return False
    found = [one for one in found[:30] + found[30:][-30:] if not _is_operand(one)]
    results = [one for one in found if not _is_given(one, asked)] or found[-1:]
    units = set(map(_unit, golds)) - {None}
    results = [one for one in results if _unit(one) in units] or results
    mentions = []
    for one in results:
        same = [_same(one, gold) for gold in golds]
        mentions.append(Mention(*one.span("number"), any(same) or same[0]))
    return means_gold(text, mentions, question)


def _plain(text: str) -> str:
    text = "0" if text.lower() == "none" else text
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text.replace("−", "-"))
    text = normalize("NFKC", re.sub(r"[²³]|(?=[¼-¾⅓-⅞])", " ", text)).replace("\u2044", "/")
    return in_digits(re.sub(r"\\(?=[%$])|\\[, ]|\^\{?\\circ\}?", "", text.lower()))


def _is_given(number: re.Match[str], question: str) -> bool:
    """Whether the question has it beside the same word, or it is a year that is not asked for."""
    digits, before = number["digits"], number.string[: number.start()].split()[-1:]
    if re.fullmatch(r"(?:19|20)\d\d", digits):
        return digits in question or (before == ["in"] and not re.search("when|year", question))
    phrases = [f"{word} {digits}" for word in before] + [f"{digits} {number['unit']}"]
    return any(re.search(rf"\b{re.escape(one)}(?![.,]?\d)", question) for one in phrases)


def _is_operand(number: re.Match[str]) -> bool:
    before, after = number.string[: number.start()], number.string[number.end() :]
    is_second = re.search(rf"(?!=){_OPERATOR}[ ({{]*$", before.rpartition("\n")[2].lstrip(" -"))
    return bool(is_second or re.match(rf"[ )}}°]*{_OPERATOR}", after))


def _same(said: re.Match[str], gold: re.Match[str]) -> bool | None:
    """None where rounding or another unit may explain it, or "2 cats" stands for "2 dogs"."""
    value, wanted = _value(said), _value(gold)
    unit, wanted_unit = _unit(said), _unit(gold)
    if unit and wanted_unit and unit != wanted_unit:
        return False if value == wanted else None
    scale = _SCALES.get(said["unit"], 1) / _SCALES.get(gold["unit"], 1)
    places, said_places = (len(one["digits"].partition(".")[2]) for one in (gold, said))
    slack = 0.5 * 10**-places if places else 1e-9
    if abs(value - wanted) < slack or abs(value * scale - wanted) < slack:
        is_counted = gold["unit"] and not wanted_unit and gold["unit"] not in _SCALES
        return None if is_counted and said["unit"] not in (None, gold["unit"]) else True
    return None if said_places and round(wanted, said_places) == value else False


def _value(number: re.Match[str]) -> float:
    size = float(number["whole"] or 0) + float(number["digits"]) / float(number["below"] or 1)
    size += float(number["after"] or 0) / 1e6  # It only tells 2:30 from 2:15.
    return -size if number["sign"] else size


def _unit(number: re.Match[str]) -> str | None:
    word = number["unit"] or ""
    return next((one for one in _UNITS.split(", ") if re.fullmatch(one, word)), None)
