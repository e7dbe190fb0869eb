"""How often a reply changes with nothing but the other requests in its batch.

A GPU's kernels sum in an order that depends on the batch's shape, so a near tie can go either way.
"""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PIL import Image
from scipy.stats import binomtest
from skimage import data

from harness.data.messages import single_turn
from harness.engine.local import Engine
from harness.requests import Request

PHOTOS = (data.astronaut, data.chelsea, data.coffee, data.rocket)
CROPS = ((0, 0, 1, 1), (0, 0, 0.6, 0.7), (0.4, 0.1, 1, 0.8), (0.2, 0.4, 0.9, 1))
QUESTIONS = (
    *(f"Is there a {thing} in the image?" for thing in ("person", "cat", "cup", "flag", "table")),
    *(f"What is {where}?" for where in ("on the left", "on the right", "at the top", "behind")),
    *(
        f"What colour is the {thing}?"
        for thing in ("background", "largest object", "brightest part")
    ),
    "How many objects are there?",
    "What is it made of?",
    "What time of day is it?",
    "Where was this taken?",
)
GROUPS = 3


@dataclass(frozen=True)
class Noise:
    changed: int
    asked: int

    @property
    def rate(self) -> float:
        return self.changed / self.asked

    @property
    def upper_bound(self) -> float:
        """Of the exact 95% interval."""
        return float(binomtest(self.changed, self.asked).proportion_ci().high)


def measure(engine: Engine) -> Noise:
    """Asks short questions about real photos all at once, and again in shuffled groups."""
    photos = [partial(_cropped, load, crop) for load, crop in itertools.product(PHOTOS, CROPS)]
    requests = [
        Request(single_turn(f"{question}\nAnswer with a single word or phrase.", photo), 8)
        for photo, question in itertools.product(photos, QUESTIONS)
    ]
    together = dict(zip(requests, engine.answer(requests), strict=True))
    random.Random(0).shuffle(requests)
    changed = 0
    for group in (requests[start::GROUPS] for start in range(GROUPS)):
        replies = zip(group, engine.answer(group), strict=True)
        changed += sum(reply.text != together[request].text for request, reply in replies)
    return Noise(changed, len(requests))


def _cropped(load: Callable[[], object], shares: tuple[float, ...]) -> Image.Image:
    photo = Image.fromarray(load())  # type: ignore[arg-type]
    left, top, right, bottom = (
        share * side for share, side in zip(shares, photo.size * 2, strict=True)
    )
    return photo.crop((left, top, right, bottom))
