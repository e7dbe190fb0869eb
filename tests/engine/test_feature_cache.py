"""A photo is encoded once across runs, and the cache never changes a reply."""

import stat

import pytest
import tiny
import torch
from huggingface_hub import constants

from harness.data.messages import single_turn
from harness.engine.feature_cache import LIMIT_VARIABLE
from harness.engine.local import Engine
from harness.plugin import ModelOptions
from harness.requests import Request
from harness_plugins.models.stock import AnyModel


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.delenv(LIMIT_VARIABLE)
    return tmp_path / "vlm-harness" / "features"


@pytest.fixture
def run(checkpoint, folder):
    """Gives how many photos a new engine encodes, and its states."""

    def ask(photos=range(3), **args):
        options = ModelOptions({"pretrained": str(checkpoint("idefics3"))} | args, "float32", "cpu")
        engine, encoded = Engine(AnyModel.load(options)), []
        assert engine.shared
        encode = engine.adapter.encode
        engine.adapter.encode = lambda pixels: encoded.append(1) or encode(pixels)
        asked = [single_turn("dog", tiny.photo(number).copy) for number in photos]
        replies = engine.answer([Request(one, 1, keep_states=True) for one in asked])
        return len(encoded), torch.stack([reply.states for reply in replies])

    return ask


def test_a_second_run_encodes_only_new_photos_and_gets_the_same_bits(run, folder):
    (first, states), (second, again) = run(), run([7, 0, 1, 2])
    assert (first, second) == (3, 1) and torch.equal(states, again[1:])
    assert run(do_normalize=False)[0] == 3
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o77 for path in (folder, *folder.iterdir()))


def test_a_damaged_file_is_encoded_again(run, folder):
    states, (cut, flipped, _) = run()[1], folder.iterdir()
    cut.write_bytes(cut.read_bytes()[:-9])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x7f")
    count, again = run()
    assert count == 2 and torch.equal(states, again) and run()[0] == 0


def test_it_keeps_to_its_size_and_can_be_turned_off(run, folder, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "0")
    assert (run()[0], run()[0], folder.exists()) == (3, 3, False)
    monkeypatch.setenv(LIMIT_VARIABLE, "1")
    run([0])
    monkeypatch.setenv(LIMIT_VARIABLE, str(2.5 * next(folder.iterdir()).stat().st_size / 1e9))
    run(range(6))
    assert len(list(folder.iterdir())) == 2
