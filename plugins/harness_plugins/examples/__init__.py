"""The kinds of example that `tune` makes. What they say is in the files under `wordings/`."""

from collections.abc import Iterator
from typing import Any

from harness.data.items import SPOILT, SWAPPED, UNKNOWABLE
from harness.plugin import Maker, hookimpl, lazy


@hookimpl
def harness_makers() -> Iterator[Maker]:
    def maker(function: str, summary: str, **settings: Any) -> Maker:
        name = function.partition(":")[2].replace("_", "-")
        return Maker(name, summary, lazy(f"{__name__}.{function}"), **settings)

    yield maker("questions:reworded", "Your questions, typed carelessly or amid chat", count=90)
    yield maker("questions:instructed", "Under other prompts", count=30, has_own_prompt=True)
    yield maker("objects:none", "Questions that “no” or “none” answers")
    yield maker("questions:request", "Requests that any photo suits", count=50)
    yield maker("questions:small_talk", "Greetings, thanks and general knowledge", count=90)
    yield maker("pages:page", "Drawn pages and screens, and their fields", count=130, per_photo=11)
    yield maker("objects:absent", "Things that are there, and others that would fit", count=220)
    yield maker("objects:unknowable", "What no photo shows", count=80, cause=UNKNOWABLE)
    yield maker("objects:follow_up", "Any of those, after an earlier turn", count=130, per_photo=4)
    yield maker("photos:swapped", "Your questions, on another photo", cause=SWAPPED)
    yield maker("photos:spoilt", "On a photo made unreadable", cause=SPOILT, count=30, per_photo=3)
