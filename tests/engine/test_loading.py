"""Where a checkpoint goes, what is refused before it loads, and LoRA folders."""

import json
import logging
import shutil

import full_size
import oracle
import peft
import pytest
import tiny
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers.quantizers import quantizer_bnb_4bit

from harness.data.messages import single_turn
from harness.engine import hardware, identity
from harness.engine.adapter import Adapter
from harness.engine.checkpoint import Checkpoint
from harness.engine.local import Engine
from harness.errors import InputError
from harness.plugin import ModelOptions
from harness.requests import Request
from harness_plugins.models.phi3v import Phi3V

REQUEST = Request(single_turn("What is it?", lambda: tiny.photo(1)), 3, keep_states=True)


def loaded(folder, **args):
    return Adapter.load(ModelOptions({"pretrained": str(folder)} | args, "float32", "cpu"))


@pytest.fixture(scope="module")
def tuned(checkpoint, tmp_path_factory):
    """A LoRA folder as peft saves it, and the states of peft's own merged model."""
    base = loaded(checkpoint("idefics3"))
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["q_proj", "gate_proj"], init_lora_weights=False)
    model, folder = peft.get_peft_model(base.model, config), tmp_path_factory.mktemp("lora")
    model.save_pretrained(folder)
    model.merge_and_unload()
    return folder, oracle.run(base, REQUEST.messages)[1]


@pytest.mark.parametrize("beside", [(), ("config.json",), ("*",)])
def test_a_lora_is_applied_whatever_else_its_folder_holds(
    tuned, checkpoint, load, tmp_path, beside
):
    folder = shutil.copytree(tuned[0], tmp_path / "lora")
    for file in (file for name in beside for file in checkpoint("idefics3").glob(name)):
        shutil.copy(file, folder)
    engine, base = Engine(loaded(folder)), Engine(load("idefics3"))
    assert engine.shared
    assert_close(engine.answer([REQUEST])[0].states, tuned[1], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(base.answer([REQUEST])[0].states, tuned[1], atol=1e-2)
    assert engine.describe()["pretrained"] == str(folder)
    assert engine.describe()["weights"] != base.describe()["weights"]


def test_a_lora_whose_base_is_elsewhere_is_named(tuned, tmp_path):
    path = shutil.copytree(tuned[0], tmp_path / "lora") / "adapter_config.json"
    config = json.loads(path.read_text()) | {"base_model_name_or_path": str(tmp_path / "gone")}
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match="Correct base_model_name_or_path"):
        loaded(path.parent)


def test_a_lora_with_another_models_weight_names_is_refused(tuned, tmp_path):
    path = shutil.copytree(tuned[0], tmp_path / "lora") / "adapter_model.safetensors"
    save_file({k.replace("layers", "h"): v.clone() for k, v in load_file(path).items()}, path)
    with pytest.raises(InputError, match="does not fit"):
        _ = loaded(path.parent).model


def test_phi_is_refused_for_its_size_before_any_shard_is_fetched(tmp_path, monkeypatch):
    folder, fetched, file = full_size.save("phi3v", tmp_path), [], Checkpoint.file
    monkeypatch.setattr(Checkpoint, "file", lambda s, name: fetched.append(name) or file(s, name))
    monkeypatch.setattr(hardware, "free_bytes", lambda _: 4 * hardware.GIB)
    with pytest.raises(InputError, match=r"needs about 9\.\d GiB"):
        _ = Phi3V.load(ModelOptions({"pretrained": str(folder)}, "bfloat16", "cpu")).model
    assert fetched == ["config.json", "preprocessor_config.json"]


@pytest.mark.parametrize(
    ("built_for", "cause"), [(None, "built for the CPU alone"), ("cuda", "Update the driver")]
)
def test_a_large_model_never_lands_on_the_cpu_unawares(tmp_path, monkeypatch, built_for, cause):
    def accelerator(check_available=False):
        return torch.device(built_for) if built_for and not check_available else None

    args = {"pretrained": str(full_size.save("llava", tmp_path))}
    monkeypatch.setattr(torch.accelerator, "current_accelerator", accelerator)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "free_bytes", lambda _: hardware.GIB)
    with pytest.raises(InputError, match=rf"7\.1 billion.*{cause}.*--device cpu"):
        _ = Adapter.load(ModelOptions(args)).model
    with pytest.raises(InputError, match="needs about"):  # Asked for, it gets to the size check.
        _ = Adapter.load(ModelOptions(args, device="cpu")).model


def test_the_device_and_dtype_are_said_before_the_weights_load(checkpoint, monkeypatch, caplog):
    adapter = loaded(checkpoint("idefics3"))
    monkeypatch.setattr(hf.AutoModelForImageTextToText, "from_pretrained", lambda *_, **__: 1 / 0)
    with caplog.at_level(logging.INFO, "harness"), pytest.raises(ZeroDivisionError):
        _ = adapter.model
    assert "in float32 on cpu" in caplog.text


NF4 = {"quant_method": "bitsandbytes", "load_in_4bit": True}
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}


