"""Times the commands beside their baselines: python benchmarks/speed.py REFERENCE [WORKLOAD...]

REFERENCE holds `data/` and `checkpoints/` (see README.md). Our side is always the whole
process. A baseline's time leaves out its start-up, and if it runs on a seeded sample it is scaled
to the whole. With no workload named, it runs the first four.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import baselines
import llama_cpp_peer
import numpy as np
import random_models
import torch
from bench import REGISTRY, Bench, output_of, replies_of, timed, variants

from harness.data.messages import single_turn
from harness.engine.local import Engine
from harness.plugin import Case
from harness.requests import Request, Steer
from harness.scoring import judging
from harness.store.direction import Direction
from harness.store.run import Run

FIVE_TILES = 'size={"longest_edge":1024}'
say = partial(print, flush=True)


def equal(ours, theirs):
    return f"{sum(a == b for a, b in zip(ours, theirs, strict=True))} of {len(ours)} replies equal"


def beside_plain(bench, requests, total, seconds):
    """The plain path's replies to a sample of `total` requests, and how it compares."""
    adapter = bench.adapter()
    baselines.hook_script(adapter, [replace(requests[0], max_tokens=2)])
    replies, spent = baselines.hook_script(adapter, requests)
    whole = spent * total / len(requests)
    return replies, f"plain path {whole:,.0f} s, {whole / seconds:.2f}×"


def evaluation(bench, name, task, conditions=("short",), sampled=32):
    bench.warm()
    seconds, memory, run = bench.command("evaluate", task, "--condition", ",".join(conditions))
    jobs = [(entry, variant) for entry in bench.entries(task) for variant in variants(*conditions)]
    some = random.Random(0).sample(jobs, min(sampled, len(jobs)))
    theirs, ratio = beside_plain(bench, bench.requests(some), len(jobs), seconds)
    ours = f"{len(jobs):,} replies in {seconds:.1f} s and {memory:.1f} GB"
    say(f"{name}: {ours}; {ratio}; {equal(replies_of(run, some), theirs)}")
    return seconds, len(jobs)


def startup(bench):
    scored = bench.reference / "data" / "scored"
    score = ["score", "--task", "gqa", "--data", scored, "--answers", scored / "gqa/answers.jsonl"]
    for words in (["--help"], ["list"], score):
        runs = (timed("-m", "harness", *words, cwd=bench.folder("cwd"))[0] for _ in range(3))
        say(f"{words[0]}: {median(runs):.2f} s")
    first, *later = (bench.warm() for _ in range(4))
    say(f"evaluate, one question: {median(later):.2f} s; the first time {first:.2f} s")
    imports = "import gc, os; gc.disable(); from transformers import AutoProcessor; os._exit(0)"
    runs = (timed("-c", imports)[0] for _ in range(3))
    say(f"  of which torch and transformers, imported alone: {median(runs):.2f} s")


def llama(bench):
    if not (command := os.environ.get("LLAMA_SERVER")):
        say("llama.cpp: skipped, since LLAMA_SERVER is not set")
        return
    bench, [short] = bench.but(FIVE_TILES, limit="all"), variants("short")
    bench.warm()
    for name, *sizes in (("pope", 12), ("vqav2", 16, 1)):
        task = bench.subset(name, *sizes)
        seconds, _, run = bench.command("evaluate", task, "--condition", "short")
        entries = sorted(bench.entries(task), key=lambda entry: entry.content)
        asked = [
            (e.item.photo.read(), short.condition.apply(e.item.conversation)[-1].text)
            for e in entries
        ]
        theirs, spent = llama_cpp_peer.answer(command, asked)
        ours = replies_of(run, [(entry, short) for entry in entries])
        say(
            f"{name}, {sizes[0]} photos of five tiles: {seconds:.1f} s; llama.cpp {spent:.1f} s, "
            f"{spent / seconds:.2f}×; {equal(ours, theirs)}"
        )


