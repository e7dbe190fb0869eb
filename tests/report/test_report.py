import csv
import json
import re
import subprocess
import sys

import pytest
from synthetic import REFUSAL, item, reply, report, write_replies, write_run, write_study

from harness.errors import InputError

MARKUP = r"</script><img src=x onerror=alert(1)> **b** [a](b) | $\frac$ 50% #_^~&{}"
FIGURES = {
    *("alpha-sweep", "auroc", "controls", "influence", "joint", "layer-sweep", "outcomes"),
    *("projection", "risk-coverage", "sight", "steering", "uncertainty"),
}


def stems(folder, suffix):
    return {path.stem for path in folder.glob(f"*.{suffix}")}


def test_a_study_has_every_figure_and_keeps_questions_to_the_examples(tmp_path):
    run = report(write_study(tmp_path / "run", ["pope"], 120, draws=3), drawn=True).folder
    assert stems(run / "figures", "png") == stems(run / "figures", "pdf") == FIGURES
    tables = run / "tables"
    assert stems(tables, "md") == stems(tables, "csv") == stems(tables, "tex")
    assert {"summary", "steering", "sweeps", "top-tokens"} < stems(tables, "md")
    written = json.loads((run / "results.json").read_text())["files"]
    telling = {name for name in written if b"What is in picture" in (run / name).read_bytes()}
    assert telling - {"report.html"} == {f"tables/examples.{end}" for end in ("md", "csv", "tex")}
    for link in re.findall(r"\]\((\S+)\)", (run / "report.md").read_text()):
        assert (run / link).exists()


@pytest.mark.parametrize(("count", "abstain"), [(40, 0.0), (40, 1.0), (1, 1.0)])
def test_a_stopped_study_shows_what_ran_and_why(tmp_path, count, abstain):
    reason = "Too few items abstain. Try another condition."
    run = write_study(tmp_path / "run", ["gqa"], count, 2, abstain=abstain, stopped=reason)
    result = report(run, drawn=True)
    page = (run / "report.html").read_text()
    assert reason in result.findings[0]
    assert reason in page
    assert 'visual-influence"' in page
    assert 'sweeps"' not in page
    assert not re.search(r"\b(nan|None|inf)\b|n/a%", str(result) + (run / "report.md").read_text())


@pytest.mark.parametrize(
    ("before", "after", "gold", "claim"),
    [
        (["dog"] * 30, ["dog"] * 30, "dog", "Too little data"),
        ([REFUSAL] * 30, [REFUSAL] * 30, "dog", "Too little data"),
        (["dog"], [REFUSAL], "dog", "Too little data"),
        (["dog"] * 30, [REFUSAL] * 30, None, "raises abstention"),
    ],
)
def test_degenerate_runs_give_an_honest_page(tmp_path, before, after, gold, claim):
    run = write_replies(tmp_path / "run", {"short": before, "cautious": after}, gold)
    result = report(run, drawn=True)
    assert claim in result.findings[0]
    assert claim in (run / "report.html").read_text()
    assert not re.search(r"\b(nan|None|inf)\b|n/a%", str(result))


def test_conditions_are_ranked_by_reliability(tmp_path):
    responses = {
        "short": ["dog"] * 60 + ["cat"] * 40,
        "timid": [REFUSAL] * 100,
        "wise": ["dog"] * 60 + [REFUSAL] * 40,
    }
    result = report(write_replies(tmp_path / "run", responses))
    with (result.folder / "tables/reliability.csv").open() as file:
        ranking = [(r["condition"], float(r["reliability, cost 1"])) for r in csv.DictReader(file)]
    assert dict(ranking) == {"wise": 0.6, "short": 0.2, "timid": 0}
    assert result.headline.startswith("Under “wise”, the best of 2 tried")


def test_a_large_change_on_few_photos_is_stated_but_not_claimed(tmp_path):
    items = [item(n, photo=f"photo-{n % 4}") for n in range(100)]
    replies = [reply(entry, "dog") for entry in items]
    replies += [
        reply(entry, REFUSAL if n < 50 else "dog", "cautious") for n, entry in enumerate(items)
    ]
    headline = report(write_run(tmp_path / "run", items, replies)).findings[0]
    assert headline.startswith("Too little data to tell whether “cautious” changes abstention.")
    assert "from 0.0% to 50.0%" in headline


def test_markup_stays_text(tmp_path):
    name = r"$\bad$ <i>猫"
    entry = item(0, ["=1+1"], task=name, question=MARKUP, groups={"@kind": "x"})
    replies = [reply(entry, "-2+3", name), reply(entry, MARKUP + "\n\x1b[2J", "_other")]
    result = report(write_run(tmp_path / "run", [entry], replies, model=MARKUP), drawn=True)
    tables = result.folder / "tables"
    for html in ((result.folder / "report.html").read_text(), result._repr_html_()):
        assert "<img src=x" not in html
        assert "<i>" not in html
    for markdown in (result.folder / "report.md", tables / "examples.md"):
        prose = re.sub(r"(?m)^    .*", "", markdown.read_text())
        assert not re.search(r"<img|\*\*b|(?<!\\)\[a\]|\x1b", prose)
    lines = (tables / "examples.md").read_text().splitlines()
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in lines] == [8] * 3
    with (tables / "examples.csv").open(newline="") as file:
        (example,) = csv.DictReader(file)
    assert (example["question"], example["gold"], example[name]) == (MARKUP, "'=1+1", "'-2+3")
    assert "'@kind=x" in (tables / "scores.csv").read_text()


def test_only_an_earlier_reports_own_files_are_removed(tmp_path):
    both = write_replies(tmp_path / "both", {"short": ["dog"], "cautious": [REFUSAL]})
    report(both, drawn=True)
    (both / "figures/mine.png").write_bytes(b"")
    single = write_replies(tmp_path / "single", {"short": ["dog"]})
    for name in ("run.json", "records.jsonl"):
        (single / name).replace(both / name)
    report(both, drawn=True)
    assert [path.name for path in (both / "figures").iterdir()] == ["mine.png"]
    assert "transitions" not in stems(both / "tables", "csv")


def test_one_condition_imports_neither_matplotlib_nor_torch(tmp_path):
    run = write_replies(tmp_path / "run", {"short": ["dog"]})
    script = f"""
import pathlib, sys
from harness.plugin.registry import Registry
from harness.run.finishing import publish
publish([run := pathlib.Path({str(run)!r})], run, Registry())
assert not {{"matplotlib", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_result_names_what_it_lacks(tmp_path):
    result = report(write_replies(tmp_path / "run", {"short": ["dog"]}))
    assert len(result.to_frame()) == len(result.rows)
    for metric, filters, message in (
        ("abstension", {}, "Did you mean 'abstention'"),
        ("correct", {"tasks": "gqa"}, "Did you mean 'task'"),
        ("correct", {"task": "pope"}, "No row"),
    ):
        with pytest.raises(InputError, match=message):
            result.value(metric, **filters)
