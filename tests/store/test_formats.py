"""Every release opens the stored runs of every format, whole."""

import json
import shutil
from pathlib import Path

import pytest
from support import lines, results_of

import harness
from harness import HarnessError, InputError
from harness.store.direction import Direction
from harness.store.run import Run

CONVERSATIONS = Path(__file__).parents[1] / "format-3"


@pytest.fixture(params=[1, 2])
def stored(request, tmp_path):
    """Studies of the planted model. Never make one again: it must open as it is."""
    return shutil.copytree(Path(__file__).parents[1] / f"format-{request.param}", tmp_path / "run")


def test_a_stored_run_opens_whole(stored):
    run = Run.open(stored)
    replies = sum(len(lines(stored / f"{n}.jsonl")) for n in ("records", "sweeps", "controls"))
    assert (len(run.items), len(run.replies()), len(run.thumbnails)) == (80, replies, 10)
    assert run.measures["influence"].shape == (80, 2, 6)
    direction = Direction.load(stored)
    assert (direction.vectors.shape, direction.fit.layers) == ((6, 64), [3])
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


def test_format_3_keeps_its_conversations_and_their_photos(tmp_path):
    folder = shutil.copytree(CONVERSATIONS, tmp_path / "run")
    run = harness.read_run(folder)
    assert [len(messages) for messages in run.items["messages"]] == [4, 1, 0, 0]
    assert [len(photos) for photos in run.items["photos"]] == [2, 2, 0, 1]
    assert len(Run.open(folder).thumbnails) == 4
    assert run.replies["outcome"].tolist() == [
        r["outcome"] for r in lines(folder / "records.jsonl")
    ]
    assert harness.make_report(folder).value("abstention", condition="careful") == 0.25


def test_a_newer_format_is_refused(stored, pets_study):
    manifest = json.loads((stored / "run.json").read_text())
    (stored / "run.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match="format 99"):
        harness.make_report(stored)
    with pytest.raises(InputError, match="format 99"):
        harness.study(**pets_study, output=stored)


@pytest.mark.parametrize(
    "name",
    ["records.jsonl", "items.jsonl", "sweeps.jsonl", "thumbnails.jsonl", "measures.safetensors"],
)
def test_a_damaged_file_is_named(stored, name):
    (stored / name).write_bytes((stored / name).read_bytes()[:-30])
    with pytest.raises(HarnessError, match=f"{name} is damaged"):
        harness.make_report(stored)


def cut_at_a_lines_end(path):
    whole = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(whole[: len(whole) // 2]))


@pytest.mark.parametrize("name", ["records.jsonl", "items.jsonl"])
def test_half_a_file_is_not_taken_for_the_run(stored, name):
    cut_at_a_lines_end(stored / name)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        harness.make_report(stored)


@pytest.mark.parametrize(
    "harm", [cut_at_a_lines_end, Path.unlink, lambda path: path.write_bytes(b"\xff[1]\n")]
)
def test_the_runs_command_mends_what_the_report_names(pets_study, studied, tmp_path, asked, harm):
    folder = shutil.copytree(studied.folder, tmp_path / "run")
    names = ["measures.safetensors", "controls.jsonl", "sweeps.jsonl", "records.jsonl"]
    for name in [*names, "items.jsonl"]:
        harm(folder / name)
        with pytest.raises(InputError, match=f"{name} is (damaged|missing)"):
            harness.make_report(folder)
    for name in ("verdicts.jsonl", "direction.safetensors", "thumbnails.jsonl"):
        harm(folder / name)
    harness.study(**pets_study, output=folder)
    assert results_of(folder) == results_of(studied.folder) and not asked
