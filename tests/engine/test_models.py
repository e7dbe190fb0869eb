"""The model families, `hf`, loading, and `harness check`."""

import json
import runpy
import shutil

import oracle
import pytest
import random_models
import tiny
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from harness.data.messages import single_turn
from harness.engine import identity, plain
from harness.engine.adapter import Adapter
from harness.engine.check import Checks
from harness.engine.local import Engine
from harness.errors import InputError
from harness.plugin import ModelOptions
from harness.requests import Request
from harness.testing import AdapterTests
from harness_plugins.models.phi3v import Phi3V
from harness_plugins.models.phi3v_model import Phi3Vision
from harness_plugins.models.qwen import Qwen3VL, QwenVL

slow = pytest.mark.slow


class TestFamilies(AdapterTests):
    @pytest.fixture(params=["idefics3", "qwen3", "qwen2_5", "gemma3", "recurrent"])
    def adapter(self, request, load):
        return load(request.param)


@slow
@pytest.mark.parametrize("name", ["qwen3vl", "llava", "phi3v"])
def test_check_passes_with_the_published_processors(cli, checkpoint, name):
    args = f"pretrained={checkpoint(name)}" + ",num_crops=2" * (name == "phi3v")
    result = cli("check", "--model", name, "--model-args", args, "--dtype", "fp32")
    assert result.exit_code == 0, result.output
    assert "packed requests: same replies" in result.stdout
    assert result.stdout.count("Answer only when the evidence") == 2


@pytest.mark.parametrize(
    ("family", "shares"), [("gemma3", False), ("qwen2_5", True), ("recurrent", False)]
)
def test_hf_gives_the_stock_replies(load, caplog, family, shares):
    adapter = load(family)
    engine = Engine(adapter)
    assert bool(engine.shared) == shares
    assert ("plain path" in caplog.text) != shares
    requests = [
        Request(single_turn(q, lambda: tiny.photo(3)), 6) for q in ("What?", "Who is there?")
    ]
    expected = [oracle.stock_reply(adapter, r.messages, 6) for r in requests]
    assert [reply.text for reply in engine.answer(requests)] == expected


class WrongPositions(Qwen3VL):
    positions = Adapter.positions


class LostDeepStack(QwenVL):
    model_types = Qwen3VL.model_types


class DroppedInstruction(Qwen3VL):
    def render_chat(self, turns, ask_for_reply=True):
        return super().render_chat([one for one in turns if one.role != "system"], ask_for_reply)


class Blind(Qwen3VL):
    def inputs(self, images, text, **extra):
        return super().inputs([Image.new("RGB", image.size) for image in images], text, **extra)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("broken", "check"),
    [
        (WrongPositions, "paths agree"),
        (LostDeepStack, "paths agree"),
        (DroppedInstruction, "instruction reaches model"),
        (Blind, "photo reaches model"),
    ],
)
def test_check_fails_on_a_broken_adapter(cli, checkpoint, monkeypatch, broken, check, dtype):
    monkeypatch.setattr("harness_plugins.models.qwen.Qwen3VL", broken)
    args = f"pretrained={checkpoint('qwen3')}"
    result = cli("check", "--model", "qwen3vl", "--model-args", args, "--dtype", dtype)
    assert result.exit_code == 1
    assert f"FAIL {check}" in result.stdout


@slow
def test_check_passes_in_bf16_at_qwens_true_width(shared):
    config, processor, _ = random_models.qwen3vl(shared / "checkpoints", num_hidden_layers=3)
    assert config.text_config.hidden_size == 4096
    model = random_models.build(config, torch.bfloat16)
    checks = Checks(Qwen3VL.load(ModelOptions({"pretrained": model, "processor": processor})))
    assert checks.engine.shared
    assert [verdict for verdict in checks.run() if not verdict.passed] == []


