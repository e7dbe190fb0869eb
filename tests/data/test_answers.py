import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis.rows import Cell
from harness.answers.result_files import ResultFile
from harness.errors import InputError
from harness.plugin import Item, Photo, Source
from harness.requests import Reply
from harness_tasks import gqa, pope

PHOTO = Photo("a.jpg", Path("a.jpg"))
ITEMS = [Item("7", PHOTO, "Who is it?"), Item("007", PHOTO, "What is it?")]
PARTS = [
    Item(f"{part}-{number}", PHOTO, f"Is there a {thing}?", part=part)
    for part, things in {"popular": ["dog", "car", "cup"], "random": ["dog", "kite"]}.items()
    for number, thing in enumerate(things, 1)
]
F1 = {"adversarial": 84.46, "popular": 86.25, "random": 87.14}


def save(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def llava(*things):
    return [
        {"question_id": number, "text": "Yes"}
        | ({"prompt": f"Is there a {thing}?\nBe brief."} if thing else {})
        for number, thing in enumerate(things, 1)
    ]


def read_answers(paths, items, task):
    return [a for path in paths for a in ResultFile(path, Source()).answers_to(task, items)]


def read(path, items=ITEMS):
    return [(a.item, a.cell, a.reply) for a in read_answers([path], items, "task")]


def ids(paths, items=PARTS):
    return [answer.item.id for answer in read_answers(paths, items, "task")]


@pytest.mark.parametrize(
    "content",
    [
        '{"question_id": 7, "text": "None"}\n{"question_id": "007", "text": ""}',
        '\ufeff{"Question_ID": 7.0, "Text": "None"}\r\n\r\n{"question_id": "007", "text": ""}\r\n',
        '[{"questionId": "7", "prediction": "None"}, {"questionId": "007", "prediction": ""}]',
        '[{"question_id": 7, "answer": "None"},\n {"question_id": "007", "answer": ""}]',
        '{"7": {"output": ["None"]}, "007": {"output": [""]}}',
        '{"7": "None", "007": ""}',
        '{"val": [{"id": 7, "pred": "None"}], "dev": [], "test": [{"id": "007", "pred": ""}]}',
        '{"question": "Who is it?", "text": "None"}\n{"prompt": "What is it?\\nSay.", "text": ""}',
    ],
)
def test_every_format(tmp_path, content):
    (tmp_path / "a.json").write_bytes(content.encode())
    assert read(tmp_path / "a.json") == [
        (ITEMS[0], Cell("answers"), Reply("None")),
        (ITEMS[1], Cell("answers"), Reply("")),
    ]


def test_records_keep_their_conditions_and_arms(tmp_path):
    record = {"task": "task", "id": "7", "condition": "short", "arm": "unsteered", "response": "A"}
    steered = {"arm": "suppress", "layer": 0, "alpha": -1.5, "refused": True, "truncated": True}
    rows = [record, record | steered, record | {"task": "other", "id": "9"}]
    path = save(tmp_path / "records.jsonl", rows)
    assert read(path) == [
        (ITEMS[0], Cell("short"), Reply("A")),
        (
            ITEMS[0],
            Cell("short", "suppress", 0, -1.5),
            Reply("A", truncated=True, refused=True),
        ),
    ]
    with pytest.raises(InputError, match="answers other, task, not third"):
        read_answers([path], ITEMS, "third")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"question_id": n, "text": "x"} for n in (7, 8, 9)], r"3 answers, 2 \(8, 9\) match no"),
        ([{"question_id": 7, "text": "x"}] * 2, r"repeat an earlier one \(7\)"),
        ([{"question_id": 7, "text": "x"}, {"text": "x"}], "line 2: no 'question_id'"),
        ([{"text": "x"}], "line 1: no 'question_id'"),
        ([{"question_id": 7}], "no column 'response'.*reply=COLUMN"),
        ([{"question_id": 7, "text": "Who is it?", "label": "yes"}], "not an answer"),
        ([{"question_id": 7, "output": {"text": "x"}}], "no text in 'output'.*reply=COLUMN"),
        ([[]], "no answers"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        ids([save(tmp_path / "a.jsonl", rows)], ITEMS)


@pytest.mark.parametrize(
    "odd",
    [
        {},
        {"text": None},
        {"text": ["a", "b"]},
        {"text": {"error": 503}},
        {"text": "Failed to obtain answer via API."},
        {"text": "Failed to obtain answer: <class 'RuntimeError'> CUDA out of memory"},
    ],
)
def test_a_row_without_a_reply_is_failed_and_named(tmp_path, caplog, odd):
    path = save(tmp_path / "a.jsonl", [{"id": 7, "text": "Me"}, {"id": "007"} | odd])
    assert [bool(reply.failure) for _, _, reply in read(path)] == [False, True]
    assert "failed: 007 (" in caplog.text


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a.jsonl", llava("dog", "kite")),
        ("popular.jsonl", llava("dog", "kite")),
        ("Answers_Random.jsonl", llava(None, None)),
        ("random/a.jsonl", llava(None, None)),
        ("a.jsonl", [{"question_id": f"random-{n}", "text": "No"} for n in (1, 2)]),
    ],
)
def test_restarting_ids_are_resolved(tmp_path, name, rows):
    assert ids([save(tmp_path / name, rows)]) == ["random-1", "random-2"]


@pytest.mark.parametrize("rows", [llava(None, None), llava(None, None, None), llava("dog")])
def test_ambiguous_ids_say_how_to_fix_them(tmp_path, rows):
    path = save(tmp_path / "a.jsonl", rows)
    with pytest.raises(InputError, match=r"fit several questions.*file's name"):
        ids([path])
    assert ids([path], PARTS[:3])[0] == "popular-1"


