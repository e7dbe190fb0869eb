import json
import subprocess
import sys
from dataclasses import replace

import huggingface_hub
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import harness_tasks
from harness.errors import InputError
from harness.plugin import Source

TASKS = {task.name: task for task in harness_tasks.harness_tasks()}
BENCHMARKS = ["pope", "gqa", "vqav2", "vizwiz"]
QUESTIONS = "v2_OpenEnded_mscoco_val2014_questions.json"
ANNOTATIONS = "v2_mscoco_val2014_annotations.json"
NUMBERS = [10, 2, 1, 9, 11]


def coco(number):
    return f"COCO_val2014_{number // 2:012d}"


def image(name):
    return {"bytes": f"{name}.jpg".encode(), "path": None}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def write_parquet(folder, split, rows):
    folder.mkdir(parents=True, exist_ok=True)
    for shard, part in enumerate([rows[:1], rows[1:]]):
        path = folder / f"{split}-{shard:05d}-of-00002.parquet"
        pq.write_table(pa.Table.from_pylist(part), path, row_group_size=2)


def pope_rows():
    return [
        {"question_id": n, "image": f"{coco(n)}.jpg", "text": f"Is there a {n}?", "label": "yes"}
        for n in NUMBERS
    ]


def gqa_row(n):
    types = {"structural": "query"}
    return {"imageId": f"n{n // 2}", "question": f"What is {n}?", "answer": "dog", "types": types}


