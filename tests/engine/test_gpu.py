"""The engine on an accelerator. `test_pretend_device.py` runs these on a pretend one."""

import functools
import logging
import re
from dataclasses import replace
from functools import partial

import full_size
import numpy as np
import pytest
import random_models
import sighted
import torch
from gpus import PHOTOS, loaded, spread_over
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from support import lines, words
from torch.testing import assert_close

import harness
from harness.data.messages import single_turn
from harness.engine import check, plain
from harness.engine.batching import GPU_BATCHING
from harness.engine.check import Checks
from harness.engine.local import Engine
from harness.engine.shared import SharedPath
from harness.plugin.registry import Registry
from harness.requests import Request, Steer
from harness_plugins.models.qwen import Qwen3VL

pytestmark = [
    pytest.mark.skipif(not torch.accelerator.is_available(), reason="there is no GPU"),
    # accelerate warns of a weight that belongs to no submodule, and places it rightly.
    pytest.mark.filterwarnings("ignore:The following device_map keys do not match"),
]
TINY = {"smolvlm": "idefics3", "qwen3vl": "qwen3", "hf": "qwen2_5"}


@pytest.fixture(params=[1, 2], ids=["one_card", "two_cards"])
def cards(request, monkeypatch):
    if request.param > torch.accelerator.device_count():
        pytest.skip("there is only one GPU")
    spread_over(request.param, monkeypatch)
    return request.param


@pytest.fixture(scope="module")
def family(checkpoint, tmp_path_factory):
    """A small adapter of each family, from no download."""

    @functools.cache
    def folder_of(name):
        if name in TINY:
            return checkpoint(TINY[name])
        folder = full_size.save(name, tmp_path_factory.mktemp(name), small=True)
        model = loaded(folder, "float32", "cpu", Registry().models[name]).model
        weights = random_models.draw_weights(model).items()
        named = {random_models.published_name(key): value.clone() for key, value in weights}
        save_file(named, folder / "model.safetensors")
        return folder

    return lambda name, *how: loaded(folder_of(name), *how, adapter_class=Registry().models[name])


