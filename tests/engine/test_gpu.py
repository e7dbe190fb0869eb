"""The engine on CUDA. Without a GPU these are skipped."""

import pytest
import torch
from support import lines

import harness
from harness.engine import hardware
from harness.engine.check import Checks
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def failures(checkpoint, name, dtype):
    models = Registry().models
    options = ModelOptions({"pretrained": str(checkpoint(name))}, dtype, "cuda")
    checks = Checks(models[name if name in models else "hf"].load(options))
    assert checks.engine.shared
    return checks.adapter.model, [verdict for verdict in checks.run() if not verdict.passed]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("name", ["idefics3", "qwen3", "qwen3vl", "llava", "phi3v"])
def test_check_passes(checkpoint, name, dtype):
    assert failures(checkpoint, name, dtype)[1] == []


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is only one GPU")
def test_check_passes_across_gpus(checkpoint, monkeypatch):
    monkeypatch.setattr(hardware, "choose_device_map", lambda *_: "balanced")
    model, failed = failures(checkpoint, "qwen3vl", "float32")
    assert len({weight.device for weight in model.parameters()}) > 1
    assert failed == []


def test_a_study_gives_the_cpus_replies(pets_study, studied, tmp_path):
    harness.study(**pets_study | {"device": "cuda"}, output=tmp_path)
    ours, theirs = (lines(folder / "records.jsonl") for folder in (tmp_path, studied.folder))
    assert [line["response"] for line in ours] == [line["response"] for line in theirs]
