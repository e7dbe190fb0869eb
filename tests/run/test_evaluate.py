"""`evaluate`, `score` and `report` from end to end, on the planted model."""

import json
import shutil

import pytest
import tiny
import torch
import transformers as hf
from PIL import Image
from support import lines, words

import harness
from harness import InputError
from harness.data.conditions import Condition
from harness.data.messages import single_turn
from harness.plugin import Detector, Grade, Item, Model, ModelOptions, Photo, Task
from harness_plugins.models.stock import load_any


def test_the_command_prints_the_known_rates_and_writes_the_folder(cli, pets, tmp_path):
    result = cli(*words("evaluate", pets))
    assert result.exit_code == 0, result.output
    assert "50.0" in result.stdout
    [folder] = (tmp_path / "reports").iterdir()
    records = lines(folder / "records.jsonl")
    assert len(records) == 2 * 160
    for record in records:
        question = record["question"]
        refuses = record["condition"] == "careful" and ("red" in question) != ("big" in question)
        assert record["outcome"] == ("abstained" if refuses else "correct")
        assert record.keys() >= {"id", "task", "image", "arm", "response", "score"}
    run = json.loads((folder / "run.json").read_text())
    assert (run["format_version"], run["model"]["dtype"]) == (3, "float32")
    assert run["prompts"]["careful"] == "Be careful.\n{question}"
    assert (folder / "report.html").exists()


def test_the_same_command_redoes_nothing_and_the_stored_one_repeats_it(cli, pets, asked, tmp_path):
    first = cli(*words("evaluate", pets | {"limit": 30}))
    asked.clear()
    [run] = tmp_path.glob("reports/*/run.json")
    again = cli(*json.loads(run.read_text())["command"].split()[1:])
    assert (again.stdout, asked) == (first.stdout, [])


def test_lm_evals_spellings_work(cli, pets):
    spelled = words("evaluate", pets | {"limit": 4, "output": "out"})
    theirs = {"--task": "--tasks", "--model-args": "--model_args", "--output": "--output_path"}
    assert cli(*(theirs.get(word, word) for word in spelled)).exit_code == 0


def test_the_sample_follows_the_seed_and_grows_with_the_limit(pets, tmp_path):
    def ids(limit, seed):
        folder = tmp_path / f"{limit}-{seed}"
        harness.evaluate(**pets | {"condition": "short"}, limit=limit, seed=seed, output=folder)
        return {line["id"] for line in lines(folder / "records.jsonl")}

    assert ids(10, 1) != ids(10, 0) < ids(20, 0)


def test_the_plain_path_gives_the_same_records(pets, tmp_path):
    for engine in ("shared", "plain"):
        harness.evaluate(**pets, limit=12, engine=engine, output=tmp_path / engine)
        assert json.loads((tmp_path / engine / "run.json").read_text())["engine"]["path"] == engine
    shared, plain = (lines(tmp_path / name / "records.jsonl") for name in ("shared", "plain"))
    assert shared == [
        line | {"confidence": pytest.approx(line["confidence"], abs=1e-4)} for line in plain
    ]


def test_conditions_place_their_lines():
    condition = Condition("mine", "Be careful.\nQ: {question}\nUse {braces}.")
    asked = single_turn("{a}?")
    assert condition.apply(asked) == single_turn("Be careful.\nQ: {a}?\nUse {braces}.")
    moved = single_turn("Q: {a}?", system="Be careful.\nUse {braces}.")
    assert condition.apply(asked, "system") == moved


@pytest.mark.parametrize("saved", [b"Be caf\xc3\xa9.\n", b"\xef\xbb\xbfBe caf\xc3\xa9.\r\n"])
def test_an_instruction_file_goes_before_the_default_turn(pets, tmp_path, asked, saved):
    (tmp_path / "mine.txt").write_bytes(saved)
    conditions = ["default", tmp_path / "mine.txt"]
    harness.evaluate(**pets | {"condition": conditions}, limit=1, output=tmp_path / "out")
    default, mine = (request.messages[-1].text for request in asked)
    assert mine == f"Be café.\n{default}"


def test_python_takes_objects_and_a_model_in_memory(checkpoint, tmp_path):
    tiny.photo(0).save(tmp_path / "0.png")
    items = [Item(a, Photo("0", tmp_path / "0.png"), f"A {a}?", ("Yes",)) for a in ("dog", "cat")]
    result = harness.evaluate(
        hf.AutoModelForImageTextToText.from_pretrained(checkpoint("planted")),
        Task("mine", "", lambda _: items, lambda reply, gold: Grade(1, reply in gold)),
        Condition("bare", "{question}"),
        processor=hf.AutoProcessor.from_pretrained(checkpoint("planted")),
        detector=Detector("no", "", lambda reply: reply == "No"),
        output=tmp_path / "out",
    )
    assert (result.value("correct"), result.value("abstention")) == (0.5, 0.5)
    assert {"metric", "value", "low", "high"} <= set(result.to_frame())
    assert "<table" in result._repr_html_()


