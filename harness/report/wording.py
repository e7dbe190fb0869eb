"""The parts that sentences are made of."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Finding(NamedTuple):
    topic: str
    headline: str
    details: Sequence[str] = ()
    """The numbers behind it, usually a sentence a task."""

    def __str__(self) -> str:
        return " ".join([self.headline, *self.details])

    def without(self, task: str) -> "Finding":
        """The same, for a report in which naming the task would be noise."""
        name = re.escape(task)

        def shorten(text: str) -> str:
            text = re.sub(rf"(?<=[Oo]n ){name}'s | on {name}(?=[.,])", "", text)
            return re.sub(rf"^On {name},? (.)", lambda found: found[1].upper(), text)

        return Finding(self.topic, shorten(self.headline), [*map(shorten, self.details)])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def series(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def verdict(sides: Mapping[str, int], above: str, below: str, neither: str) -> str:
    """A sentence for each side that some task falls on, ending in those tasks' names."""
    sentences = []
    for wanted, sentence in ((1, above), (-1, below), (0, neither)):
        if tasks := [task for task, found in sides.items() if found == wanted]:
            sentences.append(f"{sentence} on {series(tasks, 'and' if wanted else 'or')}.")
    return " ".join(sentences)


def typeset(text: str) -> str:
    """True minus signs, and intervals that no line break splits."""
    text = re.sub(r"(?<![^\s\[(=])-(?=\d)", "−", text)
    return re.sub(r"(\[[−+\d.,]+,) (?=[−+\d.,]+\])", "\\1\N{NO-BREAK SPACE}", text)
