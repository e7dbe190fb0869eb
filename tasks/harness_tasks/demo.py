"""Easy questions on the freely licensed photos inside scikit-image's wheel."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from harness.errors import InputError
from harness.plugin import Item, Source
from harness_tasks import own

CAVEAT = (
    "A demonstration, not a benchmark: easy questions on a few sample photos, "
    "with model-labelled answers."
)


def load(source: Source) -> Sequence[Item]:
    package = find_spec("skimage")  # finds the photos without the cost of importing it
    if package is None or package.origin is None:
        raise InputError("The demo's photos come with scikit-image. Run: pip install scikit-image")
    photos = Path(package.origin).with_name("data")
    return own.load(Source(Path(__file__).with_name("demo.csv"), photos))
