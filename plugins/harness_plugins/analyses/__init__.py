"""The built-in analyses, a topic a file, in the order of the report."""

from collections.abc import Iterator
from importlib import import_module

from harness.plugin import Analysis, hookimpl

TOPICS = ("steering", "control_directions", "ban", "guesses", "harm")


@hookimpl
def harness_analyses() -> Iterator[Analysis]:
    # Imported only now: they need pandas, and most commands do not need them.
    for topic in TOPICS:
        yield import_module(f"{__name__}.{topic}").ANALYSIS
