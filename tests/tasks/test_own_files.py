import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.plugin import Source
from harness_tasks import own

HEADER = ["id", "image", "question", "answer", "topic"]
ROWS = [
    ["007", "photos/café.jpg", "What is left, if anything; or {nothing}?", "None", "food"],
    ["008", "photos/b.png", 'What does the "sign" say?', "NA", "food"],
    ["009", "photos/b.png", "Is it\na dog?", "no", "pets"],
]


def table(rows, **options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


CLEAN = table([HEADER, *ROWS])
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)
FORMS = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": table([HEADER, *ROWS], delimiter=";"),
    "excel-hint.csv": "sep=;\n" + table([HEADER, *ROWS], delimiter=";"),
    "tabs.TSV": table([HEADER, *ROWS], delimiter="\t"),
    "bare-quotes.tsv": table([HEADER, *ROWS], delimiter="\t").replace(
        '"What does the ""sign"" say?"', ROWS[1][2]
    ),
    "quoted.csv": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "header-case.csv": table([[f" {name.upper()} " for name in HEADER], *ROWS]),
    "empty-rows.csv": table([[], HEADER, [], ROWS[0], [""] * 5, *ROWS[1:], [" "]]),
    "title.csv": table([["My image, question and answer list"], [], HEADER, *ROWS]),
    "index.csv": table([["", *HEADER, ""], *([n, *row, ""] for n, row in enumerate(ROWS))]),
    "joined.csv": table([HEADER, ROWS[0]]) + "\ufeff" + table([HEADER, *ROWS[1:]]),
    "backslashes.csv": CLEAN.replace("photos/", ".\\photos\\"),
    "no-break-spaces.csv": CLEAN.replace(" ", "\xa0"),
    "group-case.csv": CLEAN.replace("NA,food", "NA,Food "),
    "clean.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "key-case.jsonl": LINES.replace('"image"', '"Image "').replace('"id"', '"Question ID"'),
    "array.json": json.dumps(OBJECTS, indent=2),
    "by-id.json": json.dumps({row[0]: dict(zip(HEADER[1:], row[1:], strict=True)) for row in ROWS}),
    "wrapped.json": json.dumps({"info": {"year": 2026}, "data": OBJECTS}),
}


def load(folder, name, content, images=None):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return own.load(Source(folder / name, images))


def as_rows(items):
    return [[i.id, i.photo.name, i.question, *i.answers, *i.groups.values()] for i in items]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_result(tmp_path, name):
    items = load(tmp_path, name, FORMS[name])
    assert as_rows(items) == ROWS
    assert items[0].photo.source == tmp_path / "photos/café.jpg"
    assert items[0].groups == {"topic": "food"}


# EleutherAI/lm-evaluation-harness/issues/4005
def test_one_question_on_two_photos_is_two_items(tmp_path, caplog):
    items = load(tmp_path, "q.csv", "image,question\na.jpg,Who?\nb.jpg,Who?\n")
    assert as_rows(items) == [["1", "a.jpg", "Who?"], ["2", "b.jpg", "Who?"]]
    assert "named 'answer'" in caplog.text


def test_a_column_s_second_name_is_a_group_beside_its_first(tmp_path):
    [item] = load(tmp_path, "q.csv", "image,question,answer,problem,gold\na.jpg,Who?,me,blur,no")
    assert (item.answers, item.groups) == (("me",), {"problem": "blur", "gold": "no"})


TURNS = [{"role": "user", "content": "Is it a dog?"}, {"role": "assistant", "content": "Yes."}]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("conversations", [{"from": "human", "value": "Hello."}]),
        ("sys_msg", "Be brief."),
        ("chat_history", "User: Is it a dog?"),
        ("earlier", TURNS),
    ],
)
def test_a_conversation_is_not_dropped(tmp_path, column, value):
    rows = [OBJECTS[0], OBJECTS[1] | {column: value}]
    with pytest.raises(
        InputError, match=f"line 2: '{column}' seems to hold part of a conversation"
    ):
        load(tmp_path, "q.jsonl", "\n".join(map(json.dumps, rows)))


def test_a_conversation_that_adds_nothing_is_no_error(tmp_path):
    row = {"image": "a.jpg", "question": "Is it a dog?", "conversations": TURNS}
    [item] = load(tmp_path, "q.jsonl", json.dumps(row | {"history": [], "system": ""}))
    assert (item.question, item.groups) == ("Is it a dog?", {})


@pytest.mark.parametrize("column", ["image_1", "image2"])
def test_a_numbered_column_without_photos_is_a_group(tmp_path, column):
    [item] = load(tmp_path, "q.csv", f"image,question,{column}\na.jpg,Who?,blurred")
    assert (item.photo.name, item.groups) == ("a.jpg", {column: "blurred"})


