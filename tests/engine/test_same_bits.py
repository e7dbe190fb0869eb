"""On a CPU a request gets the same bits, whatever is asked beside it and however it is run."""

import functools
import platform
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import random_models
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data.messages import single_turn
from harness.engine import linear
from harness.engine.batching import CPU_BATCHING
from harness.engine.shared import SharedPath
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry
from harness.requests import Request, Steer

pytestmark = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="it rests on oneDNN's x86 kernels"
)
REGISTRY = Registry()
PHOTOS = [functools.partial(tiny.photo, n, size) for n, size in enumerate([(90, 60), (50, 99)])]
PROMPTS = [
    partial(single_turn, "What is it?"),
    partial(single_turn, "What is that? " + "Look closely, and then say. " * 4),
    partial(single_turn, "What is that? " + "Look closely, and then say. " * 2 + "Is it big?"),
    partial(single_turn, "What is it?", system="Be careful."),
]
MODELS = {
    "grouped heads": ("hf", tiny.qwen3, {}),
    "single heads": (
        "smolvlm",
        tiny.idefics3,
        {"num_attention_heads": 4, "num_key_value_heads": 4},
    ),
    "unfused activation": (
        "smolvlm",
        tiny.idefics3,
        {"model_type": "phi3", "intermediate_size": 9000},
    ),
}


@functools.cache
def answered_alone(name, dtype):
    plugin, family, text = MODELS[name]
    config, processor, _ = family(**text)
    args = {"pretrained": random_models.build(config).to(dtype), "processor": processor}
    adapter = REGISTRY.models[plugin].load(ModelOptions(args))
    vectors = np.random.RandomState(0).standard_normal((4, 64)).astype(np.float32)
    steers = [
        None,
        Steer(vectors, (1,), 0.01, REGISTRY.interventions["add"]),
        Steer(vectors, (2, 3), -1, REGISTRY.interventions["ablate"]),
    ]
    requests = [
        Request(prompt(photo), 6, steer, keep_states=True)
        for photo in (*PHOTOS, None)
        for prompt in PROMPTS
        for steer in steers
    ]
    with tiny.threads(1):
        return adapter, [(r, *SharedPath(adapter, 1024).answer([r])) for r in requests]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=8)
@given(
    picks=st.lists(st.tuples(st.integers(0, 35), st.integers(1, 6)), min_size=2, max_size=30),
    budget=st.sampled_from([16, 300, 2**14]),
    tokens=st.sampled_from([33, 1024]),
    thread_count=st.sampled_from([1, 2, 3]),
)
def test_batch_order_limit_and_threads_change_no_bit(
    name, dtype, picks, budget, tokens, thread_count
):
    if not linear.has_onednn(dtype):
        pytest.skip("this CPU has no bfloat16")
    adapter, pool = answered_alone(name, dtype)
    batching = replace(CPU_BATCHING, prefill_tokens=tokens)
    with tiny.threads(thread_count):
        asked = [replace(pool[pick][0], max_tokens=limit) for pick, limit in picks]
        replies = SharedPath(adapter, budget, batching).answer(asked)
    for (pick, limit), reply in zip(picks, replies, strict=True):
        alone = pool[pick][1]
        assert (reply.tokens, reply.confidence) == (alone.tokens[:limit], alone.confidence)
        assert torch.equal(reply.states, alone.states)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_linear_layer_gives_the_same_bits_packed_or_not_for_any_rows(dtype):
    if not linear.has_onednn(dtype):
        pytest.skip("this CPU has no bfloat16")
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(2560, 96, dtype=dtype), torch.randn(300, 2560, dtype=dtype)
    packed, unpacked = (linear.Linear(layer, ("swish", ""), may) for may in (True, False))
    with torch.inference_mode():
        expected = unpacked(inputs)
        for rows in [1, 2, 3, 17, 255, 300]:
            assert torch.equal(packed(inputs[:rows]), expected[:rows])
            assert torch.equal(unpacked(inputs[:rows]), expected[:rows])
        stock = torch.nn.functional.silu(layer(inputs))
    assert packed.weight.is_mkldnn
    assert not unpacked.weight.is_mkldnn
    torch.testing.assert_close(expected, stock, atol=0.02, rtol=0.02)
