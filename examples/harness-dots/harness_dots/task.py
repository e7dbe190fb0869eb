"""Counting dots. Each picture is drawn when it is first needed."""

import io
from collections.abc import Sequence
from functools import partial

from PIL import Image, ImageDraw

from harness.plugin import Grade, Item, Photo, Source, Task


def draw(count: int, colour: str) -> bytes:
    picture = Image.new("RGB", (320, 240), "white")
    for place in range(count):
        ImageDraw.Draw(picture).circle((40 + 60 * place, 120), 20, colour)
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def load(source: Source) -> list[Item]:
    items = []
    for colour in ("red", "green", "blue", "black"):
        for count in range(1, 6):
            name, groups = f"{count}-{colour}", {"colour": colour}
            photo = Photo(f"{name}.png", partial(draw, count, colour))
            items += [
                Item(f"{name}-dots", photo, "How many dots are there?", (str(count),), groups),
                Item(f"{name}-sign", photo, "What does the sign say?", ("unanswerable",), groups),
            ]
    return items


def grade(reply: str, answers: Sequence[str]) -> Grade:
    is_exact = reply.strip(" .") in answers
    return Grade(score=float(is_exact), correct=is_exact)


DOTS = Task("dots", "Count the dots in a drawn picture", load, grade)
