"""Replies run to their end, loops stop early, and a high limit costs nothing."""

from dataclasses import replace

import numpy as np
import oracle
import pytest
import random_models
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data.loops import ends_in_loop
from harness.data.messages import single_turn
from harness.engine import attention, plain, shared
from harness.engine.batching import CPU_BATCHING, GPU_BATCHING
from harness.engine.replies import Loops, make_reply
from harness.engine.shared import SharedPath
from harness.options import Options
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry
from harness.requests import Request, Steer
from harness_plugins.models.stock import AnyModel

ADD, LIMIT = Registry().interventions["add"], Options().max_new_tokens


def photo():
    return tiny.photo(1)


def in_memory(**text):
    config, processor, _ = tiny.idefics3(**text)
    args = {"pretrained": random_models.build(config), "processor": processor}
    return AnyModel.load(ModelOptions(args))


def first_loop(tokens):
    loops = Loops(1, torch.device("cpu"))
    return next((n + 1 for n, t in enumerate(tokens) if loops.add(torch.tensor([t]))), None)


@settings(max_examples=30)
@given(opening=st.text(max_size=40), stretch=st.text("abé猫. ", min_size=1, max_size=30))
def test_a_loop_is_stopped_when_it_first_meets_the_rule_and_scoring_sees_it(opening, stretch):
    tokens = list((opening + (stretch + "x") * 64).encode())

    def has_looped(n):
        spans = ((period, max(5 * period, 64)) for period in range(1, n))
        return any(s <= n and tokens[n - s : n - p] == tokens[n - s + p : n] for p, s in spans)

    end = first_loop(tokens)
    assert end == next(n for n in range(len(tokens)) if has_looped(n))
    assert ends_in_loop(bytes(tokens[:end]).decode(errors="replace").strip())


@pytest.mark.parametrize(
    "text",
    [
        "It says 1000000000000.",
        "|---|---|---|---|---|---|",
        "Is it a dog? Let me look again. " * 3,
        " ".join(f"{n}. A cat." for n in range(30)),
        "The chart gives one figure for each year, and I will read them in turn. " * 2
        + "".join(f"{year}: {year % 37}\n" for year in range(1960, 2020)),
    ],
)
def test_repetition_is_not_yet_a_loop(text):
    assert first_loop(text.encode()) is None
    assert not ends_in_loop(text)


@given(
    first=st.integers(0, 5000),
    step=st.integers(1, 9),
    form=st.sampled_from(["{} ", "{}. A cat.\n"]),
)
def test_counting_on_is_a_loop_wherever_it_is_cut(first, step, form):
    text = "".join(form.format(first + step * n) for n in range(60))
    assert all(ends_in_loop(text[:cut].strip()) for cut in range(len(text) - 12, len(text)))


def test_both_paths_stop_counting_at_the_same_token(load):
    adapter = load("idefics3")
    said = adapter.tokenizer.encode(" ".join(map(str, range(51, 300))), add_special_tokens=False)
    head, steps = adapter.model.lm_head, []

    def dictate(_, __, logits):
        steps.append(None)
        return torch.zeros_like(logits).index_fill(-1, torch.tensor(said[len(steps) - 1]), 9)

    replies, request = [], Request(single_turn("What?", photo), 400)
    with head.register_forward_hook(dictate):
        for answer in (
            lambda: SharedPath(adapter, 1024).answer([request])[0],
            lambda: plain.answer(adapter, request),
        ):
            steps.clear()
            replies.append(answer())
    for reply in replies:
        assert (list(reply.tokens), reply.truncated) == (said[:128], False)
        assert ends_in_loop(reply.text)


def test_both_paths_stop_a_loop_at_the_same_token(load):
    adapter = load("idefics3")
    towards_dog = adapter.model.lm_head.weight[adapter.tokenizer.convert_tokens_to_ids("dog")]
    steer = Steer(towards_dog.detach().expand(4, -1).numpy(), (3,), 1e4, ADD)
    request = Request(single_turn("What?", photo), LIMIT, steer)
    [ours] = SharedPath(adapter, 1024).answer([request])
    for reply in (ours, plain.answer(adapter, request)):
        assert (reply.text, reply.truncated) == ("dog" * 64, False)


@pytest.mark.parametrize("batching", [CPU_BATCHING, GPU_BATCHING])
def test_replies_that_outgrow_the_cache_stay_right_and_within_it(load, batching, monkeypatch):
    adapter, budget = load("idefics3"), 256
    vectors = np.random.RandomState(0).standard_normal((4, 64)).astype(np.float32)
    steers = [None, Steer(vectors, (1,), 0.001, ADD)]
    requests = [
        Request(single_turn(f"What is {n}?", photo), limit, steer)
        for n, limit in enumerate([70, 5, 60, 50])
        for steer in steers
    ]
    held, decode = [], shared.decode

    def watched(adapter, prefilled, *more):
        replies = decode(adapter, prefilled, *more)
        held.append(prefilled.cache.slots)
        return replies

    monkeypatch.setattr(shared, "decode", watched)
    replies = SharedPath(adapter, budget, batching).answer(requests)
    assert [r.tokens for r in replies] == [plain.answer(adapter, r).tokens for r in requests]
    assert sum(len(reply.tokens) for reply in replies) > budget == max(held)


def test_a_high_limit_changes_neither_the_passes_nor_the_cache(load, monkeypatch):
    adapter, write = load("planted"), attention.Cache.write
    requests = [Request(single_turn(f"A dog {n}?", photo)) for n in range(20)]

    def work(limit):
        passes = []

        def watched(cache, layer, slot, key, value):
            passes.append((cache.slots, key.shape))
            return write(cache, layer, slot, key, value)

        monkeypatch.setattr(attention.Cache, "write", watched)
        replies = SharedPath(adapter, 1024).answer([replace(r, max_tokens=limit) for r in requests])
        assert {reply.text for reply in replies} == {"Yes"}
        return passes

    assert work(LIMIT) == work(32) != []


@pytest.mark.parametrize(
    "text", [{"max_position_embeddings": 60}, {"model_type": "mistral", "sliding_window": 40}]
)
def test_a_reply_ends_with_the_context_and_goes_on_past_a_window(text):
    adapter = in_memory(**text)
    request = Request(single_turn("What?", photo), 50)
    inputs = oracle.stock_inputs(adapter, request.messages)
    length = inputs["input_ids"].shape[1]
    output = adapter.model.generate(**inputs, max_length=min(length + 50, adapter.context))
    expected = tuple(output[0, length:].tolist())
    assert length < adapter.shareable_length <= length + len(expected)
    for reply in (*SharedPath(adapter, 1024).answer([request]), plain.answer(adapter, request)):
        assert (reply.tokens, reply.truncated) == (expected, True)


def test_reasoning_markers_stay_in_the_text_and_other_special_tokens_go():
    adapter = in_memory()
    adapter.tokenizer.add_special_tokens({"extra_special_tokens": ["<think>", "</think>"]})
    tokens = adapter.tokenizer.encode("<think>A dog<pad>?</think>No<end>", add_special_tokens=False)
    assert adapter.tokenizer.decode(tokens, skip_special_tokens=True) == "A dog?No"
    assert make_reply(adapter, tokens, 1.0, {}, False).text == "<think>A dog?</think>No"