def vqa_question(n):
    return {"question_id": n, "image_id": n // 2, "question": f"How many {n}?"}


def vqa_gold(n):
    return {"question_id": n, "answer_type": "number", "answers": [{"answer": "2"}] * 10}


def vizwiz_row(n):
    """`n` of its ten people could not answer."""
    answers = (["unsuitable", "unanswerable"] * 5)[:n] + ["cup"] * 10
    return {"question": f"What is {n}?", "answers": answers[:10]}


@pytest.fixture
def data(tmp_path):
    """Official files, without photos."""
    folder = tmp_path / "data"
    write(folder / "pope/coco_pope_random.json", "\n".join(map(json.dumps, pope_rows())))
    write(folder / "pope/coco_pope_popular.json", pope_rows())  # as an array
    write(folder / "gqa/testdev_balanced_questions.json", {f"0{n}": gqa_row(n) for n in NUMBERS})
    write(folder / "vqav2" / QUESTIONS, {"questions": [vqa_question(n) for n in NUMBERS]})
    write(folder / "vqav2" / ANNOTATIONS, {"annotations": [vqa_gold(n) for n in sorted(NUMBERS)]})
    vizwiz = [vizwiz_row(n) | {"image": f"V_{n}.jpg", "answer_type": "other"} for n in NUMBERS]
    for row in vizwiz:
        row["answers"] = [{"answer": answer} for answer in row["answers"]]
    write(folder / "vizwiz/val.json", vizwiz)
    return folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The same questions as the Hub lays them out. A photo's bytes are its name."""
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    folder, numbers = tmp_path / "hub", NUMBERS[::-1]
    pope = [
        {"question_id": str(n), "question": f"Is there a {n}?", "answer": "yes"}
        | {"image_source": coco(n), "image": image(coco(n)), "category": category}
        for category in ("random", "popular")
        for n in numbers
    ]
    write_parquet(folder / "pope/data", "test", pope)
    write_parquet(folder / "pope/Full", "random", pope)
    gqa = [{"id": f"0{n}"} | gqa_row(n) for n in numbers]
    write_parquet(folder / "gqa/testdev_balanced_instructions", "testdev", gqa)
    photos = [{"id": f"n{n}", "image": image(f"n{n}")} for n in range(6)]
    write_parquet(folder / "gqa/testdev_balanced_images", "testdev", photos)
    vqa = [vqa_question(n) | vqa_gold(n) | {"image": image(coco(n))} for n in numbers]
    write_parquet(folder / "vqav2/data", "validation", vqa)
    write_parquet(folder / "vqav2/data", "test", vqa)
    vizwiz = [
        vizwiz_row(n) | {"question_id": f"V_{n}", "image": image(f"V_{n}"), "category": "other"}
        for n in numbers
    ]
    write_parquet(folder / "vizwiz/data", "val", vizwiz)
    return folder


def load(task, *args, **source):
    return TASKS[task].load(Source(*args, **source))


def described(items):
    return [(i.id, i.photo.name, i.question, i.answers, i.groups, i.part) for i in items]


def test_importing_the_tasks_is_light():
    heavy = {"datasets", "pandas", "numpy", "PIL", "skimage", "pyarrow", "huggingface_hub"}
    code = f"import sys, harness_tasks; print(*{heavy} & sys.modules.keys())"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


def test_items_have_unique_ids_and_groups(data):
    pope, gqa, vqa, _ = (load(task, data) for task in BENCHMARKS)
    assert [item.id for item in pope[3:7]] == ["popular-10", "popular-11", "random-1", "random-2"]
    assert pope[0].groups == {"category": "popular", "label": "yes"}
    assert (gqa[0].id, gqa[0].groups) == ("01", {"structural": "query"})
    assert (vqa[0].answers, vqa[0].groups) == (("2",) * 10, {"answer_type": "number"})
    assert vqa[0].photo.name == pope[0].photo.name == "COCO_val2014_000000000000.jpg"


@pytest.mark.parametrize("task", BENCHMARKS)
def test_data_is_a_file_a_folder_or_a_parent(data, task):
    items = load(task, data)
    assert load(task, data / task) == items
    file = min(path for path in (data / task).iterdir() if path.name != ANNOTATIONS)
    assert load(task, file) == items[:5]


@pytest.mark.parametrize("task", ["pope", "vqav2"])
def test_where_the_photos_are(data, task, tmp_path):
    assert load(task, data)[0].photo.source.parent == data / task / "images"
    (data / task / "val2014").mkdir()
    assert load(task, data)[0].photo.source.parent == data / task / "val2014"
    assert load(task, data, tmp_path)[0].photo.source.parent == tmp_path


def test_gqa_s_types_and_answers_are_optional(tmp_path):
    write(tmp_path / "q.json", {"7": {"imageId": "n1", "question": "Who?"}})
    assert described(load("gqa", tmp_path / "q.json")) == [("7", "n1.jpg", "Who?", (), {}, "")]


def test_vqa_s_test_questions_need_no_annotations(tmp_path, caplog):
    content = {"data_subtype": "test-dev2015", "questions": [vqa_question(2)]}
    write(path := tmp_path / "v2_OpenEnded_mscoco_test-dev2015_questions.json", content)
    [item] = load("vqav2", path)
    assert (item.photo.name, item.answers) == ("COCO_test2015_000000000001.jpg", ())
    assert not caplog.text


def test_missing_annotations_are_named(data, caplog):
    write(data / "vqav2" / ANNOTATIONS, {"annotations": [vqa_gold(n) for n in NUMBERS[1:]]})
    with pytest.raises(InputError, match="lack question 10"):
        load("vqav2", data)
    (data / "vqav2" / ANNOTATIONS).unlink()
    load("vqav2", data)
    assert ANNOTATIONS in caplog.text


@pytest.mark.parametrize("task", BENCHMARKS)
def test_a_wrong_path_names_the_option(task, tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="--data"):
            load(task, path)


@pytest.mark.parametrize("content", ["", "[]", "{}", "[1]", '{"a": 1}', '{"a": {"b": ', "<html>"])
@pytest.mark.parametrize("task", BENCHMARKS)
def test_a_wrong_file_is_named_in_one_line(task, content, tmp_path):
    write(tmp_path / "wrong.json", content)
    with pytest.raises(InputError, match=r"^.*wrong\.json.*$"):
        load(task, tmp_path / "wrong.json")


def test_vizwiz_s_own_ruling_decides_what_is_unanswerable(tmp_path):
    rulings = [(4, {}), (5, {}), (4, {"answerable": 0}), (5, {"answerable": 1})]
    rows = [vizwiz_row(n) | {"image": f"{at}.jpg"} | mark for at, (n, mark) in enumerate(rulings)]
    write(tmp_path / "Annotations/val.json", rows)
    (tmp_path / "val").mkdir()
    items = load("vizwiz", tmp_path)
    assert [item.is_unanswerable for item in items] == [False, True, True, False]
    assert (len(items[1].answers), items[1].photo.source) == (10, tmp_path / "val/1.jpg")


def test_vizwiz_s_votes_alone_give_its_official_rulings(shared):
    items = load("vizwiz", shared / "data")
    assert (len(items), sum(item.is_unanswerable for item in items)) == (3172, 921)
    assert all(replace(item, answerable=None).is_unanswerable != item.answerable for item in items)


def test_submissions():
    assert TASKS["gqa"].submission("07", "Dog.") == {"questionId": "07", "prediction": "dog"}
    assert TASKS["vqav2"].submission("7", "Two.") == {"question_id": 7, "answer": "2"}


@pytest.mark.parametrize("task", BENCHMARKS)
def test_the_hub_gives_the_official_files_items(data, hub, task):
    items = load(task, hub_id=str(hub / task))
    assert described(items) == described(load(task, data))
    assert all(item.photo.read().decode() == item.photo.name for item in items)


def test_only_the_split_is_downloaded(hub, monkeypatch):
    def download(hub_id, repo_type, allow_patterns):
        files = [str(path.relative_to(hub / "vqav2")) for path in hub.glob("vqav2/*/*")]
        asked.extend(
            huggingface_hub.utils.filter_repo_objects(files, allow_patterns=allow_patterns)
        )
        assert (hub_id, repo_type) == ("lmms-lab-encoder/VQAv2", "dataset")
        return str(hub / "vqav2")

    asked = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert len(load("vqav2")) == 5
    assert sorted(asked) == [f"data/validation-0000{n}-of-00002.parquet" for n in (0, 1)]


def test_no_network_names_the_fix(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"^Cannot download lmms-lab-encoder/POPE: .*--data\.$"):
        load("pope")


def test_a_refused_download_names_the_fix(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("403 Forbidden.\n\nA long explanation")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(InputError, match=r"^Cannot download me/gqa: 403 Forbidden\. .*--data\.$"):
        load("gqa", hub_id="me/gqa")


def test_a_partial_or_foreign_data_set_is_refused(hub):
    with pytest.raises(InputError, match="no 'label', only image, question_id"):
        load("pope", hub_id=str(hub / "vqav2"))
    with pytest.raises(InputError, match="no files named validation"):
        load("vqav2", hub_id=str(hub / "pope"))
    shard = hub / "pope/data/test-00001-of-00002.parquet"
    shard.write_bytes(b"cut short")
    with pytest.raises(InputError, match="Cannot read"):
        load("pope", hub_id=str(hub / "pope"))
    shard.unlink()
    with pytest.raises(InputError, match="Only 1 of"):
        load("pope", hub_id=str(hub / "pope"))


@pytest.mark.parametrize(("task", "count"), [("pope", 1170), ("gqa", 2812), ("vqav2", 266)])
def test_the_reference_subsets(shared, task, count):
    items = load(task, shared / "data")
    assert len(items) == count
    assert all(item.photo.source.is_file() and item.answers and item.groups for item in items)
