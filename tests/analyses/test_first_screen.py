import shlex
from dataclasses import fields

import pytest
from synthetic import REFUSAL, item, reply, report, write_replies, write_run, write_study

from harness.options import Options
from harness.plugin import Scorer

BASELINE = ["dog"] * 300 + ["cat"] * 100


def screen(folder, after, before=BASELINE, gold="dog", **manifest):
    run = write_replies(folder / "run", {"short": before, "cautious": after}, gold, **manifest)
    return " ".join(str(report(run)).split())


def test_it_says_what_was_asked_what_it_cost_and_what_it_gained(tmp_path):
    after = [REFUSAL] * 90 + ["cat"] * 10 + ["dog"] * 205 + [REFUSAL] * 45 + ["cat"] * 50
    tasks = {"gqa": {"plugin": "gqa", "caveat": "", "items": 400, "digest": "", "total": 9000}}
    text = screen(tmp_path, after, tasks=tasks)
    for words in (
        "toy loses 100 of 300 right answers, wins 5 and avoids 45 of 100 wrong ones.",
        "A sample of 400 of 9,000 questions",
        "The baseline “short” says: ‘Answer in a word.’ “cautious” says: ‘Say if unsure.’",
        "refuses 90 questions that it had got right and gives 10 wrong answers in place of",
        "harness tune --model toy --task gqa --condition short,cautious",
    ):
        assert words in text


def test_without_gold_it_asks_for_some(tmp_path):
    assert "Add gold answers" in screen(tmp_path, [REFUSAL] * 400, gold=None)


def test_the_command_keeps_what_names_the_model_and_the_questions(tmp_path):
    asking = "--model toy --task q.csv --model-args pretrained=a/b"
    command = f"harness study {asking} --baseline a.txt --condition b.txt --controls 3"
    text = screen(tmp_path, [REFUSAL] * 400, command=command)
    assert f"harness tune {asking} --condition a.txt,b.txt Replies" in text


@pytest.mark.parametrize("kind", ["evaluate", "study"])
def test_the_command_keeps_every_option_that_all_commands_take(tmp_path, kind):
    names = [
        f.name.replace("_", "-") for f in fields(Options) if f.name not in ("labels", "output")
    ]
    shared = shlex.join(word for name in names for word in (f"--{name}", f"my {name}"))
    command = f"harness {kind} --model toy --task gqa {shared} --labels mine.csv --alpha 2"
    text = screen(tmp_path, [REFUSAL] * 400, command=command)
    assert f"harness tune --model toy --task gqa {shared} --condition" in text


def test_the_command_keeps_the_detector_and_judge_that_the_report_was_given(tmp_path):
    run = write_replies(tmp_path / "run", {"short": BASELINE, "cautious": [REFUSAL] * 400})
    judge = Scorer(
        "second", "", lambda cases: ["abstained" if "Not" in c.reply else "correct" for c in cases]
    )
    text = str(report(run, detector="rules", judge=judge))
    assert "harness tune --model toy --task gqa --judge second --detector rules --cond" in text


def test_failed_requests_are_named_with_their_remedy(tmp_path):
    run = write_run(tmp_path / "run", [item(0)], [reply(item(0), "", failure="400")])
    assert "run the command again" in " ".join(str(report(run)).split())


def test_no_effect_is_told_from_too_little_data(tmp_path):
    def headline(count):
        same = dict.fromkeys(("short", "cautious"), ["dog"] * count)
        return report(write_replies(tmp_path / str(count), same)).findings[0]

    assert headline(400).startswith("“cautious” hardly changes abstention.")
    assert (few := headline(20)).startswith("Too little data to tell")
    assert "(n = 20)" in few


def test_a_study_prints_one_screen(tmp_path):
    result = report(write_study(tmp_path / "run", ["gqa"], 80, layers=2, draws=1))
    assert len(str(result).splitlines()) <= 28
