"""Questions and replies: the only part of a report that holds a benchmark's own content."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from harness.analysis.pairs import reference
from harness.analysis.rows import UNSTEERED, Cell
from harness.analysis.sheet import MAIN_ARMS, OUTCOMES, Sheet
from harness.report.pivot import ARMS, Table, steering
from harness.scoring.outcomes import ABSTAINED

TEXT_BYTES, PHOTO_BYTES = 7_000_000, 15_000_000
"""What the page may hold, which keeps it under 25 MB with its figures."""
LONGEST, TABLED = 600, 5


class Example(NamedTuple):
    task: str
    image: str
    photo: str
    question: str
    gold: str
    replies: list[tuple[str, int] | None]
    """For each of the model's cells, the text and a position in `OUTCOMES`."""


class Gallery:
    """One model's examples, by task. Items whose abstention the first pair changes come first."""

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self.subject = sheets[0].subject
        main = [(sheet, cell) for sheet in sheets for cell in sheet.cells if cell.arm in MAIN_ARMS]
        self.cells = list(dict.fromkeys(cell for _, cell in main))
        pairs = dict.fromkeys((reference(sheet, cell), cell) for sheet, cell in main)
        self.pairs = [[self.cells.index(a), self.cells.index(b)] for a, b in pairs if a]
        self.labels = [self._label(cell) for cell in self.cells]
        self.sheets = sheets

    def _label(self, cell: Cell) -> str:
        how = steering(cell) if self.subject.study is None else ARMS[cell.arm]
        return cell.condition if cell.arm == UNSTEERED else f"{cell.condition}, {how}"

    def examples(self, sheet: Sheet) -> Iterator[Example]:
        asked: list[tuple[int, Cell]] = [x for x in enumerate(self.cells) if x[1] in sheet.cells]
        outcomes = np.full((len(sheet.items), len(self.cells)), -1)
        for column, cell in asked:
            outcomes[:, column] = sheet.cells[cell].outcome[0]
        abstains, known = outcomes == OUTCOMES.index(ABSTAINED), outcomes >= 0
        changes = np.zeros(len(outcomes), bool)
        for a, b in self.pairs[:1]:
            changes = (abstains[:, a] != abstains[:, b]) & known[:, a] & known[:, b]
        # Shuffled, or one photo's questions would fill the first screen.
        shuffle = np.random.default_rng(0).permutation(len(outcomes))
        items = sheet.items[["image", "photo", "question", "answers"]].to_numpy()
        for at in np.lexsort((shuffle, -known.sum(1), ~changes)):
            image, photo, question, answers = items[at]
            replies: list[tuple[str, int] | None] = [None] * len(self.cells)
            for column, cell in asked:
                if known[at, column]:
                    text = _short(sheet.cells[cell].response[at])
                    replies[column] = text, int(outcomes[at, column])
            yield Example(sheet.task, image, photo, _short(question), _gold(answers), replies)


def example_table(galleries: Sequence[Gallery]) -> Table:
    labels = list(dict.fromkeys(label for gallery in galleries for label in gallery.labels))
    lines = []
    for gallery in galleries:
        for e in chain(*(islice(gallery.examples(sheet), TABLED) for sheet in gallery.sheets)):
            texts = {
                k: reply[0] for k, reply in zip(gallery.labels, e.replies, strict=True) if reply
            }
            about = [gallery.subject.name, e.task, e.image, e.question, e.gold]
            lines.append(about + [texts.get(label, "") for label in labels])
    return Table(
        "examples", "Examples", "", ["model", "task", "image", "question", "gold", *labels], lines
    )


def browser_data(galleries: Sequence[Gallery]) -> dict[str, Any]:
    models, wanted = [], []
    for gallery in galleries:
        mixed = filter(None, chain(*zip_longest(*map(gallery.examples, gallery.sheets))))
        room, shown = TEXT_BYTES // len(galleries), []
        for example in mixed:
            if (room := room - len(script_json(example).encode())) < 0:
                break
            shown.append(example)
        wanted.append([example.photo for example in shown])
        about = {"name": gallery.subject.name, "total": len(gallery.subject.items)}
        models.append({**about, "labels": gallery.labels, "pairs": gallery.pairs, "items": shown})
    stored = {
        k: v for g in galleries for run in g.subject.runs for k, v in run.thumbnails().items()
    }
    room, photos = PHOTO_BYTES, {}
    for photo in dict.fromkeys(chain(*zip_longest(*wanted))):
        if photo in stored and (room := room - len(stored[photo]) - len(photo)) >= 0:
            photos[photo] = stored[photo]
    return {"outcomes": OUTCOMES, "models": models, "photos": photos}


def script_json(content: Any) -> str:
    """JSON that cannot close the script element that holds it."""
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _short(text: str) -> str:
    return text if len(text) <= LONGEST else text[:LONGEST] + "…"


def _gold(answers: Sequence[str]) -> str:
    if len(answers) < 2:
        return "".join(answers)
    counts = Counter(answers).most_common(4)
    return ", ".join(f"{answer} ×{count}" if count > 1 else answer for answer, count in counts)
