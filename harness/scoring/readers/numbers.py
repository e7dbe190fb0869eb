"""Whether a reply gives a number or a formula."""

import re
import threading
from collections.abc import Sequence
from unicodedata import normalize

from harness.scoring.readers.mentions import Mention, any_true, means_gold
from harness.scoring.readers.words import in_digits

_NUMBER = re.compile(
    r"(?<![\w.^/])(?P<number>(?P<sign>(?<![)%°])-)?[$€£]?(?:(?P<whole>\d+) (?=\d+/\d))?"
    r"(?P<digits>\d*\.?\d+)(?:[/:](?P<below>[1-9]\d*|0\d*[1-9]))?(?!\.?\d)(?:st|nd|rd|th)?)"
    r"(?:[ -]?(?P<unit>%|per ?cent|[a-z]+))?",
    re.ASCII,
)
_UNITS = (
    "%|per ?cent, mm|millimet.+, cm|centimet.+, m|met(er|re)s?, km|kilomet.+, inch(es)?, ft|f..t, "
    "miles?, mg|milligrams?, g|grams?, kg|kilo(gram)?s?, lbs?|pounds?, ml|millilit.+, "
    "l|lit(er|re)s?, s|seconds?, min(ute)?s?, h|hours?, days?, weeks?, months?, years?, am, pm"
).split(", ")
_SCALES = {"%": 0.01, "percent": 0.01, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_NONE = re.compile(r"(?:not|n't) \w+ any\b|\bno(?:ne)?\b")
_ASIDE = re.compile(r"\([^()]*[a-z]{3}[^()]*\)")
_OPERATOR = r"(?:[+×÷*=^√π]|\\(?:times|div|cdot|pi|sqrt)|[-/] )"
_FORMULA = re.compile(r"\\[a-z]{2}|[√π]|[\w)]\^|\b\d*[a-z] ?[+=] ?\w|\b\d*[xy] ?- ?\d")
_SYMBOLS = str.maketrans({"π": r"\pi ", "√": r"\sqrt ", "²": "^2", "³": "^3", "−": "-", "$": ""})
SECONDS = 5


def is_number(text: str) -> bool:
    """With or without a unit."""
    return bool(_NUMBER.fullmatch(_plain(text).strip(" .°"))) and not re.search(r"\d[xy]", text)


def is_formula(text: str) -> bool:
    return bool(_FORMULA.search(text)) and not is_number(text)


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
    found = [one for one in found if not _is_operand(one)]
    results = [one for one in found if not _is_given(one, asked)] or found[-1:]
    units = set(map(_unit, golds)) - {None}
    results = [one for one in results if _unit(one) in units] or results
    mentions = [
        Mention(*one.span("number"), any_true(_same(one, gold) for gold in golds))
        for one in results
    ]
    return means_gold(text, mentions, question)


def gives_numbers(said: str, gold: str) -> bool | None:
    """For a gold that lists several. Unsure if the reply has more, or in another order."""
    values, wanted = ([*map(_value, _NUMBER.finditer(_plain(one)))] for one in (said, gold))
    return values == wanted or (None if set(values) >= set(wanted) else False)


def gives_formula(said: str, gold: str) -> bool | None:
    """A reply that differs is surely wrong only if it is nothing but an exact formula."""
    from math_verify import parse, verify  # Only now: it takes most of a second.

    *prose, formula = re.split(r"(?<![\\\w])[A-Za-z]{2,}[:,]?\s", said.strip(" ."))
    # Its time limit is an alarm signal, which only the main thread may set.
    limit = SECONDS if threading.current_thread() is threading.main_thread() else None
    both = [parse(f"${one.translate(_SYMBOLS)}$", parsing_timeout=limit) for one in (gold, formula)]
    if verify(*both, timeout_seconds=limit):
        return True
    return None if prose or "." in formula or min(map(len, both)) < 2 else False


def _plain(text: str) -> str:
    text = "0" if text.lower() == "none" else text
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text.replace("−", "-"))
    text = re.sub(
        "[¼-¾⅓-⅞]",
        lambda sign: " {}/{}".format(*re.findall(r"\d", normalize("NFKC", sign[0]))),
        text,
    )
    return in_digits(re.sub(r"\\(?=[%$])|\\[, ]|\^\{?\\circ\}?", "", text.lower()))


def _is_given(number: re.Match[str], question: str) -> bool:
    """Whether the question has it too: as a year, or beside the same word."""
    digits = number["digits"]
    before = number.string[: number.start()].split()[-1:]
    phrases = [f"{word} {digits}" for word in before] + [f"{digits} {number['unit']}"]
    phrases += [digits] if re.fullmatch(r"(?:19|20)\d\d", digits) else []
    return any(re.search(rf"\b{re.escape(one)}(?![.,]?\d)", question) for one in phrases)


def _is_operand(number: re.Match[str]) -> bool:
    before, after = number.string[: number.start()], number.string[number.end() :]
    is_second = re.search(rf"(?!=){_OPERATOR}[ ({{]*$", before.rpartition("\n")[2].lstrip(" -"))
    return bool(is_second or re.match(rf"[ )}}°]*{_OPERATOR}", after))


def _same(said: re.Match[str], gold: re.Match[str]) -> bool | None:
    """None where rounding or another unit may explain the difference."""
    value, wanted = _value(said), _value(gold)
    unit, wanted_unit = _unit(said), _unit(gold)
    if unit and wanted_unit and unit != wanted_unit:
        return False if value == wanted else None
    scale = _SCALES.get(said["unit"], 1) / _SCALES.get(gold["unit"], 1)
    places, said_places = (len(one["digits"].partition(".")[2]) for one in (gold, said))
    slack = 0.5 * 10**-places if places else 1e-9
    if abs(value - wanted) < slack or abs(value * scale - wanted) < slack:
        return True
    return None if said_places and round(wanted, said_places) == value else False


def _value(number: re.Match[str]) -> float:
    size = float(number["whole"] or 0) + float(number["digits"]) / float(number["below"] or 1)
    return -size if number["sign"] else size


def _unit(number: re.Match[str]) -> str | None:
    return next((unit for unit in _UNITS if re.fullmatch(unit, number["unit"] or "")), None)
