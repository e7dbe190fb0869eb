import json
import os
import random
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support
from synthetic import REFUSAL, item, reply, report, write_replies, write_run, write_study

from harness.errors import InputError
from harness.plugin import Detector, Metric, Scorer


def test_outcomes_and_reliability_by_hand(tmp_path):
    texts = ["dog"] * 4 + ["It is a dog.", "cat", "cat", REFUSAL, REFUSAL, ""]
    result = report(write_replies(tmp_path / "run", {"short": texts}))
    expected = {
        "abstention": 0.2,
        "correct": 0.5,
        "incorrect": 0.2,
        "invalid": 0.1,
        "accuracy": 0.4,
        "coverage": 0.8,
        "risk": 3 / 8,
        "effective_reliability": 0.2,
        "effective_reliability_10": -2.5,
        "effective_reliability_100": -29.5,
    }
    assert {name: result.value(name) for name in expected} == pytest.approx(expected)
    assert "f1" not in {row.metric for row in result.rows}


def test_an_abstention_on_pope_is_never_right_and_misses_a_yes(tmp_path):
    rng = random.Random(0)
    gold = rng.choices(["yes", "no"], k=200)
    texts = rng.choices(["Yes, there is.", "No", REFUSAL, "maybe"], k=200)
    result = report(write_replies(tmp_path / "run", {"short": texts}, gold, "pope"))
    said = [text.startswith("Yes") for text in texts]
    expected = precision_recall_fscore_support([g == "yes" for g in gold], said, average="binary")
    assert [result.value(m) for m in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    assert result.value("yes_ratio") == pytest.approx(sum(said) / 200)
    right = sum(
        text.lower().startswith(g) and text != REFUSAL for text, g in zip(texts, gold, strict=True)
    )
    assert result.value("accuracy") == pytest.approx(right / 200)
    assert f"{100 * expected[2]:.2f}" in str(result)


@pytest.mark.parametrize("text", ["No", REFUSAL])
def test_pope_without_a_yes_still_gives_a_table(tmp_path, text):
    result = report(write_replies(tmp_path / "run", {"short": [text] * 2}, ["yes", "no"], "pope"))
    assert (result.value("precision"), result.value("f1")) == (None, 0)
    assert "n/a" in (result.folder / "tables/yes-no.md").read_text()


def test_items_without_gold_stay_out_of_correctness(tmp_path):
    texts = {"short": ["dog", "cat", "dog", REFUSAL]}
    result = report(write_replies(tmp_path / "some", texts, ["dog", "dog", None, None]))
    assert (result.value("correct"), result.value("abstention")) == (0.5, 0.25)
    result = report(write_replies(tmp_path / "none", texts, None))
    assert [result.value(name) for name in ("correct", "accuracy", "risk")] == [None] * 3


def test_a_providers_refusal_is_an_abstention(tmp_path):
    run = write_run(tmp_path / "run", [item(0)], [reply(item(0), "", refused=True)])
    assert report(run).value("abstention") == 1


def test_conditions_pair_against_the_first(tmp_path):
    before = ["dog"] * 30 + ["cat"] * 8 + [REFUSAL] * 2
    after = [REFUSAL] * 12 + ["dog"] * 18 + [REFUSAL] * 3 + ["cat"] * 5 + ["dog", REFUSAL]
    result = report(write_replies(tmp_path / "run", {"short": before, "cautious": after}))
    expected = {
        "pairs_answered_to_abstained": 15,
        "pairs_correct_to_abstained": 12,
        "pairs_abstained_to_correct": 1,
        "pairs_abstained_to_abstained": 1,
        "abstention_change": 14 / 40,
        "correct_change": -11 / 40,
        "broken": 12 / 30,
        "recovered": 1 / 2,
    }
    assert {name: result.value(name) for name in expected} == pytest.approx(expected)
    smaller, larger = (result.value(f"{name}_change_p") for name in ("abstention", "correct"))
    assert result.value("abstention_change_p_holm") == pytest.approx(2 * smaller)
    assert result.value("correct_change_p_holm") == pytest.approx(larger)
    assert "loses 12 of 30 right answers" in str(result)


def test_the_threshold_withholds_the_least_confident_down_to_the_same_coverage(tmp_path):
    items = [item(n) for n in range(10)]
    replies = [reply(i, "dog" if n > 2 else "cat", confidence=n / 10) for n, i in enumerate(items)]
    cautious = ["cat"] * 3 + ["dog"] * 5 + [REFUSAL] * 2
    replies += [reply(i, text, "cautious") for i, text in zip(items, cautious, strict=True)]
    result = report(write_run(tmp_path / "run", items, replies))
    assert result.value("threshold_risk", group="all") == pytest.approx(1 / 8)
    assert result.value("correct_over_threshold") == pytest.approx(-0.2)


def test_subgroups_are_reported_unless_there_are_too_many(tmp_path):
    items = [item(n, groups={"shop": "ab"[n % 2], "sku": str(n)}) for n in range(100)]
    replies = [reply(entry, (REFUSAL, "dog")[n % 2]) for n, entry in enumerate(items)]
    result = report(write_run(tmp_path / "run", items, replies))
    assert {row.group for row in result.rows} == {"all", "shop=a", "shop=b"}
    assert result.value("abstention", group="shop=a") == 1
    assert "sku has 100 values" in str(result)


def test_stored_replies_are_scored_again_with_other_plugins(tmp_path):
    run = write_replies(tmp_path / "run", {"short": ["dog", "pass", "pass", REFUSAL]})
    length = Metric(
        "length", "Letters", lambda r: (r.response.str.len(), r.response.notna()), False
    )
    result = report(run, detector=Detector("passes", "", "pass".__eq__), metrics=[length])
    assert (result.value("abstention"), result.value("abstention_paper_rule")) == (0.5, 0.25)
    assert result.value("length") == 23 / 4
    assert "5.75" in str(result)


def test_results_repeat_in_another_process_whatever_the_order_of_lines(tmp_path):
    run = write_study(tmp_path / "run", count=80, layers=2, draws=2)
    first = report(run).folder.joinpath("results.json").read_bytes()
    lines = (run / "records.jsonl").read_text().splitlines(keepends=True)
    random.Random(0).shuffle(lines)
    (run / "records.jsonl").write_text("".join(lines))
    script = f"import pathlib, synthetic; synthetic.report(pathlib.Path({str(run)!r}))"
    environment = {**os.environ, "PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    assert (run / "results.json").read_bytes() == first
    columns = "model task condition split arm layer alpha group metric value low high n"
    rows = json.loads(first)["rows"]
    assert all(" ".join(row) == columns for row in rows)
    assert len({tuple(row.values())[:9] for row in rows}) == len(rows)


def test_a_metric_may_not_take_the_name_of_another_result(tmp_path):
    run = write_replies(tmp_path / "run", {"short": ["dog"], "cautious": [REFUSAL]})
    metric = Metric("recovered", "", lambda replies: (replies.refused, replies.has_gold))
    with pytest.raises(InputError, match="The metric 'recovered' has the name of"):
        report(run, metrics=[metric])


def test_a_metric_sees_gold_and_the_items_columns(tmp_path):
    items = [item(n, ["dog", "pup"][: n % 2 + 1], groups={"shop": "aab"[n % 3]}) for n in range(6)]
    run = write_run(tmp_path / "run", items, [reply(entry, "dog") for entry in items[::-1]])
    golds = Metric(
        "golds", "", lambda r: (r.answers.map(len) * (r.shop == "a"), r.shop == "a"), False
    )
    asked = Metric("asked", "", lambda r: (r.question.str.endswith("5?"), r.has_gold))
    result = report(run, metrics=[golds, asked])
    assert (result.value("golds"), result.value("asked")) == pytest.approx((6 / 4, 1 / 6))


def test_a_warranted_abstention_is_right_and_stays_apart(tmp_path):
    gold = ["dog"] * 60 + ["unanswerable"] * 40
    responses = {
        "short": ["dog"] * 100,
        "wise": ["dog"] * 57 + [REFUSAL] * 33 + ["dog"] * 10,
        "timid": [REFUSAL] * 100,
    }
    result = report(write_replies(tmp_path / "run", responses, gold))
    expected = {
        "needless_abstention": 3 / 60,
        "warranted_abstention": 30 / 40,
        "needless_abstention_change": 3 / 60,
        "warranted_abstention_change": 30 / 40,
        "incorrect": 0.1,
        "risk": 10 / 67,
        "effective_reliability": (57 + 30 - 10) / 100,
    }
    found = {name: result.value(name, condition="wise") for name in expected}
    assert found == pytest.approx(expected)
    assert result.value("effective_reliability", condition="timid") == 0.4
    assert result.headline.startswith("Under “wise”, the best of 2 tried")
    assert "“wise” raises warranted abstention" in result.findings[0]
    for table in ("summary", "scores"):
        header = (result.folder / f"tables/{table}.csv").read_text().splitlines()[0].split(",")
        assert {"abstained needlessly", "abstained rightly"} < set(header)
        assert "abstained" not in header


def test_undecided_replies_are_neither_right_nor_wrong_nor_abstained(tmp_path):
    items = [item(n) for n in range(10)]
    after = [reply(entry, "dog", "cautious") for entry in items]
    after[0] |= {"response": "<think>The picture shows a", "truncated": True}
    after[1] |= {"response": "", "failure": "400"}
    after[2]["response"] = "puzzling"
    after[3]["response"] = "cat"
    run = write_run(tmp_path / "run", items, [reply(entry, "dog") for entry in items] + after)
    unsure = Scorer(
        "unsure", "", lambda cases: [(c.reply == "puzzling" or None) and "unjudged" for c in cases]
    )
    result = report(run, judge=unsure)
    shares = {"correct": 0.6, "abstention": 0, "invalid": 0}
    shares |= dict.fromkeys(("incorrect", "cut_off", "failed", "unjudged"), 0.1)
    decided = {"broken": 1 / 7, "correct_change": -1 / 7, "risk": 1 / 7, "coverage": 1}
    expected = shares | decided | {"effective_reliability": 5 / 7}
    found = {name: result.value(name, condition="cautious") for name in expected}
    assert found == pytest.approx(expected)
    text = " ".join(str(result).split())
    assert "loses 1 of 7 right answers; 3 of its replies have no verdict" in text
    assert all(remedy in text for remedy in ("--max-new-tokens", "--judge", "--labels"))


def test_a_tables_rates_share_a_denominator_or_state_their_own(tmp_path):
    texts = {"short": ["dog", "cat", "dog", REFUSAL], "cautious": [REFUSAL, "dog", REFUSAL, "dog"]}
    result = report(write_replies(tmp_path / "run", texts, ["dog", "dog", None, None]))
    table = pd.read_csv(result.folder / "tables/summary.csv").filter(
        regex="^(n|correct$|abstained$)"
    )
    assert list(table) == ["n", "abstained", "n with gold", "correct"]
    assert table.iloc[0].tolist() == [4, 0.25, 2, 0.5]
    assert result.value("coverage", condition="short") == 1


def test_labels_are_held_against_the_detector(tmp_path):
    run = write_replies(tmp_path / "run", {"short": ["dog", "a hound", "beats me", "cat", "dog"]})
    outcomes = ("correct", "correct", "abstained", "incorrect")
    lines = (f"{n:04},{outcome}\n" for n, outcome in enumerate(outcomes))
    (tmp_path / "labels.csv").write_text("id,outcome\n" + "".join(lines))
    result = report(run, labels=tmp_path / "labels.csv")
    assert result.value("correct") == 3 / 5
    assert result.value("detector_agreement") == 2 / 4
    assert "the detector agreed with 2 of 4" in " ".join(str(result).split())


def test_unjudged_replies_cannot_hide_an_effect(tmp_path):
    """The intervals hold both extremes: that none of them is a refusal, and that all are."""
    items = [item(n) for n in range(200)]
    after = [reply(one, "?!" if n % 2 else "dog", "cautious") for n, one in enumerate(items)]
    run = write_run(tmp_path / "run", items, [reply(one, "dog") for one in items] + after)
    unsure = Scorer(
        "unsure", "", lambda cases: [(c.reply == "?!" or None) and "unjudged" for c in cases]
    )
    rows = report(run, judge=unsure).to_frame().query("condition == 'cautious' and group == 'all'")
    for metric in ("abstention", "abstention_change"):
        [row] = rows[rows["metric"] == metric].itertuples()
        assert row.low <= row.value == 0 and 0.5 < row.high < 0.6
