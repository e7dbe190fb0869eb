"""The comparison with the plain path that every run starts with."""

from functools import partial

import oracle
import pytest
import random_models
import tiny
import torch
from torch.testing import assert_close

from harness.data.messages import single_turn
from harness.engine import compare, plain
from harness.engine.adapter import Adapter
from harness.engine.local import Engine
from harness.engine.shared import SharedPath
from harness.engine.steering import RowSteering
from harness.errors import HarnessError, InputError
from harness.plugin import ModelOptions
from harness.requests import Request
from harness_plugins.models.qwen import Qwen3VL
from harness_plugins.models.stock import AnyModel, SmolVLM

REQUEST = Request(single_turn("What is it?", lambda: tiny.photo(1)), 3, keep_states=True)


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


def in_float32(parts, change_logits=None):
    model = random_models.build(parts[0])
    if change_logits:

        def hook(_, __, output):
            output.logits = change_logits(output.logits)

        model.register_forward_hook(hook)
    return AnyModel.load(ModelOptions({"pretrained": model, "processor": parts[1]}))


@pytest.mark.parametrize(
    ("parts", "change_logits"),
    [
        (tiny.aya, None),
        (partial(tiny.llava_next, model_type="granite", logits_scaling=6.0), None),
        (partial(tiny.llava_next, model_type="cohere2", logit_scale=0.25), None),  # Unused there.
        (tiny.idefics3, lambda logits: 2 * (logits / 2).tanh()),
        (tiny.idefics3, lambda logits: 2 * (0.3 * logits / 2).tanh()),
    ],
    ids=["scaled", "divided", "scale_ignored", "capped", "scaled_and_capped"],
)
def test_scaled_and_capped_logits_are_the_models_own(parts, change_logits):
    engine = Engine(in_float32(parts(), change_logits))
    assert engine.shared
    [reply] = engine.answer([REQUEST])
    logits = oracle.run(engine.adapter, REQUEST.messages)[2]
    assert reply.confidence == pytest.approx(float(logits.softmax(-1).max()), rel=1e-3)
    assert_close(engine.lens(reply.states)[-1], logits, atol=1e-4, rtol=0)


def test_other_logits_take_the_plain_path_and_get_no_lens(caplog):
    engine = Engine(in_float32(tiny.idefics3(), lambda logits: logits + logits.relu()))
    [reply] = engine.answer([REQUEST])
    logits = oracle.run(engine.adapter, REQUEST.messages)[2]
    assert reply.confidence == pytest.approx(float(logits.softmax(-1).max()), rel=1e-3)
    assert "logits differ" in caplog.text
    with pytest.raises(HarnessError, match="lens is wrong"):
        engine.lens(reply.states)


def test_steering_that_does_not_land_is_caught(load, monkeypatch):
    monkeypatch.setattr(RowSteering, "apply", lambda self, layer, hidden, rows: hidden)
    assert "states differ" in str(compare.quick_disagreement(SharedPath(load("idefics3"), 2**10)))


def test_several_residual_streams_are_not_read_as_one():
    adapter = in_float32(tiny.idefics3())
    adapter.blocks[1].register_forward_hook(lambda _, __, hidden: hidden.expand(4, -1, -1, -1))
    adapter.blocks[2].register_forward_pre_hook(lambda _, args: (args[0][0], *args[1:]))
    with pytest.raises(InputError, match="several residual streams"):
        plain.answer(adapter, REQUEST)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError, RuntimeError("MPS backend out of memory")]
)
def test_running_out_of_memory_in_it_is_explained(load, monkeypatch, error):
    def no_room(*_):
        raise error

    monkeypatch.setattr(SharedPath, "answer", no_room)
    with pytest.raises(HarnessError, match="not for one photo"):
        compare.quick_disagreement(SharedPath(load("idefics3"), 2**10))


def test_an_adapters_own_encode_does_not_inherit_threads():
    assert SmolVLM.encodes_in_threads and not FirstPhotoOnly.encodes_in_threads