def quantised(folder, settings, gib):
    """Qwen3-VL-8B, with a sparse file in place of its weights."""
    path = full_size.save("qwen3vl", folder) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"quantization_config": settings}))
    with path.with_name("model.safetensors").open("wb") as weights:
        weights.truncate(gib * hardware.GIB)
    return Adapter.load(ModelOptions({"pretrained": str(path.parent)}, "bfloat16", "cpu"))


@pytest.mark.parametrize(("settings", "needed"), [(NF4, 6), (FP8, 17)])  # A CPU widens FP8 again.
def test_a_quantised_checkpoint_has_its_real_size(tmp_path, monkeypatch, settings, needed):
    kind = quantizer_bnb_4bit.Bnb4BitHfQuantizer
    monkeypatch.setattr(kind, "validate_environment", lambda *_, **__: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "free_bytes", lambda _: hardware.GIB)
    with pytest.raises(InputError, match=rf"needs about {needed}\.\d GiB"):
        _ = quantised(tmp_path, settings, gib=6).model


@pytest.mark.parametrize(
    ("settings", "cause"), [(NF4, "pip install -U bitsandbytes"), ({"quant_method": "new"}, "new")]
)
def test_a_quantisation_that_cannot_load_is_named(tmp_path, monkeypatch, settings, cause):
    monkeypatch.setattr(quantizer_bnb_4bit, "is_bitsandbytes_available", lambda: False)
    monkeypatch.setattr(hardware, "free_bytes", lambda _: 100 * hardware.GIB)
    with pytest.raises(InputError, match=f"is quantised.*{cause}"):
        _ = quantised(tmp_path, settings, gib=0).model


def test_quantised_weights_are_part_of_a_models_identity(checkpoint):
    adapter = loaded(checkpoint("idefics3"))
    model, codes = adapter.model, torch.ones(3, dtype=torch.uint8)
    model.is_quantized = True
    model.register_buffer("qweight", codes)
    before = identity.describe(adapter)
    codes[0] = 7
    after = identity.describe(adapter)
    assert {key for key in before if before[key] != after[key]} == {"fingerprint", "weights"}


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ImportError("\nThe tower requires timm.\nRun `pip install timm`."), "pip install timm"),
        (RuntimeError("MPS backend out of memory"), "ran out of memory"),
    ],
)
def test_a_failure_to_load_is_explained(checkpoint, monkeypatch, error, message):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(hf.AutoModelForImageTextToText, "from_pretrained", fail)
    with pytest.raises(InputError, match=message):
        _ = loaded(checkpoint("idefics3")).model


def test_a_macs_free_memory_comes_from_its_own_backend(monkeypatch):
    # pytorch/pytorch/issues/186430: `torch.accelerator`'s memory calls fail there.
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 12)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 5)
    assert hardware.free_bytes(torch.device("mps")) == 7


THINKS = "{{ '<think>' if enable_thinking is not false }}"
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


def test_template_options_reach_both_paths(checkpoint, load, tmp_path):
    folder = shutil.copytree(checkpoint("idefics3"), tmp_path / "thinker")
    (folder / "chat_template.jinja").write_text(tiny.template("<image>") + THINKS)
    adapter = loaded(folder, **NO_THINKING)
    assert loaded(folder).render_chat(REQUEST.messages).endswith("<think>")
    assert "<think>" not in adapter.render_chat(single_turn("Hi"))
    expected = oracle.run(load("idefics3"), REQUEST.messages)[1]
    for share in (True, False):
        [reply] = Engine(adapter, share).answer([REQUEST])
        assert_close(reply.states, expected, atol=1e-4, rtol=1e-4)


def test_template_options_reach_phis_own_rendering(tmp_path):
    folder = full_size.save("phi3v", tmp_path)
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}" + THINKS)
    adapter = Phi3V.load(ModelOptions({"pretrained": str(folder)} | NO_THINKING))
    assert adapter.render_chat(single_turn("Hi")) == "Hi"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"max_pixel": "hunter2"}, "Unknown model argument"),
        ({"api_key": "hunter2"}, "Keep api_key out"),
        ({"token": "hunter2"}, "hf auth login"),
        ({"pretrained": "https://me:hunter2@example.invalid/model"}, "no password"),
        ({"revision": "https://example.invalid/?key=hunter2"}, "no password"),
        ({"chat_template_kwargs": "{enable_thinking:false}"}, "JSON object"),
        (NO_THINKING, "takes no 'enable_thinking'"),
        ({"chat_template_kwargs": {"add_generation_prompt": False}}, "takes no"),
    ],
)
def test_arguments_are_checked_without_weights_and_show_no_secret(
    checkpoint, tmp_path, args, message
):
    no_weights = shutil.ignore_patterns("*.safetensors")
    folder = shutil.copytree(checkpoint("idefics3"), tmp_path / "model", ignore=no_weights)
    assert loaded(folder).config.model_type == "idefics3"
    with pytest.raises(InputError, match=message) as refusal:
        loaded(folder, **args)
    assert "hunter2" not in str(refusal.value)
