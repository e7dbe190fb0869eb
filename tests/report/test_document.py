import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from synthetic import REFUSAL, item, reply, report, write_replies, write_run, write_study

from harness.errors import HarnessError
from harness.plugin import Analysis, Arm, Metric, Reporter
from harness.plugin.registry import Registry
from harness.report.blocks import Finding, Number, Summary
from harness.report.chart import Chart, Panel
from harness.report.numbers import Column
from harness.run.finishing import publish

HERE = Path(__file__).parent


def with_plugins(*offers):
    registry = Registry()
    for offer in offers:
        kinds = {
            Analysis: registry.analyses,
            Reporter: registry.reporters,
            Metric: registry.metrics,
        }
        kinds[type(offer)].use(offer)
    return registry


def document_of(*runs, analyses=()):
    got = []
    keeper = Reporter("keeper", "", lambda document: got.append(document) or {})
    report(*runs, registry=with_plugins(keeper, *analyses))
    return got[0]


def test_a_format_1_run_gives_the_rows_that_its_release_gave(tmp_path):
    """That release wrote the expected rows. Never make them again."""
    released = json.loads(gzip.decompress((HERE / "format-1-results.json.gz").read_bytes()))["rows"]
    result = report(shutil.copytree(HERE.parent / "format-1", tmp_path / "run"))
    dropped = ("threshold_coverage", "threshold_effective", "influence_z", "projection_z")
    kept = [row for row in released if not row["metric"].startswith(dropped)]
    kept = [
        row for row in kept if not ("threshold" in row["metric"] and row["arm"] == "alpha_sweep")
    ]
    assert len(kept) > 1000
    assert {tuple(row.values()) for row in kept} <= set(result.rows)


def test_an_outside_analysis_adds_an_arm_a_table_a_finding_and_the_first_screen(tmp_path):
    arm = Arm("mirrored", "mirrored photo", lambda study: [])

    def parts(results):
        row = results.one("correct_change", arm=arm.name)
        yield Finding("Mirror", ["Mirroring changes ", results.say_value(row, "points"), "."])
        yield results.table("mirror", "Mirror", "", ["arm"], [Column("right", "correct")])

    def first_screen(every):
        return Summary([f"{len(every)} models in a mirror."], ())

    analysis = Analysis("mirror", "?", [arm], parts, first_screen=first_screen)
    items = [item(n) for n in range(4)]
    runs = []
    for name, text in (("a", "dog"), ("b", "cat")):
        replies = [reply(i, "dog") for i in items] + [reply(i, text, arm=arm.name) for i in items]
        runs.append(write_run(tmp_path / name, items, replies, model=name))
    result = report(*runs, registry=with_plugins(analysis))
    assert "b: Mirroring changes -100.0 points." in result.findings
    assert "2 models in a mirror." in str(result)
    assert "b,mirrored photo,0.0," in (result.folder / "tables/mirror.csv").read_text()


def crash(*_):
    raise ValueError("<b>no</b>")


CRASHING_CHART = Chart("broken", "", "", [[Panel("", "", "", crash)]])


@pytest.mark.parametrize(
    ("kind", "plugin"),
    [
        *(
            ("analysis", Analysis("broken", "", position=0, **{part: crash}))
            for part in ("rows", "groups", "report", "compare", "first_screen")
        ),
        ("figure", Analysis("broken", "", compare=lambda every: [CRASHING_CHART])),
        ("metric", Metric("broken", "", crash)),
        *(("reporter", Reporter("broken", "", **{form: crash})) for form in ("write", "text")),
    ],
)
def test_a_plugin_that_crashes_is_named_in_the_report_and_fails_the_call(tmp_path, kind, plugin):
    runs = [write_replies(tmp_path / name, {"short": ["dog"]}, model=name) for name in "ab"]
    missing = f"The report is incomplete: it lacks the {kind} broken (ValueError: "
    with pytest.raises(HarnessError, match="incomplete") as raised:
        publish(runs, tmp_path / "both", with_plugins(plugin))
    result = raised.value.result
    assert result.value("correct", model="a") == 1
    assert missing in str(result)
    for name in ("report.html", "report.md", "results.json"):
        assert missing in (result.folder / name).read_text()
    assert "<b>no" not in (result.folder / "report.html").read_text()


