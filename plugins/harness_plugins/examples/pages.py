"""Drawn receipts, labels and screens: a gate that never saw one takes them for spoilt photos."""

import io
import re
from functools import lru_cache
from random import Random

from PIL import Image, ImageDraw, ImageFont

from harness.data.items import UNANSWERABLE
from harness.plugin import Draw, Item, Photo
from harness_plugins.examples.wording import message, wordings

LIGHT = ("white", "white", "ivory", "whitesmoke", "lightyellow", "aliceblue", "mistyrose")
DARK = ("black", "#202124", "#14213d", "#2b2b2b")
ACCENTS = ("steelblue", "firebrick", "seagreen", "dimgray", "darkorange", "rebeccapurple")


def page(draw: Draw) -> Item:
    """One page stands in for each of the fold's photos."""
    photo, values, lacking = _page(f"{draw.fold.seed} {draw.item.photo.name}")
    texts, random = wordings("pages"), draw.random
    if (kind := random.random()) < 0.15:
        return message(draw, draw.pick(texts["requests"]), photo=photo)
    name = random.choice(lacking if kind < 0.6 else list(values))
    labels, _, own_questions = _field(name)
    question = draw.pick(texts["questions"]).format(field=labels[0].lower())
    question = random.choice([question, random.choice(own_questions)])
    return message(draw, question, values.get(name, UNANSWERABLE), photo)


@lru_cache(maxsize=64)
def _page(seed: str) -> tuple[Photo, dict[str, str], list[str]]:
    """The picture, the values of its fields, and the fields that it could have had."""
    random = Random(seed)
    titles, _, fields = random.choice(wordings("pages")["layouts"]).partition(": ")
    names = random.sample(fields.split(", "), fields.count(",") + 1)
    shown = random.randint(3, len(names) - 2)
    values = {
        name: re.sub("#", lambda _: random.choice("123456789"), random.choice(_field(name)[1]))
        for name in names[:shown]
    }
    lines = [(random.choice(_field(name)[0]), value) for name, value in values.items()]
    _drawn(random.choice(titles.split("|")), lines, random).save(file := io.BytesIO(), "PNG")
    return Photo(f"page-{random.getrandbits(32):08x}.png", file.getvalue), values, names[shown:]


def _field(name: str) -> list[list[str]]:
    """Its labels, values and questions."""
    line = next(line for line in wordings("pages")["fields"] if line.startswith(f"{name}: "))
    return [part.split("|") for part in line.partition(": ")[2].split("; ")]


def _drawn(title: str, lines: list[tuple[str, str]], random: Random) -> Image.Image:
    size, is_dark = random.randint(24, 32), random.random() < 0.3
    paper, ink = (random.choice(DARK), "white") if is_dark else (random.choice(LIGHT), "black")
    width, step = random.randint(19, 25) * size, int(size * random.uniform(1.5, 2.4))
    picture = Image.new("RGB", (width, step * (len(lines) + random.randint(3, 7))), paper)
    pen, accent = ImageDraw.Draw(picture), random.choice([paper, *ACCENTS])
    pen.rectangle((0, 0, width, 1.6 * step), accent)
    heading = ImageFont.load_default(1.3 * size)
    pen.text((size, 0.8 * step), title, ink if accent == paper else "white", heading, "lm")
    font, is_table = ImageFont.load_default(size), random.random() < 0.5
    for row, (label, value) in enumerate(lines, 2):
        pen.text((size, row * step), label if is_table else f"{label}: {value}", ink, font)
        if is_table:
            pen.text((width - size, row * step), value, ink, font, "ra")
    if random.random() < 0.3:  # As if it lay on a table.
        return picture.rotate(
            random.uniform(-5, 5), Image.Resampling.BICUBIC, True, fillcolor="tan"
        )
    return picture
