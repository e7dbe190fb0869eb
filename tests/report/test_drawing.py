from itertools import combinations

import pytest

from harness.report import drawing
from harness.report.chart import Chart, Panel

LONG = "Qwen3-VL-8B-Instruct (second try), $cautious$ 猫"


def bars(count):
    def draw(axes):
        axes.barh(range(count), range(count), label=f"a legend's entry about {LONG}")
        axes.set_yticks(range(count), [f"{LONG} {n}" for n in range(count)])

    return draw


def curve(axes):
    for n in range(5):
        axes.plot([0, 31], [0, -123456 * n], label=f"curve {n}")


@pytest.mark.parametrize(
    ("grid", "share_y"),
    [
        ([[Panel(LONG, "% of items", "", bars(8))] * 4], True),
        ([[Panel("gqa", LONG, LONG, curve)] * 5, [Panel("", "", "", curve)]], False),
    ],
)
def test_long_names_are_neither_cut_off_nor_laid_over_each_other(monkeypatch, grid, share_y):
    checked = []

    def check(figure, form, **options):
        parts = (*figure.axes, *figure.legends, *(t for t in figure.texts if t.get_text()))
        boxes = [part.get_tightbbox(drawing._RULER) for part in parts]
        for box in boxes:
            assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        names = [x.get_window_extent(drawing._RULER) for x in figure.axes[0].get_yticklabels()]
        for one, other in (*combinations(boxes, 2), *combinations(names, 2)):
            assert not one.overlaps(other)
        checked.append(form)
        return b""

    monkeypatch.setattr(drawing, "_saved", check)
    drawing.render(Chart("name", LONG * 3, LONG * 9, grid, share_y))
    assert len(checked) == 4


def test_a_chart_gives_the_same_bytes_again():
    chart = Chart("name", "Title", "", [[Panel("gqa", "layer", "AUROC", curve)]])
    assert drawing.render(chart) == drawing.render(chart)
