"""`tune` on a model whose knowledge and whose needless refusals are planted."""

import json
import shutil
import signal
import sys
from collections import Counter

import crashing
import pytest
import sighted
from support import lines, results_of, words

import harness
from harness import HarnessError, InputError
from harness.plugin import Gate, Model, Scorer
from harness.policy import file
from harness.requests import Failure, Reply
from harness.store.tuning import Tuning


def rate(result, metric, arm, task="animals", condition="careful"):
    return result.value(metric, task=task, condition=condition, arm=arm, split="test")


def test_steering_wins_the_answers_back_and_the_gate_does_the_refusing(tuned):
    chosen = Tuning.read(tuned.folder).recommended
    assert (chosen.condition, chosen.arm, chosen.keeps_enough) == ("careful", "steered_gate", True)
    assert max(chosen.gate_layers) <= min(chosen.steer_layers)
    planted = {"unsteered": (0.5, 0.5), "steering": (1, 0), "gate": (0.5, 1), "policy": (1, 1)}
    for arm, expected in planted.items():
        assert (rate(tuned, "kept", arm), rate(tuned, "warranted_abstention", arm)) == expected
    assert rate(tuned, "warranted_abstention", "policy", "animals-spoilt") == 1
    assert rate(tuned, "warranted_abstention", "blind_gate") < 0.2
    text = " ".join(str(tuned).split())
    assert "Recommended, on too few photos: careful with steering and a gate" in text
    assert "the gate does read the photo" in text and "Too few photos" in text


def test_rivals_are_measured_only_on_photos_that_chose_nothing(tuned):
    records, items = (lines(tuned.folder / f"{name}.jsonl") for name in ("records", "items"))
    assert {line["split"] for line in records if line["arm"] != "unsteered"} == {"test"}
    known = set(harness.load_policy(tuned.folder).policy.tuned_on)
    own = [item for item in items if item["task"] == "animals"]
    assert all((item["content"] in known) == (item["split"] != "test") for item in own)


def test_the_test_photos_gold_changes_nothing_in_the_policy(tuned, tuning, animals, tmp_path):
    held_out = {i["image"] for i in lines(tuned.folder / "items.jsonl") if i["split"] == "test"}
    task = shutil.copytree(animals.parent, tmp_path / "task") / animals.name
    rows = task.read_text().splitlines()
    wrong = [row.replace(",yes,", ",no,") if row.split(",")[0] in held_out else row for row in rows]
    task.write_text("\n".join(wrong))
    again = harness.tune(**tuning | {"task": task, "output": tmp_path / "run"})
    assert rate(again, "correct", "policy") < rate(tuned, "correct", "policy")
    assert (again.folder / file.NAME).read_bytes() == (tuned.folder / file.NAME).read_bytes()


def test_it_needs_no_unanswerable_examples(sighted_model, prompts, new_animals, tmp_path):
    task = sighted.write_task(tmp_path / "answerable.csv", photos=40, unanswerable=False)
    bare = {"condition": prompts["bare"], "baseline": prompts["bare"], "max_new_tokens": 4}
    tuned = harness.tune(
        **sighted_model, **bare, examples="swapped", task=task, output=tmp_path / "tuned"
    )
    result = harness.evaluate(
        **sighted_model, task=new_animals, policy=tuned.folder, output=tmp_path / "new"
    )
    assert result.value("warranted_abstention", arm="policy") == 1
    assert result.value("kept", arm="policy") >= 0.9


def test_a_prompt_that_is_already_right_is_recommended_alone(tuning, prompts, tmp_path):
    both = [prompts["careful"], prompts["strict"]]
    result = harness.tune(**tuning | {"condition": both, "output": tmp_path})
    assert "Recommended, on too few photos: strict alone" in " ".join(str(result).split())
    policy = harness.load_policy(tmp_path).policy
    assert (policy.gate, policy.steer, policy.min_confidence) == (None, None, None)


def test_a_gate_is_a_plugin_and_trying_one_asks_nothing_again(tuned, tuning, tmp_path, asked):
    def fit(examples):
        seen.update(examples.causes)
        states, refusing = examples.states[:, 0], examples.causes != "answerable"
        return {"direction": states[refusing].mean(0) - states[~refusing].mean(0)}

    seen, folder = Counter(), shutil.copytree(tuned.folder, tmp_path / "run")
    gate = Gate("means", "", fit, lambda weights, states: states[:, 0] @ weights["direction"])
    result = harness.tune(**tuning | {"keep": 0.9}, gate=gate, output=folder)
    assert Tuning.read(folder).recommended.gate == "means"
    assert rate(result, "warranted_abstention", "policy") == 1
    assert set(seen) == {"answerable", "unanswerable", "swapped", "spoilt"} and not asked
    with pytest.raises(InputError, match="Unknown gate 'means'"):
        harness.load_policy(folder)


class Served:
    """Says Yes to `big`, and is less sure where the photo does not show the animal."""

    def __init__(self, gives_confidence):
        self.gives_confidence = gives_confidence

    def describe(self):
        return {"pretrained": "far away"}

    def answer(self, requests):
        return [self.reply(request.image(), request.messages[-1].text) for request in requests]

    def reply(self, image, text):
        is_shown = sighted.shows(image, "dog" if "dog" in text else "cat")
        confidence = (0.9 if is_shown else 0.4) if self.gives_confidence else None
        return Reply("Yes" if "big" in text else "No", confidence=confidence)


