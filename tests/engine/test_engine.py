"""The shared path against the models' own forward passes."""

import shutil
import time
from dataclasses import replace
from functools import partial, partialmethod

import numpy as np
import oracle
import psutil
import pytest
import random_models
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from harness.data.messages import Message, single_turn
from harness.engine import memory, plain
from harness.engine.batching import CPU_BATCHING, GPU_BATCHING, Batching
from harness.engine.local import Engine
from harness.engine.shared import SharedPath
from harness.engine.tree import Tree
from harness.errors import HarnessError, InputError
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry
from harness.requests import Request, Steer
from harness_plugins.models.stock import AnyModel

ADD, ABLATE = (Registry().interventions[name] for name in ("add", "ablate"))
LANDSCAPE, PORTRAIT = (partial(tiny.photo, 1, size) for size in ((320, 200), (150, 330)))
PROMPTS = [
    partial(single_turn, "What is it?"),
    partial(single_turn, "Be careful.\nIs there a dog in the image, or only a rather large cat?"),
    partial(single_turn, "What is it?", system="Be careful."),
]
TIGHT = Batching(prefill_tokens=17, prefill_tile=5, readers=2)
FAMILIES = [
    "idefics3",
    "qwen3",
    "qwen2_5",
    pytest.param("smolvlm", marks=pytest.mark.real),
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("qwen3vl", "llava", "phi3v")),
]
close = partial(assert_close, atol=1e-4, rtol=1e-4)


def direction(adapter):
    shape = len(adapter.blocks), adapter.config.get_text_config().hidden_size
    return np.random.RandomState(0).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("family", FAMILIES)
def test_packed_and_alone_equal_the_stock_forward_pass(load, family):
    # lmms-eval/pull/889, nnsight/pull/673: padding changed answers.
    adapter = load(family)
    engine = Engine(adapter)
    assert engine.shared
    requests = [
        Request(prompt(photo), 3, keep_states=True)
        for photo in (LANDSCAPE, PORTRAIT)
        for prompt in PROMPTS
    ]
    for request, packed in zip(requests, engine.answer(requests), strict=True):
        tokens, states, logits = oracle.run(adapter, request.messages, steps=3)
        for reply in (packed, *engine.answer([request])):
            assert reply.tokens == tokens
            close(reply.states, states)
            assert_close(engine.lens(reply.states)[-1], logits, atol=1e-4, rtol=0)
            assert reply.confidence == pytest.approx(float(logits.softmax(-1).max()), rel=1e-3)


