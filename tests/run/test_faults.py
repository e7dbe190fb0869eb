"""Whatever stops a run, the same command finishes it as if nothing had."""

import os
import random
import shutil
import signal
import subprocess
import sys

import crashing
import pytest
from support import results_of, words

import harness
from harness import InputError
from harness.store import folder as store

slow = pytest.mark.slow


@pytest.fixture(scope="module", params=["evaluate", "study"])
def unbroken(request, pets, pets_study, tmp_path_factory):
    """A command, its folder, and how often it touches that. In bf16, where batches show."""
    arguments = pets if request.param == "evaluate" else pets_study | {"controls": 2}
    command = words(request.param, arguments | {"dtype": "bfloat16", "limit": 120})
    folder = tmp_path_factory.mktemp("unbroken")
    status, touches = crashing.run(command, folder)
    assert status == 0
    return command, folder, touches


def assert_resumes(command, folder, expected):
    stored = {path: path.stat().st_mtime_ns for path in folder.glob("work/*.jsonl")}
    assert crashing.run(command, folder)[0] == 0
    assert results_of(folder) == results_of(expected)
    assert {path: path.stat().st_mtime_ns for path in stored} == stored  # Nothing was redone.
    assert not list(folder.rglob("*.partial"))


@slow
def test_twenty_kills_each_resume_to_identical_results(unbroken, tmp_path):
    # lmms-eval/issues/542; and repeng/pull/79, as every run is a process of its own.
    command, expected, touches = unbroken
    for point in random.Random(0).sample(range(1, touches + 1), 20):
        folder = tmp_path / str(point)
        assert crashing.run(command, folder, signal.SIGKILL, point)[0] == -signal.SIGKILL
        assert_resumes(command, folder, expected)


@slow
@pytest.mark.parametrize("fault", [signal.SIGINT, "full"])
def test_ctrl_c_and_a_failed_write_resume(unbroken, tmp_path, fault):
    command, expected, touches = unbroken
    for point in (1, touches // 4, touches - 1):
        folder = tmp_path / str(point)
        assert crashing.run(command, folder, fault, point)[0] == 1
        assert_resumes(command, folder, expected)


@pytest.fixture
def small_disk(tmp_path):
    def mount(options):
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", tmp_path]
        return subprocess.run(command, capture_output=True).returncode == 0

    if sys.platform != "linux" or not mount("size=48k"):
        pytest.skip("only root on Linux can mount a small disk")
    yield lambda: mount("remount,size=64m")
    subprocess.run(["umount", tmp_path], check=True)


@slow
def test_a_disk_that_really_fills(unbroken, small_disk, tmp_path):
    command, expected, _ = unbroken
    assert crashing.run(command, tmp_path / "run")[0] == 1
    assert small_disk()
    assert_resumes(command, tmp_path / "run", expected)


@slow
def test_a_line_cut_in_half_is_run_again(unbroken, tmp_path):
    command, expected, _ = unbroken
    folder = shutil.copytree(expected, tmp_path / "run")
    for path in (min(folder.glob("work/*.jsonl")), folder / "records.jsonl"):
        path.write_bytes(path.read_bytes()[:-30])
    assert crashing.run(command, folder)[0] == 0
    assert results_of(folder) == results_of(expected)


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named for Linux")
def test_ranks_give_one_processs_results_and_survive_a_loss(unbroken, tmp_path):
    command, expected, _ = unbroken
    statuses, touches = crashing.run_ranks(command, tmp_path / "whole", 2, tmp_path / "first")
    assert (statuses, all(touches)) == ([0, 0], True)
    assert results_of(tmp_path / "whole") == results_of(expected)

    statuses, _ = crashing.run_ranks(command, tmp_path / "lost", 2, tmp_path / "second", kill_at=3)
    assert statuses == [1, -signal.SIGKILL]
    assert crashing.run_ranks(command, tmp_path / "lost", 3, tmp_path / "third")[0] == [0, 0, 0]
    assert results_of(tmp_path / "lost") == results_of(expected)


@slow
@pytest.mark.parametrize(
    "launcher",
    [
        "torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1",
        "accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1",
    ],
    ids=["torchrun", "accelerate"],
)
def test_launchers_give_one_result(studied, pets_study, tmp_path, launcher):
    # Their store listens on every interface, so they get a network of their own.
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    command = [sys.executable, "-m", *launcher.split(), "-m", "harness"]
    done = subprocess.run(
        [*isolated, *command, *words("study", pets_study | {"output": tmp_path / "run"})],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() == str(studied).strip()


def test_a_second_process_is_refused(pets, tmp_path):
    with store.claimed(tmp_path), pytest.raises(InputError, match="Another process"):
        harness.evaluate(**pets, output=tmp_path)


def test_a_folder_that_holds_something_else_is_refused(pets, studied, tmp_path):
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(InputError, match="holds something else"):
        harness.evaluate(**pets, output=tmp_path)
    with pytest.raises(InputError, match="holds something else"):
        harness.make_report(studied.folder, output=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report.md"]
    with pytest.raises(InputError, match="kind was 'study'"):
        harness.evaluate(**pets, output=studied.folder)
