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

from harness.data.conditions import Prompt
from harness.engine import hardware, lora
from harness.engine.adapter import Adapter
from harness.engine.checkpoint import Checkpoint
from harness.engine.local import Engine
from harness.errors import InputError
from harness.plugin import ModelOptions
from harness.requests import Request
from harness_plugins.models.phi3v import Phi3V

REQUEST = Request(lambda: tiny.photo(1), Prompt("What is it?"), 3, keep_states=True)


def loaded(folder):
    return Adapter.load(ModelOptions({"pretrained": str(folder)}, "float32", "cpu"))


@pytest.fixture(scope="module")
def tuned(checkpoint, tmp_path_factory):
    """A LoRA folder as peft saves it, and the states of peft's own merged model."""
    base = loaded(checkpoint("idefics3"))
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["q_proj", "gate_proj"], init_lora_weights=False)
    model, folder = peft.get_peft_model(base.model, config), tmp_path_factory.mktemp("lora")
    model.save_pretrained(folder)
    model.merge_and_unload()
    return folder, oracle.run(base, REQUEST.image(), REQUEST.prompt)[1]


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


def test_a_lora_without_peft_is_named(tuned, monkeypatch):
    monkeypatch.setattr(lora, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"holds a LoRA.*pip install peft"):
        loaded(tuned[0])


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
