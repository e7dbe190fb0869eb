"""A checkpoint loads without the Hub only when the cache has all of its newest commit."""

import shutil
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from harness.engine import downloaded
from harness.plugin import ModelOptions
from harness_plugins.models.stock import AnyModel

COMMIT = "c" * 40


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    """What a stub Hub says of `us/tiny`, which is in the cache at COMMIT."""
    snapshot = tmp_path / "models--us--tiny" / "snapshots" / COMMIT
    names = [path.name for path in shutil.copytree(checkpoint("idefics3"), snapshot).iterdir()]
    said = SimpleNamespace(sha=COMMIT, files=[*names, "README.md", "onnx/config.json"])

    def model_info(name, **_):
        siblings = [SimpleNamespace(rfilename=file, size=10) for file in said.files]
        return SimpleNamespace(sha=said.sha, siblings=siblings)

    monkeypatch.setattr(downloaded, "model_info", model_info)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return said


def test_a_cached_checkpoint_loads_from_the_cache_alone(hub):
    adapter = AnyModel.load(ModelOptions({"pretrained": "us/tiny"}, "float32", "cpu"))
    assert adapter.checkpoint.hub_args["local_files_only"]
    assert (adapter.checkpoint.revision, len(adapter.blocks)) == (COMMIT, 4)


def test_a_newer_commit_or_a_missing_file_goes_to_the_hub(hub):
    assert downloaded.downloaded_commit("us/tiny", None) == COMMIT
    hub.sha = "d" * 40
    assert downloaded.downloaded_commit("us/tiny", None) is None
    hub.sha, hub.files = COMMIT, [*hub.files, "model-00002-of-00002.safetensors"]
    assert downloaded.downloaded_commit("us/tiny", None) is None


def test_weights_are_sized_before_they_are_fetched(hub, tmp_path):
    hub.files = ["model-1.safetensors", "model-2.safetensors", "consolidated.safetensors"]
    assert downloaded.weight_file_bytes("us/tiny", None, tmp_path) == 20
