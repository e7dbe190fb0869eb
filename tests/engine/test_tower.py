"""The CPU's vision tower against exact arithmetic and the stock layers."""

import threading
from functools import partial

import pytest
import tiny
import torch

from harness.data.messages import single_turn
from harness.engine import linear, tower
from harness.engine.cpu import Kernels
from harness.engine.shared import SharedPath
from harness.requests import Request


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("offset", [-200, -40, -12, 0, 30, 42, 46, 52, 300])
def test_attention_is_a_softmax_wherever_the_scores_lie(dtype, offset):
    if not linear.has_onednn(dtype):
        pytest.skip("oneDNN has no kernel for it here")
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 256, 64).to(dtype)
    query[1, :, 0], key[1, :, 0] = 8, offset  # Moves every score of the second head.

    def by_softmax(dtype):
        return (query.to(dtype) / 8 @ key.to(dtype).mT).softmax(-1) @ value.to(dtype)

    exact = by_softmax(torch.float64)
    ours = tower.attention(query, key, value, 1 / 8).transpose(0, 1)
    rounding = (by_softmax(dtype) - exact).norm(dim=(1, 2)) + 1e-5 * exact.norm()
    assert ((ours - exact).norm(dim=(1, 2)) <= 2 * rounding).all()


def test_a_tower_layer_takes_one_image_at_a_time_and_gives_the_stock_result(load):
    adapter = load("idefics3")
    layer, seen = adapter.model.model.vision_model.encoder.layers[0], []
    hidden = torch.randn(3, 256, layer.embed_dim, generator=torch.Generator().manual_seed(0))
    with torch.inference_mode():
        expected = layer(hidden, None)
        hook = layer.mlp.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
        with hook, Kernels(adapter.model, adapter.decoder).applied():
            torch.testing.assert_close(layer(hidden, None), expected, atol=1e-4, rtol=1e-4)
    assert seen == [1, 1, 1]


def test_two_photos_take_half_of_the_threads_each(load, monkeypatch):
    adapter, calls = load("idefics3"), []
    encode = adapter.encode

    def watched(pixels):
        calls.append((threading.get_ident(), torch.get_num_threads()))
        return encode(pixels)

    monkeypatch.setitem(vars(adapter), "encode", watched)
    monkeypatch.setitem(vars(adapter), "encodes_in_threads", True)
    requests = [Request(single_turn("?", partial(tiny.photo, n)), 1) for n in range(3)]
    with tiny.threads(2):
        SharedPath(adapter, 1024).answer(requests)
        assert torch.get_num_threads() == 2
    assert [count for _, count in calls] == [1, 1, 2]
    assert calls[0][0] != calls[1][0]