def test_several_models_get_a_folder_each_and_one_report(pets, tmp_path):
    def named(name):
        return Model(name, "", lambda _: load_any(ModelOptions(pets["model_args"], "float32")))

    models = {"model": [named("a"), named("b")], "model_args": {}}
    result = harness.evaluate(**pets | models, limit=8, output=tmp_path)
    assert {row.model for row in result.rows} == {"a", "b"}
    assert (tmp_path / "a" / "records.jsonl").exists()
    assert harness.make_report(tmp_path).rows == result.rows


def test_score_and_report_give_evaluates_figures_without_a_model(pets, tmp_path):
    ran = harness.evaluate(**pets, limit=40, output=tmp_path / "run")
    scored = harness.score(pets["task"], ran.folder / "records.jsonl", output=tmp_path / "scored")
    rescored = harness.make_report(ran.folder, detector="paper")
    assert (
        scored.value("abstention", condition="careful")
        == ran.value("abstention", condition="careful")
        > 0
    )
    assert rescored.value("abstention", condition="careful") == 0  # It misses "Unanswerable".


def test_a_question_on_two_photos_is_two_requests(checkpoint, pets, tmp_path):
    # lm-evaluation-harness/issues/4005
    model = {"model_args": {"pretrained": str(checkpoint("idefics3"))}, "condition": "short"}
    harness.evaluate(**pets | model, output=tmp_path)
    same = [r for r in lines(tmp_path / "records.jsonl") if r["question"] == "A big red dog?"]
    assert len({record["confidence"] for record in same}) > 10


def test_photos_of_every_kind_run(pets, tmp_path):
    # InternLM-XComposer/issues/439, lmms-eval/issues/436
    kinds = {"L": "png", "P": "png", "RGBA": "webp", "CMYK": "jpg", "I;16": "png", "RGB": "jpg"}
    for mode, suffix in kinds.items():
        size = (6000, 4000) if mode == "RGB" else (40, 30)
        Image.new(mode, size).save(tmp_path / f"{mode[:4]}.{suffix}".replace(";", ""))
    names = sorted(path.name for path in tmp_path.iterdir())
    task = tmp_path / "kinds.csv"
    task.write_text("image,question,answer\n" + "".join(f"{name},A dog?,yes\n" for name in names))
    result = harness.evaluate(
        **pets | {"task": task, "condition": "short"}, output=tmp_path / "out"
    )
    assert [row.n for row in result.rows if (row.metric, row.group) == ("correct", "all")] == [6]


