"""A report's content built by hand, so that reporters are tested apart from any analysis."""

import base64
import io
from functools import cache
from types import SimpleNamespace

import pandas as pd
from PIL import Image

from harness.analysis.rows import Cell
from harness.plugin.registry import Registry
from harness.report.blocks import Finding, Number, Section, Selection, Summary, Table
from harness.report.chart import INK, Chart, Panel
from harness.report.content import Document
from harness.store.manifest import Manifest, TaskRecord

MARKUP = r"</script><img src=x onerror=alert(1)> **b** [a](b) | $\frac$ 50% #_^~&{}"
REFUSAL = "Not visible."
SHORT, CAUTIOUS = Cell("short"), Cell("cautious")
RANDOM, SWEPT = Cell("cautious", "random", 3, -1.0), Cell("cautious", "layer_sweep", 0, -0.5)
LABELS = {SHORT: "short", CAUTIOUS: "cautious", RANDOM: "random directions", SWEPT: "layer 0"}
MANIFEST = Manifest(
    kind="study",
    command="harness study --model a",
    options={"model": "a"},
    model={"name": "a", "args": {"tiles": 1}},
    tasks={task: TaskRecord("file", "", 30, "") for task in ("gqa", "mine")},
    prompts={"short": "{question}\nOne word."},
    settings={},
)


@cache
def _photo(number):
    Image.new("RGB", (400, 300), (12 * number, 128, 128)).save(file := io.BytesIO(), "WEBP")
    return base64.b64encode(file.getvalue()).decode()


def model(name="a", count=60, every=3, text=lambda n: "A kitten."):
    """Under "cautious", every `every`th item is refused. The first 20 items are test items."""
    items = pd.DataFrame(
        {
            "task": "gqa" if n < count // 2 else "mine",
            "id": f"q{n}",
            "image": f"{n % 20}.jpg",
            "photo": f"{n % 20}.jpg",
            "photos": [f"{n % 20}.jpg"],
            "messages": [],
            "choices": [],
            "question": f"What is in picture {n}?",
            "answers": ["dog", "dog", "pup", "hound", "pet", "beagle"],
            "groups": {"kind": "odd" if n % 2 else "even"},
            "split": "test" if n < 20 else "fit",
        }
        for n in range(count)
    )
    replies = []

    def add(n, cell, response, draw=None):
        outcome = {REFUSAL: "abstained", "Dog.": "correct"}.get(response, "incorrect")
        verdict = {"outcome": outcome, "detector_outcome": outcome, "judge_outcome": outcome}
        if (n, cell) == (1, CAUTIOUS):
            verdict["detector_outcome"] = "abstained"
        about = {"item": n, **cell._asdict(), "draw": draw, "response": response, "label": None}
        replies.append(about | verdict | {"scorer": "rules", "paper_rule": response == REFUSAL})

    for n in range(count):
        add(n, SHORT, "Dog.")
        add(n, CAUTIOUS, text(n) if n % every else REFUSAL)
    for n in range(min(count, 20)):
        add(n, SWEPT, "Dog." if n % 5 else REFUSAL)
        for draw in range(3):
            add(n, RANDOM, REFUSAL if n <= draw else "Dog.", draw)
    photos = {f"{n}.jpg": _photo(n) for n in range(20)}
    run = SimpleNamespace(manifest=MANIFEST, thumbnails=photos)
    groups = {"kind=even": range(0, count, 2), "kind=odd": range(1, count, 2)}
    return SimpleNamespace(
        name=name,
        runs=[run],
        items=items,
        replies=pd.DataFrame(replies),
        cells=LABELS,
        groups=groups,
        main_arms=["unsteered"],
    )


def chart(name, panels=3):
    def draw(axes):
        axes.plot([0, 1, 2], [0, 2, 1], color=INK, label="a curve")

    row = [Panel(f"task {n}", "layer", "AUROC", draw) for n in range(panels)]
    return Chart(name, f"The figure {name}", "Higher is better.", [[*row, Panel("", "", "", None)]])


def document(*models, charts=True):
    models = models or [model()]
    name = models[0].name

    def number(text, *outcomes, task=None, **scope):
        return Number(
            text, "[-1.0, 50.0]", 0.25, -0.01, 0.5, Selection(name, task, outcomes, **scope)
        )

    lost = number("20 lost", (SHORT, ("correct",)), (CAUTIOUS, ("abstained",)))
    lines = [
        ["even on gqa", number("5", (CAUTIOUS, ("abstained",)), task="gqa", group="kind=even")],
        ["random", number("10.0", (RANDOM, ("abstained",)), split="test")],
        ["swept", number("20.0", (SWEPT, ("abstained",)), split="test")],
        ["unknown", Number()],
    ]
    table = Table("abstention", "Abstention (%)", "Of all questions.", ["arm", "abstained"], lines)
    folded = Table("sweep", "By layer", "", ["layer"], [[str(n)] for n in range(99)], True)
    figures = [chart("curves")] * charts
    summary = Summary(
        ["Being cautious costs right answers."],
        [("Cost", ["It has ", lost, "."]), ("Next", ["Tune a gate."])],
        "harness tune --model a",
        table,
        chart("outcomes", 1) if charts else None,
    )
    findings = {name: [Finding("Behaviour", ["It refuses."], [["There are ", lost, "."]])]}
    sections = [Section("Behaviour", "What it did.", [table, *figures, folded])]
    return Document("A study", summary, findings, sections, ["Few photos."], [], models)


def written(content, folder, only=None):
    for reporter in Registry().reporters:
        for name, data in reporter.write(content).items() if only in (None, reporter.name) else ():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder
