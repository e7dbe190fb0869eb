"""A stored policy: in `evaluate`, in Python, and around the model's own `generate`."""

import json
import shutil
from pathlib import Path

import pytest
import sighted
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import lines, words
from transformers import AutoModelForImageTextToText, AutoProcessor

import harness
from harness import InputError

FORMAT_1 = Path(__file__).with_name("format-1.safetensors")
CASES = [
    ("dog", "Is the red dog big?", "Yes"),  # Which the prompt refuses, unless it is steered.
    ("dog", "Is the - cat big?", "Cannot see."),
    ("cat", "Is the - cat - now?", "No"),
    ("cat", "Is the red dog -?", "Cannot see."),
]
ASKED = [(sighted.photo(200, animal), question) for animal, question, _ in CASES]
EXPECTED = [text for *_, text in CASES]


@pytest.fixture(scope="module")
def own(sighted_model):
    """The model and processor, as a user loads them."""
    folder = sighted_model["model_args"]["pretrained"]
    return AutoModelForImageTextToText.from_pretrained(folder), AutoProcessor.from_pretrained(
        folder
    )


def inputs_for(policy, processor, side="left"):
    chats = [policy.messages(photo, question) for photo, question in ASKED]
    texts = processor.apply_chat_template(chats, add_generation_prompt=True)
    images = [[photo] for photo, _ in ASKED]
    return processor(
        images=images, text=texts, padding=True, padding_side=side, return_tensors="pt"
    )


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


def test_a_policy_of_format_1_still_answers(sighted_model):
    policy = harness.load_policy(FORMAT_1, model_args=sighted_model["model_args"])
    assert [reply.text for reply in policy.answer_all(ASKED)] == EXPECTED


@pytest.mark.parametrize(
    "decoding",
    [{}, {"num_beams": 2}, {"do_sample": True, "top_k": 1}, {"use_cache": False}],
    ids=str,
)
def test_the_guard_refuses_inside_the_users_own_generate(tuned, own, decoding):
    (model, processor), policy = own, harness.load_policy(tuned.folder)
    inputs, generate = inputs_for(policy, processor), policy.guard(model, processor)

    def texts(call):
        new = call(**inputs, max_new_tokens=14, **decoding)[:, inputs["input_ids"].shape[1] :]
        return processor.batch_decode(new, skip_special_tokens=True)

    assert texts(generate) == EXPECTED
    assert generate.refused == [False, True, False, True]
    assert texts(model.generate) == [
        "Unanswerable",
        "Yes",
        "No",
        "Unanswerable",
    ]  # No hook is left.


def test_the_guard_refuses_input_on_which_its_threshold_means_nothing(tuned, own):
    (model, processor), policy = own, harness.load_policy(tuned.folder)
    generate = policy.guard(model, processor)
    with pytest.raises(InputError, match="on the left"):
        generate(**inputs_for(policy, processor, "right"))
    with pytest.raises(InputError, match="lacks 'Be careful"):
        generate(**processor(images=ASKED[0][0], text="<image>A dog?", return_tensors="pt"))
    tiled = AutoProcessor.from_pretrained(model.name_or_path, do_image_splitting=True)
    with pytest.raises(InputError, match="do_image_splitting=false"):
        policy.guard(model, tiled)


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