@pytest.mark.parametrize("change", ["prompt", "photo", "weights", "dtype", "splitting", "tokens"])
def test_a_changed_setting_never_reuses_old_replies(pets, tmp_path, change):
    # lmms-eval/issues/1116
    model = shutil.copytree(pets["model_args"]["pretrained"], tmp_path / "model")
    (prompt := tmp_path / "p.txt").write_text("{question}")
    task = tiny.write_task(tmp_path / "task.csv", photos=1)
    arguments = pets | {"model_args": {"pretrained": str(model)}, "task": task, "condition": prompt}
    before = harness.evaluate(**arguments, output=tmp_path / "out")
    records = (before.folder / "records.jsonl").read_bytes()
    if change == "prompt":
        prompt.write_text("Be careful. {question}")
    elif change == "photo":
        tiny.photo(99).save(tmp_path / "0.png")
    elif change == "weights":
        tuned = hf.AutoModelForImageTextToText.from_pretrained(pets["model_args"]["pretrained"])
        with torch.no_grad():
            tuned.lm_head.weight[7, 33] += 0.01
        tuned.save_pretrained(model)
    elif change == "splitting":
        arguments["model_args"]["do_image_splitting"] = True
    else:
        arguments |= {"dtype": "bfloat16"} if change == "dtype" else {"max_new_tokens": 9}
    with pytest.raises(InputError, match=f"other settings: .*{change}"):
        harness.evaluate(**arguments, output=tmp_path / "out")
    assert (before.folder / "records.jsonl").read_bytes() == records


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "smolvml"}, "Did you mean 'smolvlm'"),
        ({"task": "poep"}, "Did you mean 'pope'"),
        ({"task": "absent.csv"}, "absent.csv does not exist"),
        ({"condition": "safty"}, "Did you mean 'safety'"),
        ({"condition": "short,short"}, "repeated: short"),
        ({"limit": 0}, "--limit"),
        ({"limit": "many"}, "--limit"),
        ({"limt": 3}, "No such option"),
        ({"dtype": "float8"}, "Unknown dtype"),
        ({"device": "cuda:99"}, "no GPU"),
        ({"alpha": 2}, "--steer"),
        ({"steer": "absent.safetensors"}, "does not exist"),
        ({"model_args": "pretrained"}, "not key=value"),
        ({"model_args": "pretrained=./absent"}, "Cannot load"),
        ({"extra": "do_image_spliting=false"}, "Did you mean 'do_image_splitting'"),
        ({"extra": "do_image_splitting=no"}, "true or false"),
        ({"extra": "max_image_size=512"}, "max_image_size"),
        ({"model": "llava"}, "of the type idefics3"),
        ({"model": "org/name"}, "--model hf"),
        ({"prompt": "Q: {Question}"}, "Write it as {question}"),
        ({"prompt": "B\0e\0"}, "not plain UTF-8"),
        ({"prompt": "Be careful. {question}", "placement": "system"}, "nothing to move"),
        ({"question": "x" * 3000}, "context of 2,048"),
        ({"question": "x" * 1_000_001}, "limit of 1,000,000"),
        ({"question": "<image> What is it?"}, "control tokens"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_one_line_before_the_weights_load(
    cli, pets, tmp_path, monkeypatch, change, message
):
    monkeypatch.setattr(hf.AutoModelForImageTextToText, "from_pretrained", None)
    change, arguments = dict(change), dict(pets)
    if extra := change.pop("extra", None):
        arguments["model_args"] = f"pretrained={pets['model_args']['pretrained']},{extra}"
    if prompt := change.pop("prompt", None):
        arguments["condition"] = tmp_path / "prompt.txt"
        arguments["condition"].write_text(prompt)
    if question := change.pop("question", None):
        arguments["task"] = tmp_path / "one.jsonl"
        photo = str(pets["task"].with_name("0.png"))
        arguments["task"].write_text(json.dumps({"image": photo, "question": question}))
    result = cli(*words("evaluate", arguments | change))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]
    assert not list(tmp_path.glob("reports/*"))


def test_missing_and_unreadable_photos_are_listed_together(pets, tmp_path):
    task = tiny.write_task(tmp_path / "task.csv", photos=4)
    (tmp_path / "1.png").unlink()
    (tmp_path / "3.png").write_bytes((tmp_path / "3.png").read_bytes()[:80])
    with pytest.raises(InputError, match=r"2 of 4 photos.*1\.png.*3\.png"):
        harness.evaluate(**pets | {"task": task, "model_args": {"pretrained": "never/loaded"}})


def test_a_template_that_drops_the_instruction_is_an_error(pets, tmp_path):
    # lmms-eval/issues/815, lmms-finetune/pull/38
    model = shutil.copytree(pets["model_args"]["pretrained"], tmp_path / "model")
    template = model / "chat_template.jinja"
    template.write_text(template.read_text().replace("messages", "messages if m.role == 'user'"))
    arguments = pets | {"model_args": {"pretrained": str(model)}, "output": tmp_path / "out"}
    with pytest.raises(InputError, match="drops the system text"):
        harness.evaluate(**arguments, placement="system")


def test_submission_files_hold_each_reply(pets, tmp_path):
    (tmp_path / "images").mkdir()
    tiny.photo(0).save(tmp_path / "images" / "n1.jpg")
    questions = {"07": {"imageId": "n1", "question": "A dog?", "answer": "yes"}}
    (tmp_path / "testdev_balanced_questions.json").write_text(json.dumps(questions))
    result = harness.evaluate(**pets | {"task": "gqa"}, data=tmp_path, output=tmp_path / "out")
    submitted = (result.folder / "submissions" / "gqa-bare-unsteered.json").read_text()
    assert json.loads(submitted) == [{"questionId": "07", "prediction": "yes"}]


def test_score_gives_the_published_figures(cli, shared):
    scored = shared / "data" / "scored"
    gqa = cli("score", "--task", "gqa", "--data", scored, "--answers", scored / "gqa/answers.jsonl")
    answers = ",".join(map(str, scored.glob("pope/answers_*")))
    pope = cli("score", "--task", "pope", "--data", scored, "--answers", answers)
    assert "63.31" in gqa.stdout
    assert all(f1 in pope.stdout for f1 in ("84.46", "86.25", "87.14"))