@pytest.mark.parametrize("column", ["image_10", "img_2", "image_path_2"])
@pytest.mark.parametrize("path", ["b.JPG", "q.csv"])  # The second is known by being a file.
def test_a_second_photo_is_not_taken_for_a_group(tmp_path, column, path):
    [item] = load(tmp_path, "q.csv", f"image,question,{column}\na.jpg,Who?,{path}")
    assert ([photo.name for photo in item.photos], item.groups) == (["a.jpg", path], {})


def test_paths_are_absolute_or_under_images(tmp_path):
    items = load(tmp_path, "q.csv", "image,question\na.jpg,Who?\n/x/b.jpg,Who?", Path("shots"))
    assert [item.photo.source for item in items] == [Path("shots/a.jpg"), Path("/x/b.jpg")]


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ('["sofa", "couch", ""]', ("sofa", "couch")),
        ("0", ("0",)),
        ("2.0", ("2",)),
        ("2.50", ("2.50",)),
        ("false", ("no",)),
        ("null", ()),
        ("NaN", ()),
    ],
)
def test_json_answers(tmp_path, answer, gold):
    line = f'{{"id": 0, "image": "a.jpg", "question": "Q?", "answer": {answer}, "box": [1]}}'
    [item] = load(tmp_path, "q.jsonl", line)
    assert (item.id, item.answers, item.groups) == ("0", gold, {})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.csv", CLEAN.replace("008", "007"), "duplicate ids: 007"),
        ("q.csv", CLEAN.replace("008", ""), "line 3: no 'id'"),
        ("q.csv", CLEAN.replace("image", "photo"), "no column 'image', only 'id, photo"),
        ("q.csv", "Title\nphoto;text\na;b", "no column 'question', only 'photo, text'"),
        ("q.csv", CLEAN.replace("topic", "Answer"), "more than one column answer"),
        ("q.csv", CLEAN + "010,a.jpg,,x,y", "line 6: no 'question'"),
        ("q.csv", "image,question,\na.jpg,Red, or blue?", "line 2: more cells than columns"),
        ("q.csv", 'image,question\na.jpg,"Who?\nb.jpg,What?', "line 2: .* quotes"),
        ("q.csv", "image,question\nhttps://example.invalid/a.jpg,Who?", "URL"),
        ("q.csv", "image,question\n", "no questions"),
        ("q.csv", "\n", "empty"),
        ("q.csv", CLEAN.encode("cp1252"), "Save it as UTF-8"),
        ("q.tsv", CLEAN.encode("utf-16"), "Save it as UTF-8"),
        ("q.xlsx", b"PK", "Save it again"),
        ("q.jsonl", LINES[:-9], "line 3: not valid JSON"),
        ("q.jsonl", LINES + '\n{"id": 1, "image": "a.jpg"}', "line 5: no 'question'"),
        ("q.jsonl", '{"image": "a", "question": "Q?", "answer": [{}]}', "answer is not text"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"^.*{name}.*{cause}.*$"):
        load(tmp_path, name, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        own.load(Source(tmp_path / "absent.csv"))
    with pytest.raises(InputError, match="--task"):
        own.load(Source())


cells = st.text(st.sampled_from("aZ07é猫 ,;|\t\n\"'{}\\=\u2028"), min_size=1).map(str.strip)
golds = cells.filter(lambda cell: cell and "|" not in cell)  # which parts accepted answers
pairs = st.lists(st.tuples(cells.filter(bool), golds), min_size=1, max_size=5)


@given(pairs, st.sampled_from([",", ";", "\t", None]))
def test_any_text_survives(tmp_path_factory, pairs, delimiter):
    rows = [[str(n), "a.jpg", *pair] for n, pair in enumerate(pairs)]
    if delimiter:
        name, content = "q.csv", table([HEADER[:4], *rows], delimiter=delimiter)
    else:
        objects = (dict(zip(HEADER[:4], row, strict=True)) for row in rows)
        name, content = "q.jsonl", "\n".join(json.dumps(o, ensure_ascii=False) for o in objects)
    assert as_rows(load(tmp_path_factory.getbasetemp(), name, content)) == rows


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 300), st.integers(0, 30), cells)
def test_a_damaged_file_gives_items_or_one_line(tmp_path_factory, name, start, length, junk):
    content = FORMS[name][:start] + junk + FORMS[name][start + length :]
    try:
        assert load(tmp_path_factory.getbasetemp(), name, content)
    except InputError as error:
        assert "\n" not in str(error)
