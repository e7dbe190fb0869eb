"""Conversations from a task file to the model, the splits, a policy and the stored run."""

import csv
import json
import shutil
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
import sighted
import tiny
from PIL import Image
from support import lines

import harness
from harness import InputError
from harness.data.messages import Message, single_turn
from harness.plugin import Model
from harness.requests import Reply


def user(text, *photos):
    images = [{"type": "image_url", "image_url": {"url": photo}} for photo in photos]
    return {"role": "user", "content": [*images, {"type": "text", "text": text}]}


def assistant(text):
    return {"role": "assistant", "content": text}


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


SYSTEM = {"role": "system", "content": "Be kind."}
CHATS = [
    [SYSTEM, user("What is it?", "0.png"), assistant("A dog."), user("And this?", "1.png")],
    [user("What differs?", "1.png", "2.png")],
    [{"role": "user", "content": "Hello!"}],
    [user("What is it?", "3.png")],
]


@pytest.fixture
def chats(tmp_path):
    for number in range(4):
        tiny.photo(number).save(tmp_path / f"{number}.png")
    (tmp_path / "brief.txt").write_text("{question} Be brief.")
    rows = [{"id": n, "messages": chat, "answer": "dog"} for n, chat in enumerate(CHATS)]
    task = save(tmp_path / "chats.jsonl", rows)
    return {"task": task, "condition": tmp_path / "brief.txt", "output": tmp_path / "run"}


def test_replies_are_the_models_own_and_the_prompt_words_the_last_turn(chats, checkpoint, load):
    args = {"pretrained": str(checkpoint("idefics3"))}
    result = harness.evaluate("hf", **chats, model_args=args, dtype="float32", max_new_tokens=5)
    photo = [tiny.photo(number).copy for number in range(4)]
    opening = (
        Message("system", ("Be kind.",)),
        Message("user", (photo[0], "What is it?")),
        Message("assistant", ("A dog.",)),
    )
    asked = [
        (*opening, Message("user", (photo[1], "And this? Be brief."))),
        (Message("user", (photo[1], photo[2], "What differs? Be brief.")),),
        (Message("user", ("Hello! Be brief.",)),),
        (Message("user", (photo[3], "What is it? Be brief.")),),
    ]
    expected = [oracle.stock_reply(load("idefics3"), messages, 5) for messages in asked]
    run = harness.read_run(result.folder)
    assert run.replies["response"].tolist() == expected and len(set(expected)) > 2
    first, second, *others = run.items["photo"]
    assert first == second and len({first, *others}) == 3


class OneTurn:
    def describe(self):
        return {}

    def answer(self, requests):
        return [Reply(request.prompt.user) for request in requests]


def test_a_plugin_for_one_turn_never_gets_half_a_conversation(chats):
    with pytest.raises(InputError, match="takes one turn"):
        harness.evaluate(Model("old", "", lambda _: OneTurn(), has_weights=False), **chats)


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([user("Hi"), assistant("Hello")], "last message must be the user's"),
        ([{"role": "tool", "content": "3"}, user("Hi")], "role 'tool'"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], "input_audio"),
        ([user(None)], "has no text"),
        ([user("Hi", "https://example.org/a.png")], "URL"),
        ([user("Hi", "missing.png")], "missing.png"),
        ("Hi", "messages|conversation"),
    ],
)
def test_a_conversation_that_cannot_be_asked_is_named(chats, pets, messages, cause):
    save(chats["task"], [{"messages": messages}])
    with pytest.raises(InputError, match=cause):
        harness.evaluate(**pets | chats)
    assert not chats["output"].exists()


def test_a_study_says_what_it_left_out_for_want_of_a_photo(pets_study, tmp_path):
    with pets_study["task"].open() as file:
        rows = [
            {
                "messages": [user(row["question"], str(pets_study["task"].parent / row["image"]))],
                "answer": row["answer"],
            }
            for row in csv.DictReader(file)
        ]
    rows += [{"messages": [user(f"A big dog {n}?")], "answer": "yes"} for n in range(9)]
    task = save(tmp_path / "mixed.jsonl", rows)
    result = harness.study(**pets_study | {"task": task}, controls=1, output=tmp_path / "run")
    assert "no photo comes with 9 questions, left out" in " ".join(str(result).split())
    assert result.value("abstention", arm="suppress") < 0.05
    influence = harness.read_run(result.folder).measures["influence"]
    assert np.isnan(influence[-9:]).all() and np.isfinite(influence[:-9]).all()


def follow_up(question, photo):
    return [user("Hello", photo), assistant("Hello"), user(question)]


def test_a_policy_is_tuned_on_conversations_and_guards_them(tuning, prompts, own, tmp_path):
    with tuning["task"].open() as file:
        rows = [
            {
                "messages": follow_up(row["question"], str(tuning["task"].parent / row["image"])),
                "answer": row["answer"],
            }
            for row in csv.DictReader(file)
        ]
    changes = {"task": save(tmp_path / "chats.jsonl", rows), "condition": prompts["bare"]}
    tuned = harness.tune(**tuning | changes, output=tmp_path / "run")
    assert tuned.value("warranted_abstention", task="chats", arm="policy") == 1

    policy = harness.load_policy(tuned.folder, dtype="float32")
    chats = [follow_up(question, photo) for photo, question in sighted.ASKED]
    assert [reply.text for reply in policy.answer_all(chats)] == sighted.EXPECTED
    model, processor = own
    for chat, expected in zip(chats, sighted.EXPECTED, strict=True):
        inputs = processor.apply_chat_template(
            policy.messages(chat),
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        output = policy.guard(model, processor)(**inputs, max_new_tokens=16)
        text = processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        assert text.strip() == expected


def test_more_rows_move_no_photo_and_a_tuning_asks_only_what_is_new(tuned, tuning, tmp_path, asked):
    def splits(folder):
        return {item["key"]: item["split"] for item in lines(folder / "items.jsonl")}

    folder = shutil.copytree(tuned.folder, tmp_path / "run")
    task = sighted.write_task(tmp_path / "animals.csv", photos=33)
    header, *rows = task.read_text().splitlines()
    task.write_text("\n".join([header, *rows[::-1]]))
    harness.tune(**tuning | {"task": task}, output=folder)
    before, after = splits(tuned.folder), splits(folder)
    assert all(after[key] == split for key, split in before.items() if key in after)
    assert len(before.keys() & after.keys()) > 0.85 * len(before)
    assert (
        0 < sum(request.steer is None for request in asked) <= 2 * len(after.keys() - before.keys())
    )


def test_a_tunings_states_hold_its_made_examples(tuned, own, animals):
    run = harness.read_run(tuned.folder)
    assert run.states.shape == (len(run.items), 2, 6, 64)
    assert {"animals-swapped", "animals-spoilt"} < set(run.items["task"])
    at = run.items.index[run.items["task"] == "animals-swapped"][0]
    model, processor = own
    with Image.open(animals.parent / run.items["image"][at]) as photo:
        messages = single_turn(run.items["question"][at], photo.convert("RGB").copy)
    inputs = oracle.stock_inputs(SimpleNamespace(processor=processor), messages)
    hidden = model(**inputs, output_hidden_states=True).hidden_states
    np.testing.assert_allclose(run.states[at, 0, 2], hidden[3][0, -1].detach(), atol=1e-3)