def test_an_analysis_whose_rows_crashed_concludes_nothing(tmp_path):
    run = write_replies(tmp_path / "run", {"short": ["dog"]})
    broken = Analysis("broken", "", (), lambda results: [Finding("", ["No effect."])], crash)
    with pytest.raises(HarnessError) as raised:
        publish([run], run, with_plugins(broken))
    assert "No effect." not in raised.value.result.findings


@pytest.mark.parametrize("name", ["records.jsonl", "run.json", "../beside.txt"])
def test_a_report_neither_writes_nor_removes_what_is_not_its_own(tmp_path, name):
    run = write_replies(tmp_path / "run", {"short": ["dog"]})
    (tmp_path / "beside.txt").write_text("mine")
    before = (run / name).read_bytes()
    with pytest.raises(HarnessError, match="may not write"):
        report(run, registry=with_plugins(Reporter("rude", "", lambda _: {name: ""})))
    (run / "results.json").write_text(json.dumps({"files": [name]}))
    report(run)
    assert (run / name).read_bytes() == before


def items_behind(document, selection):
    """As the page finds them, from the replies alone."""
    (model,) = [model for model in document.models if model.name == selection.model]
    items, replies = model.items, model.replies
    chosen = set(items.index if selection.group == "all" else model.groups[selection.group])
    chosen &= set(np.flatnonzero((items["task"] == selection.task) | (selection.task is None)))
    chosen &= set(np.flatnonzero((items["split"] == selection.split) | (selection.split == "all")))
    for cell, outcomes in selection.outcomes:
        fits = replies["outcome"].isin(outcomes) | (not outcomes)
        for field, value in cell._asdict().items():
            fits &= replies[field].isna() if value is None else replies[field] == value
        chosen &= set(replies["item"][fits])
    return chosen


def test_counts_lead_to_as_many_items_and_every_rate_to_some_replies(tmp_path):
    run = write_study(tmp_path / "run", count=120, layers=2, draws=1)
    text = (run / "items.jsonl").read_text()
    (run / "items.jsonl").write_text(text.replace('["horse"]', '["unanswerable"]'))
    document = document_of(run)
    sentences = [document.summary.headline, *(words for _, words in document.summary.points)]
    for finding in document.findings["toy"]:
        sentences += [finding.headline, *finding.details]
    said = [part for words in sentences for part in words if isinstance(part, Number)]
    counts = [number for number in said if " of " in number.text and number.low is None]
    counts = [number for number in counts if not number.text.endswith(" of 2")]  # Ranks.
    tables = {table.name: table for table in document.tables}
    counts += [entry for line in tables["transitions"].lines for entry in line[2:] if entry.replies]
    assert len(counts) > 18
    for number in counts:
        assert len(items_behind(document, number.replies)) == number.value, number
    for name in ("summary", "steering", "controls", "harm", "sweeps"):
        entries = (entry for line in tables[name].lines for entry in line)
        assert all(e.replies for e in entries if isinstance(e, Number) and e.interval), name


def test_a_table_that_one_model_lacks_a_column_of_is_still_joined(tmp_path):
    runs = [
        write_replies(tmp_path / name, {"short": [text, REFUSAL]}, model=name)
        for name, text in (("plain", "dog"), ("mute", ""))
    ]
    table = document_of(*runs).summary.table
    invalid = [line[table.headers.index("invalid")].value for line in table.lines]
    assert ([line[0] for line in table.lines], invalid) == (["plain", "mute"], [None, 0.5])
