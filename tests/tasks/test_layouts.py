"""Data sets as they are published: on the Hub, as Parquet, and as VLMEvalKit's TSV."""

import base64
import io
import json
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
from support import lines

from harness.errors import InputError
from harness.options import Options
from harness.plugin.registry import Registry
from harness.run.lookup import find_tasks

TEN = ["red"] * 8 + ["dark red", "pink"]


def png(number):
    tiny.photo(number).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def photo(number):
    return {"bytes": png(number), "path": "image.png"}


def load(task, **args):
    [named] = find_tasks(task, Options(task_args=args), Registry())
    return named.load()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)


def save(folder, rows, name="data/test-00000-of-00001.parquet"):
    (path := folder / "set" / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


LAYOUTS = {
    "lmms-lab/ChartQA": ({"type": "human_test", "question": "Q?", "answer": "14"}, ("14",), ()),
    "HuggingFaceM4/ChartQA": ({"query": "Q?", "label": ["14"], "human_or_machine": 0}, ("14",), ()),
    "lmms-lab/textvqa": ({"question": "Q?", "answers": TEN, "ocr_tokens": ["a"]}, tuple(TEN), ()),
    "lmms-lab/VQAv2": (
        {"question": "Q?", "multiple_choice_answer": "red"}
        | {"answers": [{"answer": answer, "answer_id": 1} for answer in TEN]},
        tuple(TEN),
        (),
    ),
    "HuggingFaceM4/A-OKVQA": (
        {"question": "Q?", "choices": ["cab", "bus"], "correct_choice_idx": 1},
        ("B",),
        ("cab", "bus"),
    ),
    "lmms-lab/ai2d": ({"question": "Q?", "options": ["x", "y"], "answer": "0"}, ("A",), ("x", "y")),
    "lmms-lab/MMBench": (
        {
            "question": "Q?",
            "hint": "nan",
            "A": "x",
            "B": "y",
            "C": "nan",
            "D": "nan",
            "answer": "B",
        },
        ("B",),
        ("x", "y"),
    ),
    "MMMU/MMMU": (
        {"question": "Q?", "options": "['x', \"y's\"]", "answer": "B", "image_2": None},
        ("B",),
        ("x", "y's"),
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("as_hub", [False, True])
def test_a_layout_needs_no_option(tmp_path, name, as_hub):
    row, gold, choices = LAYOUTS[name]
    column = "image_1" if "image_2" in row else "image"
    path = save(tmp_path, [row | {column: photo(number)} for number in range(3)])
    items = load(f"hub:{tmp_path / 'set'}" if as_hub else path)
    assert [(i.question, i.answers, i.choices) for i in items] == [("Q?", gold, choices)] * 3
    assert [item.photo.read() for item in items] == [png(0), png(1), png(2)]
    assert len({item.photo.name for item in items}) == len({item.id for item in items}) == 3


def test_other_columns_are_named_and_a_slip_is_answered_with_those_that_exist(tmp_path):
    save(tmp_path, [{"Pic": photo(0), "ask": "Q?", "truth": "y", "picks": ["x", "y"]}])
    task, names = f"hub:{tmp_path / 'set'}", {"image": "Pic", "question": "ask", "choices": "picks"}
    [item] = load(task, **names, answer="truth")
    assert (item.text, item.answers) == ("Q?\nA. x\nB. y", ("B",))
    with pytest.raises(InputError, match=r"no column 'question', only 'pic, ask.*question=COLUMN"):
        load(task)
    with pytest.raises(InputError, match="no column 'trut', only 'pic, ask, truth, picks'"):
        load(task, **names, answer="trut")
    with pytest.raises(InputError, match="Did you mean 'split'"):
        load(task, spilt="test")
    with pytest.raises(InputError, match="demo takes no --task-args"):
        load("demo", split="test")


def test_only_the_split_and_config_asked_for_are_read(tmp_path):
    for config in ("en", "cn"):
        for split in ("val", "test"):
            row = {"image": photo(0), "question": f"{config} {split}"}
            save(tmp_path, [row], f"{config}/{split}.parquet")
    files = {c: [{"split": s, "path": f"{c}/{s}.*"} for s in ("test", "val")] for c in ("en", "cn")}
    card = {"configs": [{"config_name": c, "data_files": paths} for c, paths in files.items()]}
    (tmp_path / "set/README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
    (tmp_path / "set/en/test.parquet").write_bytes(b"would fail if it were read")
    task = f"hub:{tmp_path / 'set'}"
    assert load(task, config="en")[0].question == "en val"
    assert load(task, config="cn", split="test")[0].question == "cn test"
    for args, cause in [
        ({}, "configs en, cn"),
        ({"config": "fr"}, "configs en, cn"),
        ({"config": "en", "split": "train"}, "splits test, val"),
        ({"config": "en", "split": "test"}, "Cannot load"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(task, **args)


def test_a_folder_of_photos_with_class_labels(tmp_path):
    import datasets

    (tmp_path / "0.png").write_bytes(png(0))
    table = {"image": [str(tmp_path / "0.png")], "question": ["Q?"], "label": [1]}
    data = datasets.Dataset.from_dict(table).cast_column("image", datasets.Image())
    data = data.cast_column("label", datasets.ClassLabel(names=["cat", "dog"]))
    data.to_parquet(tmp_path / "set/test.parquet")
    [item] = load(f"hub:{tmp_path / 'set'}")
    assert (item.answers, item.photo.read()) == (("dog",), png(0))


def test_a_zipped_folder_of_photos(tmp_path):
    (tmp_path / "set").mkdir()
    with zipfile.ZipFile(tmp_path / "set/test.zip", "w") as archive:
        archive.writestr("all/metadata.csv", "file_name,question\n0.png,Q?\n1.png,R?\n2.png,S?")
        for number in range(2):
            archive.writestr(f"all/{number}.png", png(number))
    *items, missing = load(f"hub:{tmp_path / 'set'}")
    assert [(i.question, i.photo.read()) for i in items] == [("Q?", png(0)), ("R?", png(1))]
    with pytest.raises(OSError, match=r"test\.zip.*2\.png"):
        missing.photo.read()


def test_rows_have_any_number_of_photos_unless_several_are_skipped(tmp_path):
    rows = [{"images": [photo(0)] * count, "question": f"{count}?"} for count in (1, 2, 0)]
    path = save(tmp_path, rows)
    assert [len(item.photos) for item in load(path)] == [1, 2, 0]
    assert [item.question for item in load(path, several="skip")] == ["1?"]


def test_vlmevalkit_s_tsv_holds_each_photo_once(tmp_path):
    large = png(0) + bytes(200_000)  # past the csv module's usual limit on a cell
    table = {
        "index": [0, 1, 2],
        "image": [base64.b64encode(large).decode(), "0", base64.b64encode(png(1)).decode()],
        "question": ["Q?", "R?", "S?"],
        "hint": ["Look left.", None, None],
        "A": ["x", "1", None],
        "B": ["y", "2", None],
        "answer": ["A", "B", str(TEN)],
        "category": ["near", "far", "far"],
    }
    pd.DataFrame(table).to_csv(tmp_path / "Bench.tsv", sep="\t", index=False)
    items = load(tmp_path / "Bench.tsv")
    assert [item.photo.read() for item in items] == [large, large, png(1)]
    assert (items[0].id, items[0].text) == ("0", "Hint: Look left.\nQ?\nA. x\nB. y")
    assert (items[2].answers, items[2].choices) == (tuple(TEN), ())
    assert items[2].groups == {"category": "far"}


@pytest.mark.parametrize(
    "columns",
    [
        {"A": "cat", "B": "big dog", "C": ""},
        {"Option A": "cat", "Option B": "big dog"},
        {"choices": "cat | big dog"},
        {"choices": '["A. cat", "B. big dog"]'},
        {"choices": "['cat' 'big dog']"},  # as NumPy prints a list
    ],
)
def test_choices_as_people_write_them(tmp_path, columns):
    row = {"image": "a.jpg", "question": "Q?", "answer": "B", "label": "pets"} | columns
    pd.DataFrame([row]).to_csv(tmp_path / "q.csv")
    [item] = load(tmp_path / "q.csv")
    assert (item.choices, item.groups) == (("cat", "big dog"), {"label": "pets"})


@pytest.mark.parametrize(
    ("choices", "golds", "expected"),
    [
        ("x|y", "01", "AB"),
        ("x|y", "12", "AB"),
        ("x|y", ["0.0", "1.0"], "AB"),
        ("2|1", "12", "12"),
        ("x|y", "13", None),
    ],
)
def test_gold_that_counts_the_choices(tmp_path, choices, golds, expected):
    rows = "".join(f"a.jpg,Q?,{choices},{gold}\n" for gold in golds)
    (tmp_path / "q.csv").write_text(f"image,question,choices,answer\n{rows}")
    if expected:
        assert "".join(item.answers[0] for item in load(tmp_path / "q.csv")) == expected
    else:
        with pytest.raises(InputError, match="fit no choice"):
            load(tmp_path / "q.csv")


@pytest.mark.parametrize(
    ("choices", "golds"), [("x|y|z", "12"), ("Yes|No", "10"), ("2|3|4|5", "231")]
)
def test_numbers_that_fit_the_choices_two_ways_are_refused(tmp_path, choices, golds):
    rows = "".join(f"a.jpg,Q?,{choices},{gold}\n" for gold in golds)
    (tmp_path / "q.csv").write_text(f"image,question,choices,answer\n{rows}")
    with pytest.raises(InputError, match="fit two ways"):
        load(tmp_path / "q.csv")


@pytest.mark.parametrize(
    "content",
    ['image,question\n"a.jpg, b.JPG",Q?', "image_1,image_2,question\na.jpg,b.jpg,Q?"],
)
def test_two_paths_in_a_row_are_not_taken_for_one(tmp_path, content):
    (tmp_path / "q.csv").write_text(content)
    [item] = load(tmp_path / "q.csv")
    assert [photo.name.lower() for photo in item.photos] == ["a.jpg", "b.jpg"]


def test_a_hub_set_runs_from_the_command_line_with_its_choices_in_the_prompt(
    cli, checkpoint, asked, tmp_path
):
    rows = [
        {"ask": "A dog?", "answer": ["yes"], "choices": None},
        {"ask": "A cat?", "answer": ["yes"] * 2 + ["no"] * 8, "choices": None},
        {"ask": "Which?", "answer": ["1"], "choices": ["cab", "bus"]},
    ]
    save(tmp_path, [row | {"image": photo(number)} for number, row in enumerate(rows)])
    model = ["--model", "hf", "--model-args", f"pretrained={checkpoint('planted')}"]
    task = ["--task", f"hub:{tmp_path / 'set'}", "--task-args", "question=ask,split=test"]
    rest = ["--condition", "short", "--max-new-tokens", "4", "--output", tmp_path / "out"]
    result = cli("evaluate", *model, *task, *rest)
    assert result.exit_code == 0, result.output
    assert any("Which?\nA. cab\nB. bus" in request.messages[-1].text for request in asked)
    items = lines(tmp_path / "out/items.jsonl")
    assert [(item["task"], item["answers"][-1]) for item in items] == [
        ("set-test", gold) for gold in ("yes", "no", "B")
    ]