@pytest.fixture(scope="module")
def published_phi(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phi")
    runpy.run_path(shared / "checkpoints" / "make_tiny_phi3v.py")["main"](folder)
    return folder


@slow
def test_phi3v_matches_its_original_code(shared, published_phi):
    adapter = Phi3V.load(ModelOptions({"pretrained": str(published_phi)}, "float32", "cpu"))
    engine = Engine(adapter)
    for case in json.loads((shared / "checkpoints" / "phi3v_expected.json").read_text()):
        with Image.open(shared / case["image"]) as file:
            image = file.convert("RGB")
        messages = single_turn(case["user_text"], image.copy, system=case["system"])
        assert adapter.render_chat(messages) == case["prompt"]
        ids = adapter.inputs([image], case["prompt"])["input_ids"][0].tolist()
        before = case["input_ids_with_image_run_collapsed"].index(-1)
        collapsed = case["input_ids_with_image_run_collapsed"]
        assert ids == collapsed[:before] + [-1] * case["image_tokens"] + collapsed[before + 1 :]

        request = Request(messages, 6, keep_states=True)
        for reply in (*engine.answer([request]), plain.answer(adapter, request)):
            assert (list(reply.tokens), reply.text) == (case["greedy_ids"], case["greedy_text"])
            states = torch.tensor(case["block_outputs_last_position_first8"])
            assert_close(reply.states[:, :8], states, atol=1e-4, rtol=0)
            top = engine.lens(reply.states[-1:])[0].topk(5)
            assert top.indices.tolist() == case["top5_ids"]
            assert top.values.tolist() == pytest.approx(case["top5_logits"], abs=1e-4)


@slow
def test_phi3v_past_its_rope_switch_equals_whole_forward_passes(load):
    adapter = load("phi3v")
    words = (
        4094
        - oracle.stock_inputs(adapter, single_turn("a", lambda: tiny.photo(0)))["input_ids"].shape[
            1
        ]
    )
    request = Request(single_turn("a" + " a" * words, lambda: tiny.photo(0)), 5)
    [reply] = Engine(adapter).answer([request])
    assert reply.tokens == oracle.run(adapter, request.messages, steps=5)[0]


@pytest.mark.parametrize("name", ["qwen3vl", "phi3v"])
def test_weight_names_at_full_size_equal_the_published_index(shared, name):
    checkpoints = shared / "checkpoints"
    folder = checkpoints / random_models.FOLDERS[name]
    if name == "phi3v":
        with torch.device("meta"):
            model = Phi3Vision(random_models.phi3v_config(checkpoints))
    else:
        model = Qwen3VL.load(ModelOptions({"pretrained": str(folder)})).checkpoint.build_empty()
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    assert set(map(random_models.published_name, model.state_dict())) == set(index["weight_map"])
    assert 2 * model.num_parameters() == index["metadata"]["total_size"]


@pytest.mark.parametrize(("change", "message"), [("drop", "lacks"), ("add", "another model")])
def test_a_missing_or_unused_phi_weight_is_an_error(checkpoint, tmp_path, change, message):
    folder = shutil.copytree(checkpoint("phi3v"), tmp_path / "phi")
    weights = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}
    if change == "drop":
        del weights["model.vision_embed_tokens.glb_GN"]
    else:
        weights["model.stray.weight"] = torch.ones(1)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    with pytest.raises(InputError, match=message):
        _ = Phi3V.load(ModelOptions({"pretrained": str(folder)})).model


@slow
def test_sharded_phi_weights_load(checkpoint, load, tmp_path):
    folder = shutil.copytree(checkpoint("phi3v"), tmp_path / "phi")
    weights = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}
    (folder / "model.safetensors").unlink()
    shards = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(weights)}
    for shard in set(shards.values()):
        save_file({n: w for n, w in weights.items() if shards[n] == shard}, folder / shard)
    index = json.dumps({"metadata": {}, "weight_map": shards})
    (folder / "model.safetensors.index.json").write_text(index)
    model = Phi3V.load(ModelOptions({"pretrained": str(folder)}, "float32")).model
    assert identity.fingerprint(model) == identity.fingerprint(load("phi3v").model)


def test_remote_code_runs_only_when_asked(checkpoint, tmp_path):
    folder, ran = shutil.copytree(checkpoint("idefics3"), tmp_path / "m"), tmp_path / "ran"
    (folder / "custom.py").write_text(f"open({str(ran)!r}, 'w').close()")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="trust_remote_code=true"):
        Adapter.load(ModelOptions({"pretrained": str(folder)}))
    assert not ran.exists()


def test_a_fingerprint_survives_a_change_of_dtype_and_not_of_weights(checkpoint):
    def fingerprint(name, dtype):
        options = ModelOptions({"pretrained": str(checkpoint(name))}, dtype, "cpu")
        return identity.fingerprint(Adapter.load(options).model)

    assert fingerprint("idefics3", "float32") == fingerprint("idefics3", "bfloat16")
    assert fingerprint("idefics3", "float32") != fingerprint("planted", "float32")
