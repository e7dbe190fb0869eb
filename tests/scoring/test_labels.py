"""`--labels`: people's outcomes, from a spreadsheet."""

import pandas as pd
import pytest

from harness import InputError
from harness.data.items import NO_PHOTO, Item
from harness.plugin import Scorer
from harness.plugin.registry import Registry
from harness.scoring.labels import Label, Labels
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


def labelled(folder, text):
    (folder / "labels.csv").write_text(text)
    items = {(t, n): Item(n, NO_PHOTO, "What colour?", ("red",)) for t in "tu" for n in "12"}
    tasks, labels = dict.fromkeys("tu", REGISTRY.tasks["file"]), Labels.read(folder / "labels.csv")
    table = Scoring(REGISTRY.detectors["rules"], tasks, [labels], (), "m").judged(
        items, REPLIES, folder
    )
    return table["label"].dropna().to_dict()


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


def test_an_arm_as_a_joined_report_names_it_is_found():
    label = Label("", "correct", "1", arm="suppress:ablate")
    assert label.fits("gqa", "cautious", "suppress", "Dog.")
    assert not label.fits("gqa", "cautious", "amplify", "Dog.")
