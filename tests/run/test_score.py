"""`harness score` on other tools' files, and on several models' at once."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from support import lines

import harness
from harness import InputError
from harness.answers.grouping import answering, by_model, standing_alone
from harness.options import Options
from harness.plugin.registry import Registry
from harness.run.lookup import find_tasks, tasks_to_score
from harness.store.run import Run

FILES = Path(__file__).parents[1] / "data/files"
"""inspect-ai 0.3.299 wrote its logs there with a mock model. Their events are left out."""
QUESTIONS = [{"id": n, "question": f"What is {n}?", "answer": "cafe"} for n in range(1, 5)]


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        pd.DataFrame(rows).to_excel(path, index=False)
    elif path.suffix == ".csv":
        pd.DataFrame(rows).to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def replies(text, ids=(1, 2, 3, 4), **more):
    return [{"question_id": id, "text": text, **more} for id in ids]


def accuracies(result):
    rows = result.to_frame().query("metric == 'accuracy' and group == 'all'")
    return dict(zip(rows["model"], rows["value"], strict=True))


def result_files(*paths, task=None, **args):
    """What is read, without the cost of a report."""
    tasks = tasks_to_score(task, paths, Options(task_args=args), Registry())
    return answering(paths, tasks) if task else standing_alone(paths, tasks)[1]


def said(*paths, **options):
    return [answer.reply.text for answer in result_files(*paths, **options)]


def models(*paths, **options):
    return list(by_model(result_files(*paths, **options)))


def outcomes(folder):
    return [line["outcome"] for line in lines(folder / "records.jsonl")]


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save(tmp_path / "questions.csv", QUESTIONS)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx"])
@pytest.mark.parametrize("column", ["output", "Prediction", "model answer", "text"])
@pytest.mark.parametrize("with_task", [False, True])
def test_the_reply_is_found_beside_the_gold(task, tmp_path, suffix, column, with_task):
    path = save(tmp_path / f"a.{suffix}", [row | {column: "A bank"} for row in QUESTIONS])
    assert said(path, task=task if with_task else None) == ["A bank"] * 4


@pytest.mark.parametrize("with_task", [False, True])
def test_gold_is_never_taken_for_the_reply(task, tmp_path, with_task):
    given = task if with_task else None
    odd = save(tmp_path / "a.jsonl", [row | {"mine": "A bank"} for row in QUESTIONS])
    for path in (task, save(tmp_path / "copy.xlsx", QUESTIONS), odd):
        with pytest.raises(InputError, match="reply=COLUMN"):
            said(path, task=given)
    assert said(odd, task=given, reply="mine") == ["A bank"] * 4


def test_llava_s_question_file_is_not_taken_for_its_answers(task, tmp_path):
    rows = [{"question_id": q["id"], "text": f"{q['question']}\nBe brief."} for q in QUESTIONS]
    with pytest.raises(InputError, match="own questions"):
        said(save(tmp_path / "a.jsonl", rows), task=task)


def test_answer_is_the_reply_in_a_submission_or_where_it_is_not_the_gold(task, tmp_path):
    perfect = [{"question_id": q["id"], "answer": "cafe"} for q in QUESTIONS]
    assert said(save(tmp_path / "a.json", perfect), task=task) == ["cafe"] * 4
    mixed = [*QUESTIONS[:3], QUESTIONS[3] | {"answer": "bank"}]
    assert said(save(tmp_path / "a.json", mixed), task=task)[3] == "bank"
    *_, last = result_files(save(tmp_path / "a.json", [row | {"gt": "shop"} for row in mixed]))
    assert (last.reply.text, last.item.answers) == ("bank", ("shop",))


def test_a_file_without_questions_asks_for_its_task(tmp_path, task, caplog):
    path = save(tmp_path / "a.jsonl", replies("x", [1], prompt="What is 1?"))
    with pytest.raises(InputError, match="--task"):
        said(path)
    assert said(path, task=task) == ["x"]
    assert "3 of 4 questions" in caplog.text


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"llava/a.jsonl": replies("x"), "qwen/a.jsonl": replies("x")}, ["llava/a", "qwen/a"]),
        ({"a.jsonl": replies("x"), "b.jsonl": replies("x")}, ["a", "b"]),
        ({"v1.5/a.jsonl": replies("x", [1]), "v1.5/b.jsonl": replies("x", [2])}, ["v1.5"]),
        ({"a.jsonl": replies("x", model_id="m") + replies("x", model_id="n")}, ["m", "n"]),
        ({"a.json": [{"model": "m", "results": replies("x")}]}, ["m"]),
        ({f"{n}/a.jsonl": replies("x", [n], model_id="m") for n in (1, 2)}, ["m"]),
        (
            {f"{run}/{n}.jsonl": replies("x", [n], model_id="m") for run in "ab" for n in (1, 2)},
            ["m (a)", "m (b)"],
        ),
    ],
)
def test_two_models_never_merge_and_one_model_s_files_join(task, tmp_path, files, expected):
    paths = [save(tmp_path / name, rows) for name, rows in files.items()]
    assert models(*paths, task=task) == expected
    with pytest.raises(InputError, match="twice"):
        harness.score(task, [*paths, paths[0]])


def test_files_that_share_no_question_ask_for_their_model_s_name(task, tmp_path):
    paths = [save(tmp_path / f"{n}/a.jsonl", replies("x", [n])) for n in (1, 2)]
    with pytest.raises(InputError, match=r"1/a and 2/a answer none.*model=NAME"):
        models(*paths, task=task)
    assert models(*paths, task=task, model="llava") == ["llava"]


def test_namesakes_stay_apart_in_one_command_and_in_a_joined_report(task, tmp_path):
    llava = save(tmp_path / "llava/answers.jsonl", replies("cafe", condition="short"))
    qwen = save(tmp_path / "qwen/answers.jsonl", replies("bank", condition="cautious"))
    assert accuracies(harness.score(task, [llava, qwen])) == {"llava/answers": 1, "qwen/answers": 0}
    joined = harness.make_report([harness.score(task, path).folder for path in (llava, qwen)])
    assert accuracies(joined) == {"answers (llava)": 1, "answers (qwen)": 0}


def test_a_question_that_one_model_lacks_is_failed_and_the_rest_are_paired(task, tmp_path):
    whole = save(tmp_path / "a.jsonl", replies("cafe"))
    result = harness.score(task, [whole, save(tmp_path / "b.jsonl", replies("bank", [1, 2, 3]))])
    assert outcomes(result.folder / "2-b") == ["incorrect"] * 3 + ["failed"]


@pytest.mark.parametrize("id", ["id", "plate"])
def test_a_column_model_names_models_only_if_they_share_questions(tmp_path, id):
    cars = [{id: n, "question": "Q?", "answer": n, "model": f"car {n}", "reply": "x"} for n in "12"]
    with pytest.raises(InputError, match="model=NAME"):
        models(path := save(tmp_path / "a.csv", cars))
    assert models(path, model="llava") == ["llava"]
    both = [row | {"model": model, "reply": "x"} for model in "mn" for row in QUESTIONS]
    assert models(save(tmp_path / "a.csv", both)) == ["m", "n"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("generation_column.jsonl", {"a": "correct"}),
        ("keyed_by_id.json", {"q1": "correct", "q2": "incorrect"}),
        ("keyed_by_split.json", {"v1": "correct"}),
        ("one_missing_reply.jsonl", {"a": "correct", "b": "failed"}),
        ("one_odd_options_row.jsonl", {"a": "correct", "b": "correct"}),
        ("inspect_trees.eval", {"1": "correct", "2": "correct"}),
    ],
)
def test_files_as_their_tools_write_them(tmp_path, name, expected):
    records = lines(harness.score(answers=FILES / name, output=tmp_path).folder / "records.jsonl")
    assert {line["id"]: line["outcome"] for line in records} == expected


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"question": None}, "no 'question'"),
        ({"answer": {"a": [1]}}, "an answer is not text"),
        ({"options": "oak"}, "'options' is not a list"),
        ({"image": {"path": 1}}, "the image is no photo"),
    ],
)
def test_one_odd_cell_fails_its_row_alone(tmp_path, caplog, odd, cause):
    rows = [row | {"reply": "x"} | (odd if row["id"] == 2 else {}) for row in QUESTIONS]
    answers = result_files(save(tmp_path / "a.jsonl", rows))
    assert [bool(answer.reply.failure) for answer in answers] == [False, True, False, False]
    assert f"line 2: {cause}" in caplog.text


def test_splits_are_groups_and_hidden_gold_is_none(tmp_path, caplog):
    golds = {"val": "(A)", "test": "hidden"}
    splits = {s: [{"idx": s, "answer": gold, "prediction": "(A)"}] for s, gold in golds.items()}
    items = [answer.item for answer in result_files(save(tmp_path / "a.json", [splits]))]
    assert [(i.groups["split"], bool(i.answers)) for i in items] == [("val", True), ("test", False)]
    assert "question=COLUMN" in caplog.text


@pytest.mark.parametrize("name", ["inspect_boats.eval", "inspect_boats.json"])
def test_inspect_s_logs(name):
    boats, sail, oars, mast, who = result_files(FILES / name)
    assert (boats.model, boats.task, boats.item.groups) == (
        "mockllm/model",
        "boats",
        {"topic": "count"},
    )
    assert boats.reply.text.endswith("There are 3 boats.")
    assert (sail.item.question, sail.item.answers) == (
        "What colour is the sail?",
        ("red", "crimson"),
    )
    assert sail.reply.text == "Blue"
    assert "server down" in oars.reply.failure
    assert (mast.reply.truncated, who.reply.refused, sail.reply.truncated) == (True, True, False)
    photos = [answer.item.photo.name for answer in (boats, sail, oars, mast, who)]
    assert photos[0] == photos[1] != photos[2] == photos[3] != photos[4] == ""


def test_inspect_s_epochs_are_conditions_and_its_log_matches_a_task(tmp_path):
    trees = [{"question": f"Which {word}?", "answer": "B"} for word in ("tree", "wood", "bush")]
    answers = result_files(FILES / "inspect_trees.eval", task=save(tmp_path / "q.csv", trees))
    asked = {(answer.item.id, answer.cell.condition) for answer in answers}
    assert asked == {(id, condition) for id in "12" for condition in ("answers", "epoch 2")}


def test_inspect_s_older_interrupted_and_damaged_archives(tmp_path):
    [log] = lines(FILES / "inspect_boats.json")
    with zipfile.ZipFile(path := tmp_path / "a.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": log["eval"]}))
        archive.writestr("samples/2_epoch_1.json", json.dumps(log["samples"][1]))
    assert said(path) == ["Blue"]
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="not a whole log"):
        said(path)


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("ChartQA_TEST", "relaxed accuracy"),
        ("docvqa_val", "ANLS"),
        ("MMBench_DEV_EN", "circular"),
        ("MME", "groups of questions"),
        ("MME-RealWorld", ""),
        ("summer", ""),
    ],
)
def test_a_benchmark_s_own_measure_is_its_task_s_caveat(tmp_path, name, measure):
    [named] = find_tasks(save(tmp_path / f"{name}.csv", QUESTIONS), Options(), Registry())
    assert measure in named.task.caveat
    assert bool(measure) == bool(named.task.caveat)


def test_the_report_names_the_measure_beside_the_missing_photos(tmp_path):
    path = save(tmp_path / "20260101_1200_samples_chartqa.jsonl", sample_logs())
    report = (harness.score(answers=path, output=tmp_path / "out").folder / "report.md").read_text()
    assert "relaxed accuracy" in report
    assert "resampled alone" in report


def test_vizwiz_s_ruling_and_its_vqa_score_survive_the_store(task, tmp_path):
    votes = [{"answer": answer} for answer in ["unanswerable"] * 2 + ["cup"] * 8]
    rows = [
        {"image": f"{n}.jpg", "question": "What is it?", "answers": votes, "answerable": n}
        for n in (0, 1)
    ]
    said = save(
        tmp_path / "a.json", [{"image": r["image"], "answer": "Unanswerable"} for r in rows]
    )
    result = harness.score("vizwiz", said, data=save(tmp_path / "val.json", rows))
    items = Run.open(result.folder).item_objects.values()
    assert [item.is_unanswerable for item in items] == [True, False]
    assert result.value("accuracy") == pytest.approx(0.6)


def test_a_scored_file_joins_an_evaluation_of_its_items(pets, tmp_path):
    run = harness.evaluate(**pets | {"condition": "short"}, output=tmp_path / "run")
    rows = [{"id": line["id"], "text": "No"} for line in lines(run.folder / "records.jsonl")]
    path = save(tmp_path / "other.jsonl", rows[::-1])
    scored = harness.score(pets["task"], path, output=tmp_path / "scored")
    joined = harness.make_report([run.folder, scored.folder], output=tmp_path / "joined")
    assert accuracies(joined) == accuracies(run) | accuracies(scored)


def sample_logs(instruction="Be brief.", **more):
    return [
        {"doc_id": n, "target": "B", "filtered_resps": ["B"], "exact_match": 1.0}
        | {"input": f"What is {n}?\nA. bank\nB. cafe\n{instruction}", **more}
        for n in range(3)
    ]


def test_two_sample_logs_with_other_wording_are_paired(tmp_path):
    first = save(tmp_path / "x/20260101_1200_samples_ai2d.jsonl", sample_logs())
    second = save(tmp_path / "y/20260102_1200_samples_ai2d.jsonl", sample_logs("Be careful."))
    save(tmp_path / "x/20260101_1200_results.json", [{"model_name": "org/llava"}])
    answers = result_files(first, second)
    ours, theirs = answers[:3], answers[3:]
    assert (ours[0].task, theirs[0].task, ours[0].model) == ("ai2d", "ai2d", "org/llava")
    assert [a.item for a in ours] == [a.item for a in theirs]
    assert ours[0].item.text == "What is 0?\nA. bank\nB. cafe"
    assert not ours[0].item.groups


def test_an_older_log_gives_its_documents_gold_and_photo(tmp_path):
    log = {"doc_id": 0, "doc": {"image_id": "7", "answers": ["cafe"] * 10}, "target": "answer"}
    log |= {"arguments": [["What is it?", 0]], "resps": [["Cafe"]], "filtered_resps": ["Cafe"]}
    [answer] = result_files(save(tmp_path / "textvqa.json", [{"args": {}, "logs": [log]}]))
    assert (answer.reply.text, answer.item.question) == ("Cafe", "What is it?")
    assert (answer.item.answers, answer.item.photo.name) == (("cafe",) * 10, "7")


def test_a_log_s_lost_gold_and_likelihoods_are_not_misread(tmp_path, caplog):
    first, *_ = result_files(save(tmp_path / "a.jsonl", sample_logs(target="answer")))
    assert not first.item.answers
    assert "no gold" in caplog.text
    with pytest.raises(InputError, match="log-likelihoods"):
        said(save(tmp_path / "a.jsonl", sample_logs(filtered_resps=[["1.5", "False"]] * 2)))


def test_questions_without_photos_are_resampled_alone_but_with_their_rotations(task, tmp_path):
    rows = [
        {
            "index": n + turn,
            "question": "Which?",
            "A": "x",
            "B": "y",
            "answer": "A",
            "prediction": p,
        }
        for n, p in enumerate(["A", "B", "Failed to obtain answer via API."])
        for turn in (0, 1_000_000)
    ]
    run = Run.open(harness.score(answers=save(tmp_path / "m_V2/m_V2_Quiz.xlsx", rows)).folder)
    assert list(pd.factorize(run.items["photo"])[0]) == [0, 0, 1, 1, 2, 2]
    assert run.manifest.model["name"] == "m_V2"
    assert "circular" in run.manifest.tasks["Quiz"].caveat
    assert outcomes(run.folder)[::2] == ["correct", "incorrect", "failed"]


def test_copies_of_an_embedded_photo_are_resampled_together(task, tmp_path):
    rows = [row | {"image": b"one" if row["id"] < 4 else b"another"} for row in QUESTIONS]
    pd.DataFrame(rows).to_parquet(tmp_path / "set.parquet")
    result = harness.score(tmp_path / "set.parquet", save(tmp_path / "a.jsonl", replies("x")))
    assert list(pd.factorize(Run.open(result.folder).items["photo"])[0]) == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("Qwen2.5-VL-7B-Instruct_A-OKVQA.xlsx", 88.56),
        ("Qwen2.5-VL-7B-Instruct_TextVQA_VAL.xlsx", 85.39),
        ("20260218_234435_samples_scienceqa_img.jsonl", 69.51),
    ],
)
def test_other_tools_published_scores(shared, tmp_path, name, published):
    result = harness.score(answers=shared / "data/results" / name, output=tmp_path / "out")
    assert 100 * result.value("accuracy") == pytest.approx(published, abs=0.15)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("gpt-4o_MMMU-Pro_cot.jsonl", 1730),
        ("gpt-4o_Vibe-Eval.jsonl", 269),
        ("Qwen2.5-VL-7B-Instruct_MathVista_MINI.xlsx", 1000),
        ("LLaVA-CoT_TextVQA_VAL.xlsx", 1000),
    ],
)
def test_other_published_files_load_whole(shared, name, count):
    answers = result_files(shared / "data/results" / name)
    assert sum(bool(a.reply.text and a.item.answers) for a in answers) == count


def test_llava_s_pope_file_as_published(shared, tmp_path):
    answers, data = shared / "data/results/llava-v1.5-13b_pope.jsonl", shared / "data/scored"
    result = harness.score("pope", answers, data=data, output=tmp_path / "out")
    groups = (f"category={name}" for name in ("adversarial", "popular", "random"))
    f1 = [100 * result.value("f1", model="llava-v1.5-13b", group=group) for group in groups]
    assert f1 == pytest.approx([84.46, 86.25, 87.14], abs=0.005)
