"""Finding plugins, and keeping the light commands light."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import lines, words

from harness import InputError
from harness.plugin.registry import Registry

EXAMPLE = Path(__file__).parents[2] / "examples" / "harness-internvl"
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


@pytest.mark.slow
def test_the_example_installs_and_runs(checkpoint, pets, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True)
    model = {"model": "internvl", "model_args": {"pretrained": checkpoint("internvl")}}
    for command in (words("check", model), words("evaluate", pets | model | {"output": "out"})):
        done = subprocess.run(
            [sys.executable, "-m", "harness", *command],
            env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "plain path" not in done.stderr
    assert len(lines(tmp_path / "out" / "records.jsonl")) == 320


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
