"""Every release opens the stored runs of every format, whole."""

import json
import shutil
from pathlib import Path

import pytest
from support import lines

import harness
from harness import InputError
from harness.store.direction import Direction
from harness.store.run import Run


@pytest.fixture(params=[1, 2])
def stored(request, tmp_path):
    """Studies of the planted model. Never make one again: it must open as it is."""
    return shutil.copytree(Path(__file__).parents[1] / f"format-{request.param}", tmp_path / "run")


def test_a_stored_run_opens_whole(stored):
    run = Run.open(stored)
    replies = sum(len(lines(stored / f"{n}.jsonl")) for n in ("records", "sweeps", "controls"))
    assert (len(run.items), len(run.replies()), len(run.thumbnails())) == (80, replies, 10)
    assert run.measures["influence"].shape == (80, 2, 6)
    direction = Direction.load(stored)
    assert (direction.vectors.shape, direction.origin.layers) == ((6, 64), [3])
    result = harness.make_report(stored)
    assert result.value("abstention", condition="careful") == 0.5
    assert result.value("abstention", arm="suppress") == 0


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_format_2_keeps_its_judge_its_labels_and_its_states(stored):
    run = harness.read_run(stored)
    assert run.states.shape == (80, 2, 6, 64)
    assert run.replies["label"].dropna().tolist() == ["incorrect"]
    judged = run.replies["judge_outcome"].notna()
    assert judged.tolist() == (run.replies["response"] == "Unanswerable").tolist()


def test_a_newer_format_is_refused(stored, pets_study):
    manifest = json.loads((stored / "run.json").read_text())
    (stored / "run.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match="format 99"):
        harness.make_report(stored)
    with pytest.raises(InputError, match="format 99"):
        harness.study(**pets_study, output=stored)


def test_a_damaged_file_is_named(stored):
    (stored / "records.jsonl").write_bytes((stored / "records.jsonl").read_bytes()[:-30])
    with pytest.raises(InputError, match=r"records\.jsonl is damaged"):
        harness.make_report(stored)