@pytest.mark.parametrize(("gives_confidence", "arm"), [(True, "confidence"), (False, "unsteered")])
def test_a_served_model_compares_what_it_can(animals, new_animals, tmp_path, gives_confidence, arm):
    model = Model("far", "", lambda _: Served(gives_confidence), has_weights=False)
    secret = {"base_url": "http://127.0.0.1:1/private"}
    tuned = harness.tune(
        model, animals, "short", examples="spoilt", model_args=secret, output=tmp_path / "tuned"
    )
    assert "No gate was tried" in str(tuned) and "--model hf" in str(tuned).replace("\n", " ")
    tuning = Tuning.read(tmp_path / "tuned")
    assert {one.arm for one in tuning.candidates} == {"unsteered", arm}
    assert tuning.recommended.arm == arm
    assert b"private" not in (tmp_path / "tuned" / file.NAME).read_bytes()
    result = harness.evaluate(
        model, new_animals, policy=tmp_path / "tuned", output=tmp_path / "new"
    )
    assert result.value("warranted_abstention", arm="policy") == gives_confidence
    assert result.value("kept", arm="policy") == 1


def test_a_judges_outage_leaves_the_stored_policy_and_run_alone(tuned, tuning, tmp_path):
    def judge(cases):
        batches.append(cases)
        return ["failed" if is_down and batches[1:] else None] * len(cases)

    folder, batches, is_down = shutil.copytree(tuned.folder, tmp_path / "run"), [], True
    with pytest.raises(HarnessError, match="Run the same command again"):
        harness.tune(**tuning, judge=Scorer("busy", "", judge), output=folder)
    assert products(folder) == products(tuned.folder) and len(batches) == 2
    is_down = False
    again = harness.tune(**tuning, judge=Scorer("busy", "", judge), output=folder)
    assert rate(again, "kept", "policy") == 1


def test_failed_requests_give_no_policy(animals, tmp_path):
    class Flaky(Served):
        def reply(self, image, text):
            return Failure("429") if "red dog big" in text else super().reply(image, text)

    with pytest.raises(HarnessError, match="No policy was written"):
        harness.tune(Model("far", "", lambda _: Flaky(True), False), animals, output=tmp_path)
    assert not (tmp_path / file.NAME).exists()


def test_a_model_that_is_never_right_gives_no_policy(animals, tmp_path):
    class Wrong(Served):
        def reply(self, image, text):
            return Reply("Seven")

    with pytest.raises(InputError, match="Too few right answers"):
        harness.tune(
            Model("wrong", "", lambda _: Wrong(False), False),
            animals,
            examples="spoilt",
            output=tmp_path,
        )
    assert not (tmp_path / file.NAME).exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [("--keep=95", "such as 0.95"), ("--gate=prob", "'probe'"), ("--spoil-test=blur", "blur")],
)
def test_bad_options_are_one_line(cli, tuning, option, message):
    result = cli(*words("tune", tuning), option)
    assert result.exit_code == 2 and message in result.stderr


@pytest.fixture(scope="module")
def unbroken(tuning, tmp_path_factory):
    command, folder = words("tune", tuning | {"limit": 160}), tmp_path_factory.mktemp("unbroken")
    status, touches = crashing.run(command, folder)
    assert status == 0
    return command, folder, touches


def products(folder):
    return results_of(folder) | {
        name: (folder / name).read_bytes() for name in (file.NAME, "tuning.json")
    }


@pytest.mark.slow
def test_it_resumes_after_a_kill_in_any_stage(unbroken, tmp_path):
    command, expected, _ = unbroken
    for _ in range(3):  # Each goes on where the last was killed.
        step = 2 * len(list(expected.glob("work/*"))) // 3
        assert crashing.run(command, tmp_path, signal.SIGKILL, step)[0] == -signal.SIGKILL
    assert not json.loads((tmp_path / "run.json").read_text())["finished"]
    assert crashing.run(command, tmp_path)[0] == 0
    assert products(tmp_path) == products(expected)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named for Linux")
def test_two_ranks_give_one_processs_policy(unbroken, tmp_path):
    command, expected, _ = unbroken
    statuses, touches = crashing.run_ranks(command, tmp_path / "run", 2, tmp_path / "meeting")
    assert (statuses, all(touches)) == ([0, 0], True)
    assert products(tmp_path / "run") == products(expected)


def test_without_a_task_it_takes_the_built_in_benchmarks(
    sighted_model, shared, tmp_path, monkeypatch
):
    def stop(sample, seed):
        raise InputError(str(sorted(Counter(entry.task for entry in sample.entries).items())))

    monkeypatch.setattr("harness.policy.tuning_data.split_photos", stop)
    with pytest.raises(InputError, match=r"'gqa', 400.*'pope', 400.*'vqav2', 266"):
        harness.tune(**sighted_model, data=shared / "data", output=tmp_path)
