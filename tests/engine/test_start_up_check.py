"""The comparison with the plain path that every run starts with."""

import pytest
import random_models
import tiny
import torch

from harness.engine import compare
from harness.engine.adapter import Adapter
from harness.engine.local import Engine
from harness.engine.shared import SharedPath
from harness.errors import HarnessError
from harness.plugin import ModelOptions
from harness_plugins.models.qwen import Qwen3VL
from harness_plugins.models.stock import SmolVLM


class LostDeepStack(Qwen3VL):
    def embed(self, ids, is_image, features):
        return Adapter.embed(self, ids, is_image, None if features is None else features[:, 0])


class FirstPhotoOnly(SmolVLM):
    """Keeps the features of the first photo of each shape."""

    def encode(self, pixels):
        features = super().encode(pixels)
        return vars(self).setdefault("seen", {}).setdefault(features.shape, features)


class FirstTileOnly(SmolVLM):
    def encode(self, pixels):
        features = super().encode(pixels)
        return features[:4].repeat(len(features) // 4, 1)


def in_bf16(adapter_class, parts, outlier_from=None):
    """From the layer `outlier_from` on, one channel is 20 times as long as all the others."""
    config, processor, _ = parts
    model = random_models.build(config, torch.bfloat16)
    if outlier_from is not None:
        outlier = 20 * 64**0.5 * (torch.arange(64) == 5)
        model.get_decoder().layers[outlier_from].register_forward_pre_hook(
            lambda _, args: (args[0] + outlier.to(args[0]), *args[1:])
        )
    return adapter_class.load(ModelOptions({"pretrained": model, "processor": processor}))


@pytest.mark.parametrize("outlier_from", [None, 0, 1])
def test_a_lost_deepstack_is_caught_despite_an_outlier_channel(outlier_from, caplog):
    assert Engine(in_bf16(Qwen3VL, tiny.qwen3(), outlier_from)).shared
    assert not Engine(in_bf16(LostDeepStack, tiny.qwen3(), outlier_from)).shared
    assert "differ by" in caplog.text


@pytest.mark.parametrize("adapter_class", [SmolVLM, FirstPhotoOnly, FirstTileOnly])
def test_it_takes_more_than_one_photo_and_tile(adapter_class):
    parts = tiny.idefics3()
    parts[1].image_processor.do_image_splitting = adapter_class is not FirstPhotoOnly
    assert bool(Engine(in_bf16(adapter_class, parts, 0)).shared) == (adapter_class is SmolVLM)


def test_running_out_of_memory_in_it_is_explained(load, monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(SharedPath, "answer", no_room)
    with pytest.raises(HarnessError, match="not for one photo"):
        compare.quick_disagreement(SharedPath(load("idefics3"), 2**10))


def test_an_adapters_own_encode_does_not_inherit_threads():
    assert SmolVLM.encodes_in_threads and not FirstPhotoOnly.encodes_in_threads