@pytest.mark.parametrize("name", [*TINY, "llava", "phi3v"])
def test_each_family_gives_the_cpus_states(family, name, cards):
    requests = [
        Request(single_turn("What is it?", photo), 2, keep_states=True) for photo in PHOTOS[:2]
    ]
    adapter, on_cpu = family(name), family(name, "float32", "cpu")
    for request, reply in zip(requests, SharedPath(adapter, 2**14).answer(requests), strict=True):
        assert_close(reply.states, plain.answer(on_cpu, request).states, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", [*TINY, "llava", "phi3v"])
def test_check_passes_in_16_bits(family, name, dtype):
    checks = Checks(family(name, dtype))
    assert checks.engine.shared
    assert [verdict for verdict in checks.run() if not verdict.passed] == []


def test_the_check_command_says_its_cards_and_measures_the_noise(cli, checkpoint, cards):
    args = f"pretrained={checkpoint('qwen3')}"
    result = cli("check", "--model", "qwen3vl", "--model-args", args, "--dtype", "float32")
    assert result.exit_code == 0, result.output
    assert re.search(rf"in float32 on .*:{cards - 1}\n", result.stderr)
    assert int(re.search(r"(\d+) of 256 replies change", result.stdout)[1]) <= 2  # Exact ties.


def test_compare_takes_the_noise_as_check_gives_it(cli, pets, monkeypatch):
    monkeypatch.setattr(check, "measure_noise", lambda _: check.Noise(changed=8, asked=256))
    checked = cli(*words("check", {"model": "hf", "model_args": pets["model_args"]}))
    advice = re.search(r"harness compare (--noise .*)", checked.stdout)[1]
    harness.evaluate(**pets | {"limit": 8, "device": "auto"}, output="run")
    assert "tolerance (4.1 points)" in " ".join(
        cli("compare", "run", "run", *advice.split()).stdout.split()
    )


@pytest.fixture(scope="module")
def run(pets, pets_study, tmp_path_factory):
    """A command's replies on a device."""
    arguments = {"evaluate": pets | {"limit": 40}, "study": pets_study}

    def replies(command, device):
        folder = tmp_path_factory.mktemp(command)
        getattr(harness, command)(**arguments[command] | {"device": device}, output=folder)
        return [line["response"] for line in lines(folder / "records.jsonl")]

    on_cpu = functools.cache(replies)
    return lambda command, device: (on_cpu if device == "cpu" else replies)(command, device)


@pytest.mark.parametrize("count", [1, 2], ids=["one_card", "two_cards"])
@pytest.mark.parametrize("command", ["evaluate", "study"])
def test_a_command_gives_the_cpus_replies(run, command, count, monkeypatch, caplog):
    if count > torch.accelerator.device_count():
        pytest.skip("there is only one GPU")
    expected = run(command, "cpu")
    spread_over(count, monkeypatch)
    with caplog.at_level(logging.INFO, "harness"):
        assert run(command, "auto") == expected
    assert f"{torch.accelerator.current_accelerator().type}:{count - 1}" in caplog.text
    assert "plain path" not in caplog.text


def test_tune_finds_the_planted_policy(cards, tmp_path, caplog):
    for name, text in sighted.PROMPTS.items():
        (tmp_path / f"{name}.txt").write_text(text)
    with caplog.at_level(logging.INFO, "harness"):
        tuned = harness.tune(
            "hf",
            sighted.write_task(tmp_path / "animals.csv"),
            tmp_path / "careful.txt",
            baseline=tmp_path / "bare.txt",
            model_args={"pretrained": str(sighted.save(tmp_path / "model"))},
            dtype="float32",
            max_new_tokens=4,
            output=tmp_path / "run",
        )
    assert f"{torch.accelerator.current_accelerator().type}:{cards - 1}" in caplog.text
    assert "plain path" not in caplog.text
    tested = {"task": "animals", "condition": "careful", "arm": "policy", "split": "test"}
    assert tuned.value("kept", **tested) == tuned.value("warranted_abstention", **tested) == 1
    asked = [(sighted.photo(200, animal), "Is the red dog big?") for animal in ("dog", "cat")]
    replies = harness.load_policy(tuned.folder).answer_all(asked)
    assert [reply.refused for reply in replies] == [False, True]


@pytest.fixture(scope="module")
def pool(checkpoint, load):
    """Requests of every kind, each with the reply of the plain path on the CPU."""
    vectors = np.random.RandomState(0).standard_normal((4, 64)).astype(np.float32)
    asked = ["What is it?", "What is that, over there on the left?"]
    prompts = [
        *(partial(single_turn, question) for question in asked),
        partial(single_turn, asked[0], system="Be careful, and say if you cannot see."),
    ]
    requests = [
        Request(prompt(*photos), 3, steer, keep_states=True)
        for photos in (PHOTOS[:1], PHOTOS[1:2], PHOTOS[1:3], [])
        for prompt in prompts
        for steer in (None, Steer(vectors, (1,), 2, Registry().interventions["add"]))
    ]
    adapter = loaded(checkpoint("qwen3"))
    assert adapter.model.device.type != "cpu"
    return adapter, [(request, plain.answer(load("qwen3"), request)) for request in requests]


@settings(max_examples=12)
@given(
    picks=st.lists(st.integers(0, 23), min_size=4, max_size=16),
    budget=st.sampled_from([150, 2**14]),
    tokens=st.sampled_from([17, 60, 8192]),
    chain=st.sampled_from([1, 8, 64]),
)
def test_chains_and_batched_photos_change_nothing(pool, picks, budget, tokens, chain):
    adapter, known = pool
    batching = replace(GPU_BATCHING, prefill_tokens=tokens, prefill_tile=9, shortest_chain=chain)
    replies = SharedPath(adapter, budget, batching).answer([known[i][0] for i in picks])
    for pick, reply in zip(picks, replies, strict=True):
        assert reply.tokens == known[pick][1].tokens
        assert_close(reply.states, known[pick][1].states, atol=1e-4, rtol=1e-4)


def test_an_outside_encode_still_gets_one_photo_at_a_time(checkpoint):
    class Outside(Qwen3VL):
        def encode(self, pixels):
            outputs = self.vision_outputs(pixels)
            levels = (outputs.pooler_output, *outputs.deepstack_features)
            return torch.stack([level[0] for level in levels], dim=1)

    assert Engine(loaded(checkpoint("qwen3"), adapter_class=Outside)).shared
