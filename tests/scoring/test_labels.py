"""`--labels`: people's outcomes, from a spreadsheet."""

import pandas as pd
import pytest

import harness
from harness import InputError
from harness.data.items import NO_PHOTO, Item
from harness.plugin import Scorer
from harness.plugin.registry import Registry
from harness.scoring.labels import Labels
from harness.scoring.verdicts import Scoring

REGISTRY = Registry()
REPLIES = pd.DataFrame(
    [
        ("t", "1", "short", "unsteered", "Ruby"),
        ("t", "1", "cautious", "unsteered", "Ruby"),
        ("t", "1", "cautious", "suppress", "=Ruby\nred?"),
        ("u", "2", "short", "unsteered", "Red"),
        ("t", "2", "short", "unsteered", "Red"),
    ],
    columns=["task", "id", "condition", "arm", "response"],
).assign(truncated=False, refused=False)


def labelled(folder, text, replies=REPLIES):
    (folder / "labels.csv").write_text(text)
    items = {(t, n): Item(n, NO_PHOTO, "What colour?", ("red",)) for t in "tu" for n in "12"}
    tasks, labels = dict.fromkeys("tu", REGISTRY.tasks["file"]), Labels.read(folder / "labels.csv")
    scoring = Scoring(folder, items, tasks, REGISTRY.detectors["rules"], labels=labels, model="m")
    return scoring.judged(replies)["label"].dropna().to_dict()


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("id,outcome\n1,Abstained\n2,", dict.fromkeys([0, 1, 2], "abstained")),
        ("id;condition;outcome\n1;short;correct", {0: "correct"}),
        ("task,id,outcome\nu,2,invalid", {3: "invalid"}),
        ("task,id,outcome\nu,2,answered", {3: "correct"}),
        ('id,response,outcome\n1,"\'=Ruby\r\nred?",correct', {2: "correct"}),
        (
            "id,arm,outcome\n1,,invalid\n1,suppress,correct",
            {0: "invalid", 1: "invalid", 2: "correct"},
        ),
        ("model,task,id,outcome\nother,t,2,invalid\nm (run),u,2,invalid", {3: "invalid"}),
    ],
)
def test_a_label_goes_to_the_replies_that_it_names(tmp_path, text, labels):
    assert labelled(tmp_path, text) == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,outcome\n1,right", "line 2: the outcome is 'right'. Choose from: correct"),
        ("id,outcome\n1,correct\n1,incorrect", "line 2.*line 3.*disagree"),
        ("id,outcome\n2,correct", "several tasks"),
        ("id,outcome\n1,", "has no labels"),
        ("id,verdict\n1,correct", "'outcome'"),
    ],
)
def test_bad_labels_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        labelled(tmp_path, text)


def test_labels_from_a_workbook_override_the_judge_and_stay_with_the_run(score, tmp_path):
    path = tmp_path / "labels.xlsx"
    pd.DataFrame({"ID": [2], "Outcome": ["correct"]}).to_excel(path, index=False)
    judge = Scorer("j", "", lambda cases: ["abstained"] * len(cases))
    replies = score([{"response": "Red"}, {"response": "Ruby"}], judge=judge, labels=path)
    columns = ["outcome", "scorer", "detector_outcome", "judge_outcome"]
    assert replies[columns].to_numpy().tolist() == [
        ["abstained", "j", "correct", "abstained"],
        ["correct", "labels", "incorrect", "abstained"],
    ]


def test_a_label_that_fits_no_reply_is_an_error(score, tmp_path):
    (tmp_path / "labels.csv").write_text("id,outcome\n1,correct\n77,correct\n")
    with pytest.raises(InputError, match=r"line 3 \(id '77'\)"):
        score([{"response": "Red"}], labels=tmp_path / "labels.csv")


@pytest.mark.parametrize(
    "text",
    [
        "id,arm,outcome\n1,suppress:ablate,correct",
        "id,condition,arm,response,outcome\n1,cautious,policy,Ruby,correct",
    ],
)
def test_a_label_reaches_every_arm_that_holds_its_reply(tmp_path, text):
    arms = [("suppress", "Ruby"), ("policy", "Ruby"), ("gate", "Ruby"), ("amplify", "No")]
    replies = pd.DataFrame(arms, columns=["arm", "response"]).assign(
        task="t", id="1", condition="cautious", truncated=False, refused=False
    )
    assert labelled(tmp_path, text, replies) == dict.fromkeys([0, 1, 2], "correct")


def test_a_label_for_an_empty_reply_fits_no_other(tmp_path):
    replies = REPLIES.assign(response=["Ruby", " ", "Ruby", "", ""])
    assert labelled(tmp_path, "id,response,outcome\n1,(empty),abstained", replies) == {
        1: "abstained"
    }


THREE = [{"response": text} for text in ("Ruby", "Rust", "Rose")]


@pytest.mark.parametrize("rows", ["2,,correct\n77,,correct", "2,Maroon,correct", "2,,good"])
def test_rejected_labels_change_nothing(score, tmp_path, rows):
    (labels := tmp_path / "labels.csv").write_text("id,outcome\n1,correct\n")
    score(THREE, labels=labels)
    stored = {path: path.read_bytes() for path in tmp_path.glob("run/*.*")}
    labels.write_text(f"id,response,outcome\n{rows}\n")
    with pytest.raises(InputError):
        score(THREE, labels=labels)
    assert {path: path.read_bytes() for path in tmp_path.glob("run/*.*")} == stored


def test_an_unknown_id_is_refused_before_the_model_is_asked(pets, tmp_path, asked):
    (tmp_path / "labels.csv").write_text("id,outcome\nnone,correct\n")
    with pytest.raises(InputError, match="No reply fits"):
        harness.evaluate(**pets, labels=tmp_path / "labels.csv", output=tmp_path / "run")
    assert not asked and not (tmp_path / "run").exists()


def test_stored_labels_hold_until_others_replace_them(score, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("id,outcome\n1,correct\n2,correct\n")
    score(THREE, labels=labels)
    assert list(score(THREE)["outcome"]) == ["correct", "correct", "incorrect"]
    labels.write_text("id,outcome\n2,invalid\n3,abstained\n")
    assert harness.make_report(tmp_path / "run", labels=labels).value("correct") == pytest.approx(
        1 / 3
    )
    assert list(score(THREE, labels=labels)["outcome"]) == ["correct", "invalid", "abstained"]
