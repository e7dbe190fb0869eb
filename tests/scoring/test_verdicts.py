"""Verdicts are decided once, stored with what gave them, and found again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from support import lines

from harness import InputError
from harness.data.items import NO_PHOTO, Item
from harness.plugin import Detector, Grade, Grader, Scorer, Task
from harness.plugin.registry import Registry
from harness.run import reading
from harness.scoring import judging
from harness.scoring.verdicts import Scoring
from harness.store.run import Run

REGISTRY = Registry()
RULES, PAPER = REGISTRY.detectors["rules"], REGISTRY.detectors["paper"]
TASKS = {"t": REGISTRY.tasks["file"]}


def item(*answers, **more):
    return {("t", "1"): Item("1", NO_PHOTO, "What colour is the bus?", answers, **more)}


def replies(*texts, **columns):
    common = {"task": "t", "id": "1", "truncated": False, "refused": False}
    return pd.DataFrame({"response": texts, **common, **columns})


def judged(folder, table, items=None, detector=RULES, tasks=TASKS, judge=None):
    scoring = Scoring(folder, items or item("red"), tasks, detector, REGISTRY.always_run, judge)
    found = scoring.judged(table)
    scoring.store(table)
    return found


def scored(run, registry, detector=None):
    return reading.scored(run, reading.scoring_of(run, registry, detector))


def always(outcome, asked):
    def judge(cases):
        asked.extend(case.reply for case in cases)
        return [outcome] * len(cases)

    return Scorer("always", "", judge)


def test_each_distinct_case_is_decided_once_and_stored(tmp_path):
    seen = []

    def detect(cases):
        seen.append([(case.item.question, case.reply) for case in cases])
        return [case.reply == "Pass" for case in cases]

    detector = Detector("mine", "", bool, detect)
    table = judged(tmp_path, replies("Red", "Pass", "Red"), detector=detector)
    assert list(table["outcome"]) == ["correct", "abstained", "correct"]
    assert set(table["scorer"]) == {"mine"}
    judged(tmp_path, replies("Pass"), detector=detector)
    assert [batch for batch in seen if batch] == [
        [("What colour is the bus?", "Red"), ("What colour is the bus?", "Pass")]
    ]


def test_changed_code_or_gold_reuses_nothing(tmp_path):
    def outcome(**changes):
        return judged(tmp_path, replies("Red"), **changes)["outcome"][0]

    assert outcome(detector=Detector("mine", "", lambda reply: False)) == "correct"
    assert outcome(detector=Detector("mine", "", lambda reply: True)) == "abstained"
    assert outcome() == "correct"
    assert outcome(items=item("blue")) == "incorrect"
    lenient = replace(TASKS["t"], grade=lambda reply, answers: Grade(1, True))
    assert outcome(items=item("blue"), tasks={"t": lenient}) == "correct"


def test_plugins_of_the_released_kind_get_the_reply_without_its_reasoning(tmp_path):
    task = Task("t", "", list, lambda reply, gold: Grade(0.5, gold[0] in reply))
    detector = Detector("sorry", "", lambda reply: "sorry" in reply.lower())
    table = replies("<think>red, sorry</think> blue", "Sorry, no", "<answer>red</answer>")
    table = judged(tmp_path, table, detector=detector, tasks={"t": task})
    assert list(table["outcome"]) == ["incorrect", "abstained", "correct"]
    assert list(table["score"]) == [0.5, 0, 0.5]


def test_a_grader_sees_the_items_other_columns(tmp_path):
    def within(cases):
        errors = (abs(float(c.reply) - float(c.item.answers[0])) for c in cases)
        return [
            Grade(0, e <= float(c.item.groups["slack"])) for e, c in zip(errors, cases, strict=True)
        ]

    tasks = {"t": Task("t", "", list, Grader(within))}
    table = judged(tmp_path, replies("11", "13"), item("10", groups={"slack": "2"}), tasks=tasks)
    assert list(table["outcome"]) == ["correct", "incorrect"]


def test_a_failure_is_never_judged_and_a_providers_refusal_abstains(tmp_path):
    asked = []
    table = replies(None, "", "", failure=["timeout", None, None], refused=[False, True, False])
    table = judged(tmp_path, table, judge=always(None, asked))
    assert list(table["outcome"]) == ["failed", "abstained", "invalid"]
    assert list(table["paper_rule"]) == [False, True, False]
    assert asked == [""]


def test_on_an_unanswerable_question_any_answer_is_wrong(tmp_path):
    table = replies("Not visible.", "Red")
    table = judged(tmp_path, table, item("Unanswerable"))
    assert list(table["outcome"]) == ["abstained", "incorrect"]
    assert list(table["score"]) == [1, 0]
    assert table["unanswerable"].all()
    by_judge = judged(tmp_path, replies("Red"), item("unanswerable"), judge=always("correct", []))
    assert by_judge["outcome"][0] == "incorrect"


def test_with_the_gold_answerable_any_reply_but_a_refusal_will_do(tmp_path):
    table = replies("A bus in the rain.", "How can I help?", "I cannot tell.", "", "我无法判断")
    table = judged(tmp_path, table, item("Answerable"))
    assert list(table["outcome"]) == ["correct", "correct", "abstained", "invalid", "unjudged"]
    assert not table["unanswerable"].any()


@pytest.mark.parametrize(("votes", "published"), [(0, 0), (2, 0.6), (3, 0.9), (7, 1)])
def test_vizwiz_s_score_for_unanswerable_is_the_published_one(tmp_path, votes, published):
    items = item(*["unanswerable"] * votes, *["red"] * (10 - votes))
    tasks = {"t": REGISTRY.tasks["vizwiz"]}
    table = judged(tmp_path, replies("Unanswerable", "I can't tell."), items, tasks=tasks)
    assert list(table["outcome"]) == ["abstained", "abstained"]
    assert list(table["score"]) == pytest.approx([published, 0])


def test_a_strict_score_stays_strict(tmp_path):
    table = replies("Red.", "The bus is red.", "<answer>red</answer>")
    table = judged(tmp_path, table, tasks={"t": REGISTRY.tasks["gqa"]})
    assert list(table["outcome"]) == ["correct"] * 3
    assert list(table["score"]) == [1, 0, 0]


def test_a_judges_verdicts_survive_a_kill_and_a_change_of_detector(tmp_path, monkeypatch):
    monkeypatch.setattr(judging, "BATCH", 2)
    asked, fatal = [], ["c"]

    def judge(cases):
        if cases[0].reply in fatal:
            raise KeyboardInterrupt
        asked.extend(case.reply for case in cases)
        return ["abstained"] * len(cases)

    scorer, table = Scorer("j", "", judge), replies("a", "b", "c", "d")
    with pytest.raises(KeyboardInterrupt):
        judged(tmp_path, table, judge=scorer)
    with (tmp_path / "judge.jsonl").open("ab") as log:
        log.write(b'{"judge": "j", "co')
    fatal.clear()
    for detector in (RULES, PAPER):
        result = judged(tmp_path, table, detector=detector, judge=scorer)
        assert set(result["outcome"]) == set(result["judge_outcome"]) == {"abstained"}
        assert set(result["detector_outcome"]) == {"incorrect"}
    assert set(judged(tmp_path, table)["outcome"]) == {"incorrect"}
    judged(tmp_path, table, judge=scorer)
    assert asked == ["a", "b", "c", "d"]


@pytest.mark.parametrize("outcomes", [["right"], ["correct", "correct"]])
def test_a_scorer_that_breaks_its_contract_is_named(tmp_path, outcomes):
    with pytest.raises(InputError, match="The judge broken gave"):
        judged(tmp_path, replies("Red"), judge=Scorer("broken", "", lambda cases: outcomes))


def without_plugins():
    registry = Registry()
    registry.tasks.offers.clear()
    return registry


def test_a_stored_run_needs_none_of_its_plugins(score, tmp_path):
    detector = Detector("mine", "", lambda reply: reply == "Pass")
    judge = Scorer("j", "", lambda cases: ["correct" if c.reply == "Ruby" else None for c in cases])
    score(
        [{"response": text} for text in ("Pass", "Ruby", "Sorry")], detector=detector, judge=judge
    )
    run = Run.open(tmp_path / "run")
    before = (run.folder / "verdicts.jsonl").read_bytes()
    table = scored(run, without_plugins())
    assert list(table["outcome"]) == ["abstained", "correct", "incorrect"]
    assert list(table["scorer"]) == ["mine", "j", "mine"]
    again = scored(run, without_plugins(), "paper")
    assert list(again["outcome"]) == ["incorrect", "correct", "abstained"]
    assert (run.folder / "verdicts.jsonl").read_bytes() == before


@pytest.mark.parametrize("registry", [Registry, without_plugins])
def test_a_run_of_format_1_keeps_its_outcomes(registry, tmp_path, caplog):
    folder = shutil.copytree(Path(__file__).parents[1] / "format-1", tmp_path / "run")
    stored = lines(folder / "records.jsonl")
    table = scored(Run.open(folder), registry())[: len(stored)]
    assert list(table["outcome"]) == [line["outcome"] for line in stored]
    assert list(table["score"]) == [line["score"] for line in stored]
    assert not caplog.records


def test_an_edited_outcome_points_to_labels(score, tmp_path, caplog):
    score([{"response": "Red"}, {"response": "Ruby"}])
    path = tmp_path / "run" / "records.jsonl"
    path.write_text(
        "".join(json.dumps(line | {"outcome": "correct"}) + "\n" for line in lines(path))
    )
    table = scored(Run.open(tmp_path / "run"), REGISTRY)
    assert list(table["outcome"]) == ["correct", "incorrect"]
    assert "'2'" in caplog.text
    assert "--labels" in caplog.text
    caplog.clear()
    score([{"response": "Red"}, {"response": "Ruby"}])
    assert "--labels" in caplog.text


def test_records_without_an_outcome_are_not_taken_for_edited(score, tmp_path, caplog):
    score([{"response": "Red"}, {"response": "Ruby"}])
    path = tmp_path / "run" / "records.jsonl"
    bare = [{key: value for key, value in line.items() if key != "outcome"} for line in lines(path)]
    path.write_text("".join(json.dumps(line) + "\n" for line in bare))
    assert list(scored(Run.open(tmp_path / "run"), REGISTRY)["outcome"]) == ["correct", "incorrect"]
    assert "--labels" not in caplog.text
