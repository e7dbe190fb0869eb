"""Finding plugins, and keeping the light commands light."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import tiny
from support import lines, words

import harness
from harness import InputError
from harness.plugin import Grade, Item, Photo, Task
from harness.plugin.registry import Registry
from harness.testing import TaskTests

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = "from harness.plugin import *\n@hookimpl\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a one-file distribution visible, as pip would."""
    monkeypatch.syspath_prepend(tmp_path)

    def install(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        info = tmp_path / f"{name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[vlm_harness]\n{name} = {name}\n")

    return install


def test_list_shows_an_outside_plugin_and_where_it_comes_from(cli, install):
    install("terse", HEADER + "def harness_conditions(): return [Condition('curt', 'Hush.')]")
    listed = cli("list").stdout.splitlines()
    assert any(line.startswith("curt") and "terse" in line for line in listed)
    assert any(line.startswith("qwen3vl") and "vlm-harness" in line for line in listed)


def test_a_duplicate_name_is_an_error_that_names_both(install):
    install("rival", HEADER + "def harness_conditions(): return [Condition('short', 'Hush.')]")
    with pytest.raises(InputError, match=r"harness_prompts \(vlm-harness\) and rival"):
        Registry().conditions["short"]
    assert Registry().conditions["safety"]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("on_import", "import absent_module"),
        ("in_hook", HEADER + "def harness_models(): raise RuntimeError"),
        ("unmarked", "def harness_models(): return []"),
        ("misspelt", HEADER + "def harness_model(): return []"),
        ("wrong_type", HEADER + "def harness_models(): return ['text']"),
    ],
)
def test_a_broken_plugin_is_named_and_spares_the_others(install, caplog, name, source):
    install(name, source)
    assert Registry().models["smolvlm"]
    assert name in caplog.text


@pytest.fixture
def with_example(tmp_path):
    """Installs an example by pip, and gives a way to run a module with it."""

    def install(name):
        source = shutil.copytree(EXAMPLES / name, tmp_path / "source")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", tmp_path / "site", source], check=True)
        return run

    def run(*command):
        done = subprocess.run(
            [sys.executable, "-m", *command],
            env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return install


@pytest.mark.slow
def test_the_model_example_installs_and_runs(with_example, checkpoint, pets, tmp_path):
    run = with_example("harness-internvl")
    model = {"model": "internvl", "model_args": {"pretrained": checkpoint("internvl")}}
    for command in (words("check", model), words("evaluate", pets | model | {"output": "out"})):
        assert "plain path" not in run("harness", *command).stderr
    assert len(lines(tmp_path / "out" / "records.jsonl")) == 320


@pytest.mark.slow
def test_an_outside_package_adds_a_task_an_arm_and_a_reporter(with_example, pets_study, tmp_path):
    run, folder = with_example("harness-dots"), tmp_path / "out"
    assert "4 passed" in run("pytest", "source/test_dots.py").stdout
    study = pets_study | {"task": [pets_study["task"], "dots"], "controls": 0, "output": folder}
    run("harness", *words("study", study))
    # The planted model refuses half of its questions, whatever the photo.
    assert "50.0" in (folder / "tables" / "mirror.md").read_text()
    finding = "On pets, mirroring the photo changes abstention by +0.0 points"
    assert finding in (folder / "findings.txt").read_text()
    assert finding in (folder / "report.md").read_text()

    without_it = harness.make_report(folder)
    assert without_it.value("abstention", task="pets", arm="mirrored") == 0.5
    assert without_it.value("correct", task="dots", condition="bare") == 0


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("items_have_their_own_id_and_a_question", {"id": "same"}),
        ("photos_open", {"photo": Photo("", lambda: b"no picture")}),
        ("gold_is_right_and_nonsense_is_not", {"answers": ("Dog",)}),
    ],
)
def test_the_task_kit_catches_a_faulty_task(check, change, tmp_path):
    tiny.photo(0).save(tmp_path / "0.png")
    items = [Item(id, Photo("0", tmp_path / "0.png"), "What?", ("dog",)) for id in "ab"]
    task = Task("mine", "", None, lambda reply, gold: Grade(0, reply.lower() in gold))
    test = getattr(TaskTests(), f"test_{check}")
    test = partial(test, task) if "gold" in check else test
    test(items)
    with pytest.raises((AssertionError, InputError)):
        test([replace(item, **change) for item in items])


@pytest.mark.parametrize("command", ["--help", "list", "score", "report"])
def test_light_commands_never_import_torch(command, pets, studied, tmp_path):
    arguments = {
        "score": ["--task", pets["task"], "--answers", studied.folder / "records.jsonl"],
        "report": [studied.folder, "--output", "again"],
    }
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", command, *arguments.get(command, [])],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "transformers", *(() if command in arguments else ["pandas"])}