def conversations():
    """With openings in common, and none, one or several photos in different turns."""
    system = Message("system", ("Be brief.",))
    opening = system, Message("user", (LANDSCAPE, "What is it?")), Message("assistant", ("A dog.",))
    second = Message("user", ("And this?", PORTRAIT)), Message("assistant", ("A cat.",))
    hello = Message("user", ("Hello!",)), Message("assistant", ("Hi.",))
    return [
        (*opening, Message("user", ("Is it big?",))),
        (*opening, Message("user", ("Is it brown?",))),
        (*opening, *second, Message("user", ("Which is larger?",))),
        (*opening, *second, Message("user", (LANDSCAPE, "The first again?"))),
        (*hello, Message("user", (PORTRAIT, LANDSCAPE, "What differs?"))),
        (system, *hello, Message("user", ("How are you?",))),
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_conversations_equal_the_models_own_generate(load, family):
    adapter = load(family)
    requests = [Request(messages, 4, keep_states=True) for messages in conversations()]
    for request, reply in zip(requests, SharedPath(adapter, 2**14).answer(requests), strict=True):
        assert reply.text == oracle.stock_reply(adapter, request.messages, 4)
        close(reply.states, oracle.run(adapter, request.messages)[1])


def test_conversations_share_their_openings_and_their_photos(load):
    adapter = load("idefics3")
    requests = [Request(messages, 1) for messages in conversations()[:4]]
    photos, tokens = [], []
    tower, block = adapter.model.model.vision_model, adapter.blocks[0]
    shared = SharedPath(adapter, 2**14)
    with (
        tower.register_forward_hook(lambda _, __, out: photos.append(len(out[0]))),
        block.register_forward_hook(lambda _, __, out: tokens.append(len(out[0]))),
    ):
        shared.answer(requests)
    ids = [oracle.stock_inputs(adapter, r.messages)["input_ids"][0].tolist() for r in requests]
    assert sum(tokens) == len({tuple(one[: n + 1]) for one in ids for n in range(len(one))})
    assert sum(photos) == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_steered_replies_equal_plain_hooks(load, family):
    adapter = load(family)
    vectors = direction(adapter)
    r = torch.tensor(vectors)
    unit = r / r.norm(dim=1, keepdim=True)
    cases = {
        None: {},
        Steer(vectors, (1,), 2.0, ADD): {1: lambda h: h + 2 * r[1]},
        Steer(vectors, (1, 2), -1.0, ADD): {1: lambda h: h - r[1], 2: lambda h: h - r[2]},
        Steer(vectors, (2,), -1.0, ABLATE): {2: lambda h: h - (h @ unit[2])[:, None] * unit[2]},
    }
    requests = [Request(PROMPTS[0](LANDSCAPE), 4, steer, keep_states=True) for steer in cases]
    replies = SharedPath(adapter, 2**14).answer(requests)
    assert len({reply.tokens for reply in replies}) > 1
    for request, shared, edits in zip(requests, replies, cases.values(), strict=True):
        tokens, states, _ = oracle.run(adapter, PROMPTS[0](LANDSCAPE), 4, edits)
        for reply in (shared, plain.answer(adapter, request)):
            assert reply.tokens == tokens
            close(reply.states, states)


@pytest.fixture(scope="module")
def alone(load):
    """A pool of requests of every kind, with each one's reply on the plain path."""
    adapter = load("qwen3")
    vectors = direction(adapter)
    steers = [None, *(Steer(vectors, (layer,), a, ADD) for layer in (1, 3) for a in (0, 0.05, 2))]
    requests = [
        Request(prompt(*photos), 3 + 2 * (i % 3), steer, keep_states=i % 2 == 0)
        for photos in ([LANDSCAPE], [PORTRAIT], [], [PORTRAIT, LANDSCAPE])
        for prompt in PROMPTS
        for i, steer in enumerate(steers)
    ]
    first = plain.answer(adapter, requests[0]).tokens[0]
    requests.append(replace(requests[0], banned=(first,)))
    return adapter, [(request, plain.answer(adapter, request)) for request in requests]


@settings(max_examples=40)
@given(
    data=st.data(),
    budget=st.sampled_from([16, 200, 2**14]),
    batching=st.sampled_from([CPU_BATCHING, GPU_BATCHING, TIGHT]),
)
def test_grouping_and_order_change_nothing(alone, data, budget, batching):
    adapter, pool = alone
    picks = data.draw(st.lists(st.integers(0, len(pool) - 1), min_size=1, max_size=40))
    replies = SharedPath(adapter, budget, batching).answer([pool[i][0] for i in picks])
    for pick, reply in zip(picks, replies, strict=True):
        expected = pool[pick][1]
        assert (reply.tokens, reply.truncated) == (expected.tokens, expected.truncated)
        close(reply.states, expected.states)


@given(st.lists(st.lists(st.integers(-2, 2), min_size=1, max_size=6), min_size=1, max_size=12))
def test_a_tree_holds_each_prefix_once_and_gives_each_sequence_back(sequences):
    tree = Tree.grow(
        [np.array(s) for s in sequences], [torch.arange(len(s))[None] for s in sequences]
    )
    assert len(tree.ends) == len({tuple(s[: n + 1]) for s in sequences for n in range(len(s))})
    for sequence, tip in zip(sequences, tree.tips, strict=True):
        path = [node for node in range(tip + 1) if tip < tree.ends[node]]
        assert tree.symbols[path].tolist() == sequence
        assert tree.positions[0, path].tolist() == list(range(len(sequence)))


def test_each_node_is_computed_once(load):
    adapter = load("idefics3")
    shared = SharedPath(adapter, 2**14)
    prompts = [partial(single_turn, text) for text in ("What is it?", "What is that?")]
    steers = [None, *(Steer(direction(adapter), (2,), alpha, ADD) for alpha in (1, 2))]
    requests = [Request(prompt(LANDSCAPE), 1, steer) for prompt in prompts for steer in steers] * 2
    watched = {
        "tower": adapter.model.model.vision_model,
        0: adapter.blocks[0],
        3: adapter.blocks[3],
    }
    passes = {name: [] for name in watched}
    hooks = [
        module.register_forward_hook(lambda _, __, out, to=passes[name]: to.append(out[0].shape[0]))
        for name, module in watched.items()
    ]
    shared.answer(requests)
    for hook in hooks:
        hook.remove()
    ids = [oracle.stock_inputs(adapter, p(LANDSCAPE))["input_ids"][0].tolist() for p in prompts]
    nodes = len({tuple(one[:n]) for one in ids for n in range(1, len(one))})
    # The last block only caches the keys of the prompt tokens.
    assert passes == {"tower": [1], 0: [nodes, 2], 3: [6]}


@pytest.mark.parametrize("share", [True, False])
def test_steering_adds_exactly_alpha_r_and_leaves_nothing_behind(load, share):
    # vllm-lens/pull/7, vllm-lens/issues/28, EasySteer/issues/20
    adapter = load("idefics3")
    engine, vectors = Engine(adapter, share), direction(adapter)
    bare = Request(PROMPTS[0](LANDSCAPE), 5, keep_states=True)
    before, huge, zero, after = (
        engine.answer([replace(bare, steer=steer)])[0]
        for steer in (None, Steer(vectors, (2,), 50, ADD), Steer(vectors, (2,), 0, ADD), None)
    )
    close(huge.states[:2], before.states[:2])
    close(huge.states[2] - before.states[2], 50 * torch.tensor(vectors[2]))
    assert huge.tokens != before.tokens == zero.tokens == after.tokens


def test_the_model_is_left_as_it_was(load):
    adapter = load("idefics3")
    Engine(adapter).answer([Request(PROMPTS[0](LANDSCAPE), 2)])
    assert not [module for module in adapter.model.modules() if "forward" in vars(module)]
    configs = adapter.config.text_config, adapter.config.vision_config
    assert [config._attn_implementation for config in configs] == ["sdpa", "sdpa"]


@pytest.mark.skipif(not memory.GLIBC, reason="it does nothing without glibc")
@pytest.mark.parametrize("is_edited", [False, True])
def test_mapped_weights_are_returned_unless_edited(checkpoint, tmp_path, is_edited):
    folder = shutil.copytree(checkpoint("idefics3"), tmp_path / "model")
    model = AnyModel.load(ModelOptions({"pretrained": str(folder)}, "float32", "cpu")).model
    if is_edited:
        model.lm_head.weight.data[3] = 7
    before = {name: weight.clone() for name, weight in model.state_dict().items()}

    def resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if m.path.startswith(str(folder)))

    held = resident()
    memory.return_mapped_weights(model)
    assert held > 0
    assert resident() == (held if is_edited else 0)
    assert_close(dict(model.state_dict()), before, atol=0, rtol=0)


