"""What a second command on a folder reuses, asks anew or refuses."""

import shutil
import sys
from pathlib import Path

import pytest
import tiny
from support import lines, results_of, words

import harness
from harness import HarnessError, InputError
from harness.plugin import Model
from harness.plugin.registry import Registry
from harness.requests import GREY, Failure, Reply


class Parrot:
    """Says yes, unless it is told to fail on a question."""

    def __init__(self, fails=lambda prompt: False):
        self.fails, self.asked = fails, []

    def describe(self):
        return {}

    def answer(self, requests):
        prompts = [request.messages[-1].text for request in requests]
        self.asked += prompts
        return [Failure("no \x1b[2J") if self.fails(text) else Reply("Yes") for text in prompts]

    def as_model(self):
        return Model("parrot", "", lambda _: self, has_weights=False)


def numbered(folder, count, photos=40):
    for photo in range(photos):
        tiny.photo(photo).save(folder / f"{photo}.png")
    rows = (f"{n % photos}.png,Is it {n}?,yes\n" for n in range(count))
    (folder / "task.csv").write_text("image,question,answer\n" + "".join(rows))
    return folder / "task.csv"


def test_a_run_grows_by_what_is_new_into_the_run_made_at_once(pets, asked, tmp_path):
    bare, careful = pets["condition"]
    grown = pets | {"output": tmp_path / "grown"}
    for conditions, limit, new in (
        ([bare], 30, 30),
        ([bare, careful], 30, 30),
        ([bare, careful], 50, 40),
    ):
        asked.clear()
        harness.evaluate(**grown | {"condition": conditions}, limit=limit)
        assert len(asked) == new
    harness.evaluate(**pets, limit=50, output=tmp_path / "whole")
    assert results_of(tmp_path / "grown") == results_of(tmp_path / "whole")

    for smaller, message in (({"limit": 30}, "no longer"), ({"condition": bare}, "careful")):
        with pytest.raises(InputError, match=message):
            harness.evaluate(**grown | {"limit": 50} | smaller)


def test_a_study_grows_without_asking_an_unsteered_question_twice(pets_study, asked, tmp_path):
    harness.study(**pets_study, limit=120, controls=0, output=tmp_path)
    asked.clear()
    result = harness.study(**pets_study, limit=160, controls=0, output=tmp_path)
    on_photos = [r for r in asked if r.photos != (GREY.fixed,) and not r.steer and not r.banned]
    assert len(on_photos) == 40 * 2 * 2
    assert result.value("abstention", arm="suppress") == 0


def test_a_growth_that_stops_leaves_the_finished_run_as_it_was(tmp_path):
    parrot, task = Parrot(), numbered(tmp_path, 600)
    before = harness.evaluate(parrot.as_model(), task, "short", limit=9, output=tmp_path / "out")
    parrot.fails = lambda prompt: True
    with pytest.raises(HarnessError, match="stopped answering"):
        harness.evaluate(parrot.as_model(), task, "short", output=tmp_path / "out")
    assert len(parrot.asked) < 400
    assert harness.make_report(tmp_path / "out").rows == before.rows


def test_a_request_that_always_fails_is_named_and_holds_up_nothing(cli, tmp_path, monkeypatch):
    parrot = Parrot(lambda prompt: "Is it 7?" in prompt or len(parrot.asked) > 300)
    registry = Registry()
    registry.models.use(parrot.as_model())
    monkeypatch.setattr("harness.api.Registry", lambda: registry)
    command = {"model": "parrot", "task": numbered(tmp_path, 640), "condition": "short"}
    command = words("evaluate", command | {"output": "out"})
    assert "stopped answering" in cli(*command).stderr

    parrot.fails = lambda prompt: "Is it 7?" in prompt
    result = cli(*command)
    assert result.exit_code == 1
    assert "task 8 under short" in result.stderr
    assert "\x1b" not in result.output
    outcomes = [line["outcome"] for line in lines(tmp_path / "out" / "records.jsonl")]
    assert outcomes == ["correct"] * 7 + ["failed"] + ["correct"] * 632
    assert result.stdout

    parrot.fails, parrot.asked = lambda prompt: False, []
    assert (cli(*command).exit_code, len(parrot.asked)) == (0, 1)


def test_a_users_file_runs_whole_and_a_sample_says_its_share(tmp_path, caplog):
    parrot, task = Parrot(), numbered(tmp_path, 2100, photos=3)
    harness.evaluate(parrot.as_model(), task, "short", output=tmp_path / "whole")
    assert len(parrot.asked) == 2100
    caplog.set_level("INFO", "harness")
    harness.evaluate(parrot.as_model(), task, "short", limit=20, output=tmp_path / "part")
    assert "20 of 2,100" in caplog.text


PLUGIN = """
from harness.requests import GREY
from harness.plugin import Model, lazy
MODEL = Model("edited", "", lazy("edited.model:Echo"), has_weights=False)
"""
MODEL = """
from harness.requests import Reply
from .words import WORD
class Echo:
    def __init__(self, options): pass
    def describe(self): return {}
    def answer(self, requests): return [Reply(WORD) for _ in requests]
"""


def test_an_edited_plugin_never_reuses_old_replies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (package := tmp_path / "edited").mkdir()
    (package / "__init__.py").write_text(PLUGIN)
    (package / "model.py").write_text(MODEL)
    task = numbered(tmp_path, 4, photos=2)

    def run(word, **options):
        (package / "words.py").write_text(f"WORD = {word!r}")
        for name in ("edited", "edited.model", "edited.words"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        return harness.evaluate(__import__("edited").MODEL, task, "short", **options)

    first, second, third = run("Yes"), run("No"), run("Yes")
    assert (first.value("correct"), second.value("correct")) == (1, 0)
    assert first.folder == third.folder != second.folder
    with pytest.raises(InputError, match="code of its model plugin has changed"):
        run("No", output=first.folder)


def test_a_folder_of_format_1_is_not_written_over(pets_study, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "format-1", tmp_path / "run")
    before = results_of(folder)
    with pytest.raises(InputError, match="earlier release"):
        harness.study(**pets_study, output=folder)
    assert results_of(folder) == before
