"""`harness.read_run`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import lines

import harness
from harness.store.direction import Direction


def test_replies_measures_and_states_line_up_with_the_items(studied):
    run = harness.read_run(studied.folder)
    assert run.replies["item"].is_monotonic_increasing
    assert (run.items["id"].to_numpy()[run.replies["item"]] == run.replies["id"]).all()
    stored = [lines(studied.folder / f"{name}.jsonl") for name in ("records", "sweeps", "controls")]
    assert len(run.replies) == sum(map(len, stored))

    careful = run.replies.query("condition == 'careful' and arm == 'unsteered' and split == 'fit'")
    abstained = (careful["outcome"] == "abstained").to_numpy()
    states = run.states[careful["item"], 1]
    direction = Direction.load(studied.folder).vectors
    means = states[abstained].mean(0) - states[~abstained].mean(0)
    np.testing.assert_allclose(means, direction, atol=1e-4)
    projected = (run.states[:, :, -1] @ direction[-1]) / np.linalg.norm(direction[-1])
    np.testing.assert_allclose(run.measures["projection"][:, :, -1], projected, atol=1e-3)


def test_format_1_gives_its_states_or_says_that_it_has_none(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "format-1", tmp_path / "run")
    with pytest.raises(harness.InputError, match="no hidden states"):
        _ = harness.read_run(folder).states

    (folder / "work").mkdir()
    items = lines(folder / "items.jsonl")[::-1]
    unit = "".join(json.dumps(item) + "\n" for item in items for _ in range(4))
    (folder / "work" / "fit-0.jsonl").write_text(unit)
    states = np.arange(len(items), dtype=np.float32).reshape(-1, 1, 1, 1)
    save_file({"states": states}, folder / "work" / "fit-0.safetensors")
    assert harness.read_run(folder).states.ravel().tolist() == list(range(len(items)))[::-1]
