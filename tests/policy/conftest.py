import pytest
import sighted

import harness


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
    return sighted_model | asked | {"max_new_tokens": 4, "refusal": "Cannot see."}


@pytest.fixture(scope="session")
def tuned(tuning, tmp_path_factory):
    return harness.tune(**tuning, output=tmp_path_factory.mktemp("tuned"))