def test_prompts_tell_the_files_that_llava_joins_apart(tmp_path):
    numbers = [1, 2, 10_000_001, 10_000_002, 10_000_003]
    rows = llava("dog", "kite", "dog", "car", "cup")
    rows = [row | {"question_id": number} for row, number in zip(rows, numbers, strict=True)]
    assert ids([save(tmp_path / "a.jsonl", rows)]) == [item.id for item in PARTS[3:] + PARTS[:3]]


@pytest.mark.parametrize(("id", "cause"), [(0, "ids of the file's own"), (None, "fit several")])
def test_order_proves_nothing(tmp_path, id, cause):
    items = [Item(id, PHOTO, "What is it?") for id in "ab"]
    rows = [{"question_id": id, "prompt": "What is it?", "text": "x"}] * 2
    with pytest.raises(InputError, match=cause):
        ids([save(tmp_path / "a.jsonl", rows)], items)


def lmms(*asked, **more):
    return [
        {"doc_id": n, "input": f"{question}\nBe brief.", "target": gold, "filtered_resps": ["x"]}
        | more
        for n, question, gold in asked
    ]


def test_a_limited_sample_log_counts_the_task_s_rows_in_their_own_order(tmp_path):
    asked = {
        "9": ("Who?", "man"),
        "30": ("What?", "cup"),
        "2": ("Who?", "boy"),
        "1": ("Who?", "man"),
    }
    questions = {id: {"imageId": id, "question": q, "answer": a} for id, (q, a) in asked.items()}
    items = gqa.load(Source(save(tmp_path / "q.json", [questions]), needs_photos=False))
    path = save(tmp_path / "a.jsonl", lmms((2, "Who?", "boy"), (0, "Who?", "man")))
    assert ids([path], items) == ["2", "9"]
    with pytest.raises(InputError, match="line 1: its gold is not"):
        ids([path], [*items[:2], items[3], items[2]])
    with pytest.raises(InputError, match="without their question"):
        ids([path], [items[1], items[0], *items[2:]])
    assert ids([save(path, lmms((1, "", "cup"), input=None))], items) == ["30"]
    with pytest.raises(InputError, match="its gold is not"):
        ids([save(path, lmms((1, "", "man"), input=None))], items)


def test_a_sample_log_s_own_ids_and_questions_come_before_its_numbers(tmp_path):
    path = save(tmp_path / "a.jsonl", lmms((0, "What is it?", "")))
    assert ids([path], ITEMS) == ["007"]
    alike = [Item(id, PHOTO, "What is it?") for id in "ab"]
    assert ids([save(path, lmms((0, "What is it?", ""), score={"question_id": "b"}))], alike) == [
        "b"
    ]


def test_a_limited_sample_log_of_pope_opens_its_first_category(tmp_path):
    rows = lmms((0, "Is there a dog?", ""), pope_accuracy={"question_id": "1"})
    assert ids([save(tmp_path / "samples_pope.jsonl", rows)]) == ["popular-1"]
    assert ids([save(tmp_path / "samples_pope_random.jsonl", rows)]) == ["random-1"]


def test_a_submission_with_no_ids_is_matched_by_photo(tmp_path):
    items = [Item(id, Photo(f"{id}.jpg", Path()), "What is it?") for id in "abc"]
    rows = [{"image": f"{id}.jpg", "answer": "x"} for id in "ca"]
    assert ids([save(tmp_path / "a.json", rows)], items) == ["c", "a"]


# haotian-liu/LLaVA/issues/626
@pytest.mark.parametrize("items", [PARTS, PARTS[3:]])
def test_mixed_versions_are_named(tmp_path, items):
    with pytest.raises(InputError, match=r"\(2\) have a prompt without their question.*version"):
        ids([save(tmp_path / "random.jsonl", llava("dog", "zebra"))], items)


@given(st.permutations(PARTS), st.text())
def test_order_and_text_are_kept(tmp_path_factory, items, text):
    rows = [{"question_id": item.id, "text": text + item.id} for item in items]
    path = save(tmp_path_factory.getbasetemp() / "a.jsonl", rows)
    expected = [(item, Cell("answers"), Reply(text + item.id)) for item in items]
    assert read(path, PARTS) == expected


def test_llava_s_published_gqa_accuracy(shared):
    folder = shared / "data/scored/gqa"
    answers = read_answers([folder / "answers.jsonl"], gqa.load(Source(folder)), "gqa")
    scores = [gqa.grade(answer.reply.text, answer.item.answers).score for answer in answers]
    assert (sum(scores), len(scores)) == (7963, 12578)


@pytest.mark.parametrize(
    ("data", "categories"),
    [("pope/coco_pope_random.json", ["random"]), ("pope", ["popular"]), ("", list(F1))],
)
def test_llava_s_published_pope_f1(shared, data, categories):
    scored = shared / "data/scored"
    paths = [scored / f"pope/answers_{category}.jsonl" for category in categories]
    counts = Counter(
        (a.item.groups["category"], a.item.answers[0], pope.grade(a.reply.text, ["yes"]).verdict)
        for a in read_answers(paths, pope.load(Source(scored / data)), "pope")
    )
    for category in categories:
        hits = counts[category, "yes", "yes"]
        errors = counts[category, "yes", "no"] + counts[category, "no", "yes"]
        assert round(100 * 2 * hits / (2 * hits + errors), 2) == F1[category]


def test_the_two_releases_of_pope_do_not_mix(shared):
    items = pope.load(Source(shared / "data/pope/coco_pope_random.json"))
    with pytest.raises(InputError, match="version"):
        read_answers([shared / "data/scored/pope/answers_random.jsonl"], items, "pope")
