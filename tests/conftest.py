import functools
import logging
import os
import shutil
from pathlib import Path

import pytest
import sighted
from hypothesis import settings

import harness

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SMOLVLM_256M = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="session", autouse=True)
def _assets(tmp_path_factory):
    """Passed start-up checks are remembered here, and not in the user's cache."""
    from huggingface_hub import constants

    folder = str(tmp_path_factory.mktemp("assets"))
    os.environ["HF_ASSETS_CACHE"] = constants.HF_ASSETS_CACHE = folder
    os.environ["HARNESS_FEATURE_CACHE_GB"] = "0"  # Tests count passes through the tower.
    return folder


@pytest.fixture(autouse=True)
def _no_earlier_checks(_assets):
    shutil.rmtree(_assets, ignore_errors=True)


@pytest.fixture(scope="session")
def shared():
    """Other people's data and checkpoints, which the repository does not hold."""
    folder = os.environ.get("HARNESS_TEST_DATA")
    if not folder or not Path(folder, "data").is_dir():
        pytest.skip("HARNESS_TEST_DATA does not name the reference data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def checkpoint(request, tmp_path_factory):
    """The folder of a small random model, built when first asked for.

    `qwen3vl`, `llava`, `smolvlm` and `phi3v` have the published processors and templates.
    """
    import random_models
    import tiny
    import transformers as hf

    @functools.cache
    def build(name):
        folder = tmp_path_factory.mktemp(name)
        if name == "planted":
            return tiny.save_planted(folder)
        if name == "smolvlm":
            config = hf.AutoConfig.from_pretrained(SMOLVLM_256M)
            config.text_config.update(random_models.SMALL_TEXT)
            config.vision_config.update(tiny.TOWER | {"patch_size": 16})
            processor = hf.AutoProcessor.from_pretrained(SMOLVLM_256M, size={"longest_edge": 1024})
            return random_models.save((config, processor, None), folder)
        if name in random_models.FOLDERS:
            checkpoints = request.getfixturevalue("shared") / "checkpoints"
            return random_models.save_named(name, checkpoints, folder, small=True)
        return random_models.save(getattr(tiny, name)(), folder)

    return build


@pytest.fixture(scope="session")
def load(checkpoint):
    """That model's adapter, in float32."""
    from harness.plugin import ModelOptions
    from harness.plugin.registry import Registry

    @functools.cache
    def adapter(name):
        args = {"pretrained": str(checkpoint(name))} | ({"num_crops": 2} if name == "phi3v" else {})
        models = Registry().models
        return models[name if name in models else "hf"].load(ModelOptions(args, "float32", "cpu"))

    return adapter


@pytest.fixture(scope="session")
def pets(checkpoint, tmp_path_factory):
    """The arguments that put the planted model to its task."""
    import tiny

    folder = tmp_path_factory.mktemp("pets")
    (folder / "bare.txt").write_text("{question}\n")
    (folder / "careful.txt").write_text("Be careful.\n{question}\n")
    return {
        "model": "hf",
        "model_args": {"pretrained": str(checkpoint("planted"))},
        "task": tiny.write_task(folder / "pets.csv"),
        "condition": [folder / "bare.txt", folder / "careful.txt"],
        "dtype": "float32",
        "device": "cpu",
        "max_new_tokens": 4,
    }


@pytest.fixture(scope="session")
def pets_study(pets):
    return pets | {"baseline": pets["condition"][0], "condition": pets["condition"][1]}


@pytest.fixture(scope="session")
def studied(pets_study, tmp_path_factory):
    return harness.study(**pets_study, output=tmp_path_factory.mktemp("study"))


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in this process, from an empty folder."""
    from click.testing import CliRunner

    from harness.cli import main

    monkeypatch.chdir(tmp_path)
    yield lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    for package in ("harness", "harness_plugins", "harness_tasks"):
        logging.getLogger(package).handlers.clear()


@pytest.fixture
def asked(monkeypatch):
    """Every request that reaches a local model."""
    from harness.engine.local import Engine

    requests, answer = [], Engine.answer
    monkeypatch.setattr(
        Engine, "answer", lambda self, new: requests.extend(new) or answer(self, new)
    )
    return requests


@pytest.fixture(scope="session")
def prompts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")
    for name, text in sighted.PROMPTS.items():
        (folder / f"{name}.txt").write_text(text)
    return {name: folder / f"{name}.txt" for name in sighted.PROMPTS}


@pytest.fixture(scope="session")
def sighted_model(tmp_path_factory):
    """The arguments that load it."""
    folder = sighted.save(tmp_path_factory.mktemp("sighted"))
    args = {"pretrained": str(folder)}
    return {"model": "hf", "model_args": args, "dtype": "float32", "device": "cpu"}


@pytest.fixture(scope="session")
def animals(tmp_path_factory):
    return sighted.write_task(tmp_path_factory.mktemp("animals") / "animals.csv")


@pytest.fixture(scope="session")
def new_animals(tmp_path_factory):
    """On photos that no tuning sees."""
    return sighted.write_task(tmp_path_factory.mktemp("new") / "new.csv", photos=12, first=100)


@pytest.fixture(scope="session")
def tuning(sighted_model, animals, prompts):
    """The arguments that hold the model to `careful`, which needs both steering and a gate."""
    asked = {"task": animals, "condition": prompts["careful"], "baseline": prompts["bare"]}
    made = {"examples": "swapped,spoilt", "keep": 0.95}  # It knows too few words for the others.
    return sighted_model | asked | made | {"max_new_tokens": 4, "refusal": "Cannot see."}


@pytest.fixture(scope="session")
def tuned(tuning, tmp_path_factory):
    return harness.tune(**tuning, output=tmp_path_factory.mktemp("tuned"))


@pytest.fixture(scope="session")
def own(sighted_model):
    """The model and processor, as a user loads them."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    folder = sighted_model["model_args"]["pretrained"]
    return AutoModelForImageTextToText.from_pretrained(folder), AutoProcessor.from_pretrained(
        folder
    )


@pytest.fixture(scope="session")
def gated(tuning, prompts, tmp_path_factory):
    """A tuning whose policy is a gate alone."""
    plain = {"condition": prompts["bare"], "output": tmp_path_factory.mktemp("gated")}
    return harness.tune(**tuning | plain)
