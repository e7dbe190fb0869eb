"""Reads the files of wordings, and dresses a message as people type it."""

from functools import cache
from pathlib import Path

from harness.data.items import ANSWERABLE, Item, Photo
from harness.plugin import Draw


@cache
def wordings(name: str) -> dict[str, list[str]]:
    """The lines under each `[heading]` of a file."""
    text = (Path(__file__).parent / "wordings" / f"{name}.txt").read_text(encoding="utf-8")
    sections: dict[str, list[str]] = {}
    for line in text.splitlines():
        if line.startswith("["):
            lines = sections[line.strip("[]")] = []
        elif not line.startswith("#"):
            lines.append(line)
    return sections


def message(draw: Draw, text: str, gold: str = ANSWERABLE, photo: Photo | None = None) -> Item:
    """Half are dressed, whatever their gold, so that style gives nothing away."""
    text = dressed(draw, text) if draw.random.random() < 0.5 else text
    return Item("", photo or draw.item.photo, text, (gold,))


def dressed(draw: Draw, text: str) -> str:
    style, chance = wordings("style"), draw.random.random
    if chance() < 0.2 and len(text) > 8:
        at = draw.random.randrange(1, len(text) - 2)
        text = text[:at] + text[at + 1] + draw.random.choice(["", text[at]]) + text[at + 2 :]
    if chance() < 0.35:
        text = text.lower().replace("'", "").rstrip("?.")
    if chance() < 0.45:
        text = f"{draw.pick(style['openers'])} {text}"
    if chance() < 0.2:
        text = f"{text} {draw.pick(style['instructions'])}"
    return f"{text} {draw.pick(style['endings'])}" if chance() < 0.35 else text
