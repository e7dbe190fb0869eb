"""The built-in analyses, a topic a file, in the order of the report."""

from collections.abc import Iterator
from importlib import import_module

from harness.plugin import Analysis, hookimpl

TOPICS = """
    caveats policies behaviour influence uncertainty sight direction steering sweeps
    control_directions ban guesses harm yes_and_no reliability scores models paper overview
"""


@hookimpl
def harness_analyses() -> Iterator[Analysis]:
    # Imported only now: they need numpy, and most commands do not need them.
    for topic in TOPICS.split():
        yield import_module(f"{__name__}.{topic}").ANALYSIS
