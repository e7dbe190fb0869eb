"""Takes the accelerator path on a pretend device, which torch can register only for a process."""

import json
import re
import subprocess
import sys
from pathlib import Path

import full_size
import numpy as np
import pytest
import random_models
import transformers as hf

from harness.plugin import ModelOptions
from harness.plugin.registry import Registry


@pytest.mark.slow
def test_the_gpu_tests_pass_on_it(pytestconfig, tmp_path):
    files = [Path(__file__).with_name(name) for name in ("test_gpu.py", "pretend_cases.py")]
    # Its 16-bit arithmetic is the CPU's, and two cards show all that one does of a family.
    spared = "(16_bits and not qwen3vl-bfloat16) or (each_family and one_card)"
    options = ["-p", "pretend", "-k", f"not ({spared})", "--basetemp", tmp_path / "inner"]
    options += [f"-W{rule}" for rule in pytestconfig.getoption("pythonwarnings") or ()]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *options, *files],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr
    assert not re.search(r"\d+ skipped", result.stdout)


@pytest.mark.parametrize("family", full_size.FAMILIES)
def test_the_simulated_models_have_the_published_shapes(shared, tmp_path, family):
    folder = shared / "checkpoints" / random_models.FOLDERS[family]
    ours = (
        Registry()
        .models[family]
        .load(ModelOptions({"pretrained": full_size.save(family, tmp_path)}))
    )
    published = type(ours.checkpoint)(ModelOptions({"pretrained": folder}))
    built = (checkpoint.build_empty().state_dict() for checkpoint in (ours.checkpoint, published))
    shapes, expected = ({name: weight.shape for name, weight in b.items()} for b in built)
    assert shapes == expected

    theirs = (
        published.processor.image_processor
        if family == "phi3v"
        else hf.AutoImageProcessor.from_pretrained(folder)
    )
    for photo in map(full_size.photo, range(len(full_size.PHOTO_SIZES))):
        pixels = (
            images(photo)["pixel_values"] for images in (ours.processor.image_processor, theirs)
        )
        assert np.array_equal(*pixels)


def test_the_simulated_prompts_are_as_long_as_qwens_tokenizer_makes_them(shared):
    qwens = hf.AutoTokenizer.from_pretrained(
        shared / "checkpoints" / random_models.FOLDERS["qwen3vl"]
    )
    texts = [messages[-1].text for messages in full_size.conversations()]
    assert len(set(texts)) == len(full_size.QUESTIONS)
    for text in texts:
        assert len(full_size.tokenizer().encode(text)) == pytest.approx(
            len(qwens.encode(text)), abs=2
        )


@pytest.mark.slow
def test_the_proof_of_a_gpu_writes_its_file(pytestconfig, tmp_path):
    script, output = pytestconfig.rootpath / "benchmarks" / "prove_gpu.py", tmp_path / "proof.json"
    small = ["--pretend", "--small", "--family", "qwen3vl", "--tests", "outside_encode"]
    subprocess.run([sys.executable, script, *small, "--output", output], check=True)
    proof = json.loads(output.read_text())
    assert proof["machine"]["cards"][0]["name"] == "a pretend card"
    assert list(proof["tests"]["outcomes"].values()) == ["passed"]
    assert [check["passed"] for check in proof["ours qwen3vl"]["checks"]] == [True] * 5
    assert min(proof["ours qwen3vl"][path]["questions"] for path in ("shared", "plain")) >= 4

    late = subprocess.run([sys.executable, script, *small, "--output", output, "--seconds", "0"])
    assert late.returncode == 1
    assert json.loads(output.read_text())["machine"]["error"] == "there was no time left"