def pope(bench):
    seconds, rows = evaluation(bench.but(limit="all"), "pope", "pope")
    if python := os.environ.get("LMMS_EVAL_PYTHON"):
        script = Path(__file__).with_name("lmms_eval_peer.py")
        rates = json.loads(output_of(python, script, bench.reference / "data" / "pope"))
        for batch, each in rates.items():
            say(f"  lmms-eval at batch {batch}: {each * rows:,.0f} s, {each * rows / seconds:.1f}×")


def vqav2(bench):
    evaluation(bench.but(limit="all"), "one question a photo", bench.subset("vqav2", 200, 1))


def same(bench, questions=500):
    """Real questions in three groupings: replies and hidden states must be equal to the bit."""
    entries = sorted(bench.but(limit="all").entries("gqa"), key=lambda entry: entry.content)
    jobs = [(entry, *variants("short")) for entry in entries[:questions]]
    requests, engine = bench.requests(jobs, keep_states=True), Engine(bench.adapter())
    together = dict(zip(requests, engine.answer(requests), strict=True))

    states = together[requests[0]].states.float().numpy()
    steer = Steer(states, (len(states) // 2,), 0.1, REGISTRY.interventions["add"])
    mixed = requests + [replace(request, steer=steer, max_tokens=8) for request in requests[::4]]
    random.Random(0).shuffle(mixed)
    groupings = {
        "shuffled in thirds, among steered variants": [mixed[n::3] for n in range(3)],
        "seven at a time": [requests[n : n + 7] for n in range(0, len(requests), 7)],
    }
    for name, groups in groupings.items():
        got = {r: a for group in groups for r, a in zip(group, engine.answer(group), strict=True)}
        texts = equal([together[r].tokens for r in requests], [got[r].tokens for r in requests])
        bits = sum(torch.equal(together[r].states, got[r].states) for r in requests)
        say(f"all at once against {name}: {texts}, and {bits} states")


def tiles(bench):
    evaluation(bench.but("", limit=8), "default tiles", "gqa", ["short", "cautious"], 2)


def long(bench):
    (describe := bench.scratch / "describe.txt").write_text(
        "{question}\nDescribe the photo at length first."
    )
    evaluation(bench.but(limit=60), "long replies", "gqa", [str(describe)], 6)


def judge(bench, replies=200):
    scored, few = bench.reference / "data" / "scored", bench.scratch / "few.jsonl"
    few.write_text("".join((scored / "gqa/answers.jsonl").read_text().splitlines(True)[:replies]))
    words = ["score", "--task", "gqa", "--data", scored, "--answers", few]
    words += ["--judge", bench.model, "--judge-args", bench.model_args]
    bench.warm()
    seconds, _ = timed("-m", "harness", *words, "--output", folder := bench.folder("judge"))
    run = Run.open(folder)
    items = run.item_objects
    rows = run.replies().itertuples()
    prompts = [
        judging.prompt(Case(row.task, items[row.task, row.id], row.response)) for row in rows
    ]
    some = [Request(single_turn(text), judging.MAX_TOKENS) for text in prompts[::10]]
    say(f"judge: {replies} replies in {seconds:.1f} s; ", end="")
    say(beside_plain(bench, some, replies, seconds)[1])


def generations(run):
    return sum(len(path.read_bytes().splitlines()) for path in run.folder.glob("work/**/*.jsonl"))


def tune(bench):
    bench, conditions = bench.but(limit=400), ("short", "cautious")
    bench.warm()
    seconds, memory, run = bench.command("tune", "gqa", "--condition", ",".join(conditions))
    entries, total = random.Random(0).sample(bench.entries("gqa"), 12), generations(run)
    some = bench.requests([(entry, v) for entry in entries for v in variants(*conditions)])
    ratio = beside_plain(bench, some, total, seconds)[1]
    say(f"tune: {total:,} generations in {seconds:.0f} s and {memory:.1f} GB; {ratio}")


def study(bench, questions=4):
    bench, task = bench.but(limit=400), "gqa,pope,vqav2"
    bench.warm()
    seconds, memory, run = bench.command(
        "study", task, "--baseline", "short", "--condition", "cautious"
    )
    total = generations(run)
    say(f"study: {total:,} generations in {seconds:.0f} s and {memory:.1f} GB, in {run.folder}")
    if not run.manifest.study.layers:
        return

    # Like the study's own: its steer, and 38 controls made by rolling that steer's coordinates.
    steer, (short, cautious) = (
        Direction.load(run.folder).steer(
            bench.adapter().config, None, -1.0, REGISTRY.interventions["add"]
        ),
        variants("short", "cautious"),
    )
    steers = [replace(steer, direction=np.roll(steer.direction, n, 1)) for n in range(39)]
    asked = [short, cautious, *(replace(cautious, steer=steer) for steer in steers)]
    entries = random.Random(0).sample(bench.entries(task), questions)
    requests = bench.requests([(entry, variant) for entry in entries for variant in asked])
    say(f"  {beside_plain(bench, random.Random(0).sample(requests, 40), total, seconds)[1]}")
    careful = baselines.careful_script(bench.adapter(), requests)[1] * total / len(requests)
    say(f"  careful script {careful:,.0f} s, {careful / seconds:.1f}×")


def fp32(bench):
    """Also the equality check: 100 questions of mixed lengths against stock `generate`."""
    mixed = bench.but(dtype="float32", limit=34, max_new_tokens=32)
    evaluation(mixed, "fp32", "pope,gqa,vqav2", ["default"], 102)


def wide(bench):
    evaluation(bench.but(limit=20), "20 items", "gqa", sampled=20)
    system = bench.but(limit=80, placement="system")
    evaluation(system, "system placement", "pope", ["default", "safety"], 12)
    for name in ("qwen3vl", "llava"):
        folder = random_models.save_named(
            name, bench.reference / "checkpoints", bench.scratch / name, True
        )
        small = bench.but(f"pretrained={folder}", "float32", name, limit="all", max_new_tokens=8)
        evaluation(small, f"small random {name}", "pope", ["default", "safety"], 24)


def scale(bench):
    """On a small model, so that planning, the store and the statistics are what is timed."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import tiny

    model = f"pretrained={tiny.save_planted(bench.scratch / 'planted')}"
    (careful := bench.scratch / "careful.txt").write_text("Be careful.\n{question}")
    (bare := bench.scratch / "bare.txt").write_text("{question}")
    task = tiny.write_task(bench.scratch / "pets.csv", photos=2500)
    rows = task.read_text().splitlines()
    for items in (2000, 20000):
        task.write_text("\n".join(rows[: items + 1]))
        small = bench.but(model, model="hf", limit="all", max_new_tokens=4)
        for kind, more in (
            ("evaluate", ["--condition", f"{bare},{careful}"]),
            ("study", ["--baseline", bare, "--condition", careful]),
        ):
            seconds, memory, _ = small.command(kind, task, *more)
            say(f"{kind}, {items:,} items: {seconds:.1f} s and {memory:.2f} GB")


HEADLINES = {f.__name__: f for f in (startup, llama, pope, vqav2)}
OTHERS = (same, tiles, long, judge, tune, study, fp32, wide, scale)
WORKLOADS = HEADLINES | {f.__name__: f for f in OTHERS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=lambda text: Path(text).resolve())
    parser.add_argument("workloads", nargs="*", metavar="|".join(WORKLOADS))
    parser.add_argument("--random", choices=random_models.FOLDERS, help="a full-size random model")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    given = parser.parse_args()
    os.environ["HARNESS_FEATURE_CACHE_GB"] = "0"  # Every workload is a first run.
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (given.keep or Path(temporary)).resolve()
        scratch.mkdir(exist_ok=True)
        model = "smolvlm", "do_image_splitting=false"
        if given.random:
            checkpoints = given.reference / "checkpoints"
            folder = random_models.save_named(given.random, checkpoints, scratch / "full", False)
            model = given.random, f"pretrained={folder}"
        bench = Bench(given.reference, scratch, *model, given.dtype, given.device)
        for name in given.workloads or HEADLINES:
            WORKLOADS[name](bench)


if __name__ == "__main__":
    main()
