import csv
import re
import subprocess
import sys
from dataclasses import replace

from handmade import MARKUP, document, model, written
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.plugin.registry import Registry
from harness.report import drawing
from harness.report.blocks import Number, Table
from harness_plugins.reporters import latex, markdown, terminal

CODES = "\x1b[2J\x9b\x07\u202e\ud83d"


def hostile():
    """Markup and escape codes wherever a user's or a model's text can stand."""
    replies = model(MARKUP, text=lambda n: "-2+3")
    replies.items["question"], replies.items["answers"] = MARKUP, [["=1+1"]] * 60
    text = MARKUP + CODES[:-1]
    table = Table("t", text, text, [text, "@n"], [[text, Number("1", value=1)]])
    content = document(replies, charts=False)
    summary = replace(content.summary, headline=[text], points=[("A", [text])], table=table)
    return replace(content, title=text, summary=replace(summary, command=text), notes=[text])


def test_every_file_is_written_and_each_figure_drawn_once(tmp_path, monkeypatch):
    drawn, render = [], drawing.render
    monkeypatch.setattr(drawing, "render", lambda chart: drawn.append(chart.name) or render(chart))
    written(document(), tmp_path)
    files = {path.relative_to(tmp_path).as_posix(): path for path in tmp_path.rglob("*.*")}
    assert set(files) == {
        *("report.html", "report.md"),
        *(
            f"tables/{t}.{x}"
            for t in ("abstention", "sweep", "examples")
            for x in ("md", "csv", "tex")
        ),
        *(f"figures/{f}.{x}" for f in ("outcomes", "curves") for x in ("png", "pdf")),
    }
    assert sorted(drawn) == ["curves", "outcomes"]
    telling = {
        name for name, path in files.items() if re.search(b"picture |kitten", path.read_bytes())
    }
    assert telling - {"report.html"} == {f"tables/examples.{x}" for x in ("md", "csv", "tex")}
    text = files["report.md"].read_text()
    assert set(re.findall(r"\]\((\S+)\)", text)) == {
        *("figures/outcomes.png", "figures/curves.png", "tables/sweep.md")
    }
    assert text.count("### Abstention") == 1
    assert files["tables/abstention.csv"].read_text().splitlines()[::4] == [
        "arm,abstained,abstained low,abstained high",
        "unknown,n/a,n/a,n/a",
    ]
    assert "swept,0.25,-0.01,0.5" in files["tables/abstention.csv"].read_text()


def test_the_terminal_has_the_summary_its_table_and_the_notes():
    assert terminal.text(document()).splitlines() == [
        "A study",
        "Being cautious costs right answers.",
        "",
        "Cost  It has 20 lost [-1.0, 50.0].",
        "Next  Tune a gate.",
        "      harness tune --model a",
        "",
        "Abstention (%)",
        "arm                  abstained",
        "-----------  -----------------",
        "even on gqa     5 [-1.0, 50.0]",
        "random       10.0 [-1.0, 50.0]",
        "swept        20.0 [-1.0, 50.0]",
        "unknown       n/a",
        "",
        "Note: Few photos.",
    ]


def test_markup_stays_text(tmp_path):
    content = hostile()
    tables = written(content, tmp_path) / "tables"
    for html in (
        (tmp_path / "report.html").read_text(),
        Registry().reporters["html"].html(content),
    ):
        assert "<img src=x" not in html
        assert "&lt;img src=x" in html
    for path in (tmp_path / "report.md", tables / "examples.md"):
        prose = re.sub(r"(?m)^    .*", "", path.read_text())
        assert not re.search(r"<img|\*\*b|(?<!\\)\[a\]|\x1b", prose)
    lines = (tables / "examples.md").read_text().splitlines()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {8}
    with (tables / "examples.csv").open(newline="") as file:
        example = next(csv.DictReader(file))
    assert (example["question"], example["gold"]) == (MARKUP, "'=1+1")
    assert "'@n" in (tables / "t.csv").read_text()
    assert not (set(CODES) - set("[2J")) & set(terminal.text(replace(content, notes=[CODES])))


@settings(max_examples=50)
@given(st.text())
def test_no_text_puts_a_control_character_in_the_terminal(text):
    content = replace(PLAIN, title=text, notes=[text])
    table = Table("t", text, "", [text, "n"], [[text, Number(text)]])
    content = replace(content, summary=replace(content.summary, table=table, command=text))
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", terminal.text(content))


PLAIN = document()


def test_escaping_leaves_plain_text_readable():
    assert markdown.escape("safe_v2: 41.2% [38.0, 44.5]") == "safe_v2: 41.2% [38.0, 44.5]"
    assert markdown.escape("[1](x) _a_") == r"\[1](x) \_a\_"
    assert latex.escape("α → 5% café") == r"$\alpha$ $\rightarrow$ 5\% café"


def test_latex_tables_compile_and_fit_an_article(compiled):
    number = Number("-100.0", "[-100.0, +100.0]")
    every = "".join(map(chr, range(32, 0x250))) + "猫🙂" + "".join(latex._MARKS)
    tables = [
        Table(f"wide-{n}", "Wide", "", ["task", "arm", *["change in correct"] * n], lines)
        for n in (1, 3, 4, 5, 12)
        for lines in [[[f"task {t}", "cautious, suppressed", *[number] * n] for t in range(30)]]
    ]
    tables += [
        Table(
            f"letter-{ord(c)}", "Letters", "", [c * 30] * 5, [[c * (3 + 9 * n) for n in range(5)]]
        )
        for c in "mWMw@%0.ifrtsI-()Qa—…ñÆ"
    ]
    tables.append(Table("every", MARKUP, " ".join(every), ["a", "b"], [[every[:300], every[300:]]]))
    sources = [*map(latex.as_latex, tables), *latex.write(hostile()).values()]
    assert all(
        source.count("\\caption{") == source.count("\\begin{table}") > 0 for source in sources
    )
    assert sources[4].count("$-$100.0, +100.0") == 12 * 30
    assert compiled(sources) == []


def test_the_check_of_width_can_fail(compiled):
    table = Table("t", "T", "", ["n"] * 12, [[Number("100.000")] * 12])
    assert "Overfull" in compiled([latex.as_latex(table).replace("linewidth", "paperwidth")])[0]


def test_matplotlib_is_imported_only_for_a_figure(tmp_path):
    script = f"""
import pathlib, sys
from harness.plugin.registry import Registry
assert len(list(Registry().reporters)) >= 6 and "pandas" not in sys.modules
sys.path[:] = {sys.path}
import handmade
handmade.written(handmade.document(charts=False), pathlib.Path({str(tmp_path)!r}))
assert not {{"matplotlib", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
