"""The built-in analyses, a topic a file, in the order of the report."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from harness.plugin import Analysis, hookimpl

TOPICS = """
    caveats policies models behaviour influence uncertainty sight direction steering sweeps
    control_directions ban guesses harm yes_and_no reliability paper scores
"""


@hookimpl
def harness_analyses() -> Iterator[Analysis]:
    # Imported only now: they need numpy, and most commands do not need them.
    for position, topic in enumerate(TOPICS.split()):
        yield replace(import_module(f"{__name__}.{topic}").ANALYSIS, position=5 * position)
    # Last of all, so that any other analysis may give the first screen in its place.
    yield replace(import_module(f"{__name__}.overview").ANALYSIS, position=1000)
