"""The manual's examples run, with the planted model in SmolVLM's place."""

import re
import shlex
import textwrap
from dataclasses import fields
from inspect import isclass
from pathlib import Path
from typing import get_args

import pytest
import tiny

from harness import plugin
from harness.analysis.arms import Study
from harness.cli import main
from harness.report.blocks import Part
from harness.report.content import Document
from harness.requests import Reply, Request, Variant, View

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SMOLVLM = "HuggingFaceTB/SmolVLM-500M-Instruct"


def blocks(page, language):
    found = re.findall(
        rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE
    )
    return list(map(textwrap.dedent, found))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name
)
def test_examples_run(page, cli, checkpoint, tmp_path, monkeypatch):
    planted = str(checkpoint("planted"))
    monkeypatch.setattr("harness_plugins.models.stock.SmolVLM.pretrained", planted)
    tiny.write_task(tmp_path / "questions.csv", photos=12)
    tiny.photo(0).save(tmp_path / "photo.png")
    (tmp_path / "careful.txt").write_text("Be careful. " * 6)
    (tmp_path / "replies.jsonl").write_text('{"question_id": 1, "text": "Yes"}')
    for line in "".join(blocks(page, "sh")).splitlines():
        result = cli(*shlex.split(line, comments=True)[1:])
        assert result.exit_code == 0, f"{line}\n{result.output}"
    exec("\n".join(blocks(page, "python")).replace(SMOLVLM, planted), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_options_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for command, rest in re.findall(
        r"\bharness (evaluate|study|tune|compare|score|report|check) (.*)", text
    ):
        known = {name for option in main.commands[command].params for name in option.opts}
        assert set(re.findall(r"--[\w-]+", rest.partition("`")[0])) <= known


def test_every_option_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    options = {o.opts[0] for command in main.commands.values() for o in command.params}
    assert {name for name in options if name.startswith("--") and name not in manual} == set()


def test_the_reference_has_every_field_that_a_plugin_builds():
    reference = (ROOT / "docs" / "plugin-reference.md").read_text()
    kinds = [
        kind for name in plugin.__all__ if name != "lazy" and isclass(kind := vars(plugin)[name])
    ]
    kinds += [Request, Reply, Variant, View, Study, Document, *get_args(Part)]
    for kind in kinds:
        assert f"`{kind.__name__}`" in reference
        assert [field.name for field in fields(kind) if f"`{field.name}`" not in reference] == []
