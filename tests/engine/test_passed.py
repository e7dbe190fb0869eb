"""A passed start-up check is remembered, for exactly the model and code that passed."""

import importlib
import shutil
import sys

import pytest
import torch
from huggingface_hub import constants

from harness.engine import compare
from harness.engine.local import Engine
from harness.plugin import ModelOptions
from harness_plugins.models.stock import AnyModel


@pytest.fixture
def is_checked(checkpoint, tmp_path, monkeypatch):
    """Starts an engine, and says whether it ran the check."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    folder = shutil.copytree(checkpoint("idefics3"), tmp_path / "model")

    def start(kind=AnyModel, dtype="float32", edit=lambda _: None, finding=None, **args):
        checks = []
        monkeypatch.setattr(compare, "quick_disagreement", lambda _: checks.append(1) or finding)
        adapter = kind.load(ModelOptions({"pretrained": str(folder)} | args, dtype, "cpu"))
        edit(adapter)
        assert bool(Engine(adapter).shared) == (finding is None)
        return bool(checks)

    return start


def test_a_pass_is_remembered_and_a_failure_is_not(is_checked):
    assert [is_checked(finding="wrong"), is_checked(finding="wrong")] == [True, True]
    assert [is_checked(), is_checked()] == [True, False]


def test_any_change_is_checked_again(is_checked, monkeypatch):
    assert is_checked()
    assert is_checked(dtype="bfloat16")
    assert is_checked(do_image_splitting=True)
    assert is_checked(edit=lambda adapter: adapter.model.lm_head.weight.data[3, 3].add_(1))
    assert is_checked(edit=lambda adapter: adapter.config.text_config.update({"sliding_window": 9}))
    assert not is_checked()
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    assert is_checked()


def test_an_edited_adapter_is_checked_again(is_checked, tmp_path, monkeypatch):
    source = "from harness.engine.adapter import Adapter\nclass Mine(Adapter): pass\n"
    (tmp_path / "my_adapter.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    mine = importlib.import_module("my_adapter").Mine
    assert [is_checked(mine), is_checked(mine)] == [True, False]
    (tmp_path / "my_adapter.py").write_text(source + "# Edited.\n")
    assert is_checked(mine)
    del sys.modules["my_adapter"]  # As in a notebook, its source is nowhere.
    assert [is_checked(mine), is_checked(mine)] == [True, True]


def test_a_model_in_memory_is_always_checked(is_checked, load):
    adapter = load("idefics3")
    args = {"pretrained": adapter.model, "processor": adapter.processor}
    assert [is_checked(**args), is_checked(**args)] == [True, True]


def test_a_cache_that_cannot_be_written_only_costs_the_check(is_checked, tmp_path):
    (tmp_path / "assets").write_text("a file, where the folder would go")
    assert [is_checked(), is_checked()] == [True, True]