def in_memory(**text):
    config, processor, _ = tiny.idefics3(**text)
    args = {"pretrained": random_models.build(config), "processor": processor}
    return AnyModel.load(ModelOptions(args))


def test_prompts_longer_than_a_sliding_window_stay_right():
    adapter = in_memory(model_type="mistral", sliding_window=80)
    engine = Engine(adapter)
    assert engine.shared  # The window is too wide for the check at the start to see.
    requests = [Request(single_turn("abc " * n, LANDSCAPE), 4, keep_states=True) for n in (2, 60)]
    for request, reply in zip(requests, engine.answer(requests), strict=True):
        close(reply.states, oracle.run(adapter, request.messages)[1])


@pytest.mark.parametrize("share", [True, False])
def test_nan_is_an_error_and_no_reply(share):
    engine = Engine(in_memory(), share)
    engine.adapter.decoder.norm.weight.data[0] = torch.nan
    with pytest.raises(HarnessError, match="NaN"):
        engine.answer([Request(PROMPTS[0](LANDSCAPE), 3)])


def test_a_prompt_past_the_context_is_refused(load):
    with pytest.raises(InputError, match="context of 2,048"):
        Engine(load("idefics3")).answer([Request(single_turn("x" * 2048, LANDSCAPE))])


def test_readers_do_not_pad_each_others_prompts(load, monkeypatch):
    adapter = load("aya")
    kind = type(adapter.tokenizer)
    set_padding = kind.set_truncation_and_padding

    def slowly(*args, **kwargs):  # Widens the gap in which another thread may change the setting.
        set_padding(*args, **kwargs)
        time.sleep(0.002)

    photos = [partial(tiny.photo, n) for n in range(32)]
    groups = [[Request(prompt(photo)) for prompt in PROMPTS] for photo in photos]
    expected = [
        {
            tuple(oracle.stock_inputs(adapter, r.messages)["input_ids"][0].tolist()): [r]
            for r in group
        }
        for group in groups
    ]
    monkeypatch.setattr(kind, "set_truncation_and_padding", slowly)
    read = SharedPath(adapter, 2**10, GPU_BATCHING)._read_ahead(groups)
    assert [tokenized.prompts for tokenized in read] == expected


def test_steered_rows_stay_apart_where_unique_rounds_as_on_a_mac(load, monkeypatch):
    # pytorch/pytorch/issues/195595: integers pass through float32.
    adapter, unique = load("idefics3"), torch.Tensor.unique
    steers = [Steer(direction(adapter), (2,), alpha, ADD) for alpha in (-4, 0, 4)]
    requests = [Request(prompt(LANDSCAPE), 6, steer) for prompt in PROMPTS for steer in steers]
    expected = [plain.answer(adapter, request).tokens for request in requests]
    monkeypatch.setattr(torch.Tensor, "unique", lambda t, **how: unique(t.float().long(), **how))
    assert [reply.tokens for reply in SharedPath(adapter, 2**12).answer(requests)] == expected


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError,
        RuntimeError("MPS backend out of memory (MPS allocated: 15.72 GiB, max allowed: 18 GiB)"),
        RuntimeError("Invalid buffer size: 19.38 GiB"),
    ],
)
def test_out_of_memory_splits_the_work_and_records_it(alone, monkeypatch, error):
    adapter, pool = alone
    engine, answer = Engine(adapter), SharedPath.answer

    def small_gpu(self, requests, room=5):
        if len(requests) > room:
            raise error
        return answer(self, requests)

    monkeypatch.setattr(SharedPath, "answer", small_gpu)
    replies = engine.answer([request for request, _ in pool[:12]])
    assert [reply.tokens for reply in replies] == [reply.tokens for _, reply in pool[:12]]
    assert all(reply.was_split for reply in replies)
    monkeypatch.setattr(SharedPath, "answer", partialmethod(small_gpu, room=0))
    with pytest.raises(HarnessError, match="too large"):
        engine.answer([pool[0][0]])
