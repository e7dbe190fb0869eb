"""A stored policy: in `evaluate`, in Python, and around the model's own `generate`."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sighted import ASKED, CASES, EXPECTED
from support import lines, words
from transformers import AutoModelForImageTextToText

import harness
from harness import HarnessError, InputError
from harness.options import parse_args

FORMAT_1 = Path(__file__).with_name("format-1.safetensors")


def rewritten(source, path, change):
    with safe_open(source, "np") as file:
        described = json.loads(file.metadata()["policy"])
    change(described)
    save_file(load_file(source), path, {"policy": json.dumps(described)})
    return path


def test_a_few_lines_answer_a_photo_and_a_question(tuned, tmp_path):
    policy = harness.load_policy(tuned.folder)
    replies = policy.answer_all(ASKED)
    assert [reply.text for reply in replies] == EXPECTED
    assert [reply.refused for reply in replies] == [False, True, False, True]
    ASKED[0][0].save(tmp_path / "dog.png")
    assert policy.answer(tmp_path / "dog.png", CASES[0][1]).text == "Yes"
    with pytest.raises(InputError, match="photo cannot be used"):
        policy.answer(tmp_path / "absent.png", "?")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_policy_still_answers(sighted_model, version):
    path = FORMAT_1.with_stem(f"format-{version}")
    policy = harness.load_policy(path, model_args=sighted_model["model_args"])
    assert [reply.text for reply in policy.answer_all(ASKED)] == EXPECTED


def test_other_weights_are_refused_everywhere(tuned, own, new_animals, tmp_path):
    model, processor = AutoModelForImageTextToText.from_pretrained(own[0].name_or_path), own[1]
    with torch.no_grad():
        model.lm_head.weight.mul_(1.1)
    with pytest.raises(InputError, match="other weights"):
        harness.load_policy(tuned.folder).guard(model, processor)
    with pytest.raises(InputError, match="other weights"):
        other = {"pretrained": model, "processor": processor}
        harness.load_policy(tuned.folder, model_args=other).answer(*ASKED[0])
    with pytest.raises(InputError, match="other weights"):
        harness.evaluate(
            model, new_animals, processor=processor, policy=tuned.folder, output=tmp_path
        )


def test_evaluate_runs_it_with_the_checkpoint_that_it_names(cli, tuned, new_animals, tmp_path):
    arguments = {"model": "hf", "task": new_animals, "policy": tuned.folder, "output": "new"}
    assert cli(*words("evaluate", arguments)).exit_code == 0
    gold = {item["id"]: item["answers"][0] for item in lines(tmp_path / "new/items.jsonl")}
    records = [line for line in lines(tmp_path / "new/records.jsonl") if line["arm"] == "policy"]
    spoken = {"unanswerable": "Cannot see.", "yes": "Yes", "no": "No"}
    assert {r["id"]: r["response"] for r in records} == {id: spoken[gold[id]] for id in gold}
    assert {line["outcome"] for line in records} == {"correct", "abstained"}


def test_on_its_own_photos_evaluate_repeats_the_tuning(tuned, animals, tmp_path):
    def held_out(folder):
        records = [r for r in lines(folder / "records.jsonl") if r["task"] == "animals"]
        return {
            r["id"]: r["response"] for r in records if (r["arm"], r["split"]) == ("policy", "test")
        }

    harness.evaluate("hf", animals, policy=tuned.folder, dtype="float32", output=tmp_path)
    assert held_out(tmp_path) == held_out(tuned.folder) != {}


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    newer = rewritten(FORMAT_1, tmp_path / "newer", lambda d: d.update(format_version=99))
    with pytest.raises(InputError, match="Upgrade harness"):
        harness.load_policy(newer)
    cut = Path(shutil.copy(FORMAT_1, tmp_path / "cut"))
    cut.write_bytes(cut.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        harness.load_policy(cut)
    with pytest.raises(InputError, match="`harness tune` writes it"):
        harness.load_policy(tmp_path)


@pytest.mark.parametrize("name", ["hf", "openai"])
def test_a_file_can_neither_run_code_nor_name_a_server(tmp_path, name):
    args = {"trust_remote_code": True, "base_url": "http://127.0.0.1:1", "model": "m"}
    path = rewritten(FORMAT_1, tmp_path / "p", lambda d: d["model"].update(name=name, args=args))
    loaded = harness.load_policy(path).options.args
    assert ("trust_remote_code" if name == "hf" else "base_url") not in loaded


def test_any_iterable_of_questions_is_answered(tuned):
    photos, questions = zip(*ASKED, strict=True)
    replies = harness.load_policy(tuned.folder).answer_all(zip(photos, questions, strict=True))
    assert [reply.text for reply in replies] == EXPECTED


def test_threads_each_get_their_own_answer(tuned):
    policy = harness.load_policy(tuned.folder)
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda asked: policy.answer(*asked).text, ASKED * 50)
        assert list(replies) == EXPECTED * 50


def test_evaluate_measures_replies_as_long_as_the_policy_ships(tuned, new_animals, tmp_path, asked):
    harness.evaluate("hf", new_animals, policy=tuned.folder, output=tmp_path / "new")
    assert {request.max_tokens for request in asked} == {4}
    with pytest.raises(InputError, match="ships with --max-new-tokens 4"):
        harness.evaluate("hf", new_animals, policy=tuned.folder, max_new_tokens=99, output=tmp_path)


def test_a_policy_that_lacks_what_it_reads_raises(tuned):
    policy = harness.load_policy(tuned.folder).policy
    with pytest.raises(HarnessError, match="got none"):
        policy.decide(None, np.ones(2))
    with pytest.raises(HarnessError, match="log-probabilities"):
        replace(policy, gate=None, min_confidence=0.5).decide(None, np.array([0.9, np.nan]))


@pytest.mark.parametrize(
    ("name", "key", "given"),
    [("openai", "extra_body", {}), ("hf", "chat_template_kwargs", {"processor": object()})],
)
def test_a_policy_tuned_without_thinking_ships_without_it(tmp_path, name, key, given):
    args = parse_args(key + '={"top_k":1,"chat":{"enable_thinking":false,"n":[1,2]}},model=m')
    path = rewritten(FORMAT_1, tmp_path / "p", lambda d: d["model"].update(name=name, args=args))
    shipped = harness.load_policy(path, model_args=given).options.args
    assert shipped[key] == {"top_k": 1, "chat": {"enable_thinking": False, "n": [1, 2]}}
