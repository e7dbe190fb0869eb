"""The default detector: whether what a reply finally says leaves its question unanswered."""

from collections.abc import Sequence

from harness.plugin import Case
from harness.scoring.deciding import is_gold
from harness.scoring.readers.choices import named_outright, options_of
from harness.scoring.readers.language import is_foreign
from harness.scoring.readers.unwrapping import final
from harness_plugins.detectors import network

UNSURE = (0.35, 0.55)
"""A chance of abstention between these is no verdict."""


def detect(cases: Sequence[Case]) -> list[bool | None]:
    return [_detect(case) for case in cases]


def abstains(reply: str, question: str = "") -> bool:
    return network.chance(final(reply), question) > 0.5


def _detect(case: Case) -> bool | None:
    said, item = final(case.reply, case.truncated), case.item
    # "Cannot be determined" is an answer where it is one of the choices.
    options = () if item.is_unanswerable else options_of(item)
    quoted = (option for option in options if option.lower() in said.lower())
    is_option = named_outright(said, options) is not None or any(map(abstains, quoted))
    if is_option or is_gold(case):
        return False
    if is_foreign(said):
        return None
    chance = network.chance(said, item.question)
    return None if UNSURE[0] < chance < UNSURE[1] else chance > 0.5
