"""Times the commands beside their baselines: python benchmarks/speed.py REFERENCE [WORKLOAD...]

REFERENCE holds `data/` and `checkpoints/` (see docs/performance.md). Our side is always the whole
process. A baseline is timed on a seeded sample, without start-up, and scaled to the whole.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import baselines
import numpy as np
import random_models
import roofline

from harness.data import sample
from harness.options import Options, parse_args
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry
from harness.run import lookup
from harness.run.asking import Asker
from harness.run.plan import Variant
from harness.store.direction import Direction
from harness.store.run import Run
from harness.studies.arms import Arms

REGISTRY = Registry()


# A process starts from its parent's peak memory, so a small one stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
"""


def output_of(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.splitlines()[-1]


def timed(*words, cwd=None):
    """The seconds and peak GB of one whole command."""
    python = sys.executable
    return [
        *map(
            float,
            output_of(python, "-c", MEASURE, python, "-m", "harness", *words, cwd=cwd).split(),
        )
    ]


@dataclass(frozen=True)
class Bench:
    reference: Path
    scratch: Path
    model: str
    model_args: str
    dtype: str
    device: str
    settings: dict = field(default_factory=dict)

    def but(self, model_args=None, dtype=None, model=None, **settings):
        changes = {"model_args": model_args, "dtype": dtype, "model": model}
        return replace(
            self, settings=settings, **{k: v for k, v in changes.items() if v is not None}
        )

    def command(self, kind, task, *more):
        folder = Path(tempfile.mkdtemp(dir=self.scratch, prefix=f"{kind}-"))
        words = ["--model", self.model, "--model-args", self.model_args, "--task", task]
        words += ["--dtype", self.dtype, "--device", self.device, "--data", self.reference / "data"]
        for name, value in self.settings.items():
            words += [f"--{name.replace('_', '-')}", value]
        return *timed(kind, *words, *more, "--output", folder), Run.open(folder)

    def adapter(self):
        options = ModelOptions(parse_args(self.model_args), self.dtype, self.device)
        adapter = REGISTRY.models[self.model].load(options)
        _ = adapter.model
        return adapter

    def asker(self, task, conditions):
        """The run's entries, and what turns them into the requests that it made."""
        options = Options(data=self.reference / "data", **self.settings)
        tasks = lookup.find_tasks(task, options, REGISTRY)
        found = lookup.find_conditions(conditions, REGISTRY)
        drawn = sample.draw(tasks, None if options.limit == "all" else options.limit, options.seed)
        return drawn, Asker({condition.name: condition for condition in found}, options)


def evaluation(bench, name, task, conditions=("short",), sampled=48):
    seconds, memory, run = bench.command("evaluate", task, "--condition", ",".join(conditions))
    drawn, asker = bench.asker(task, conditions)
    jobs = [(entry, Variant(name)) for entry in drawn.entries for name in asker.conditions]
    some = random.Random(0).sample(jobs, min(sampled, len(jobs)))
    adapter, requests = bench.adapter(), asker.requests(some, ())
    baselines.hook_script(adapter, requests[:1])
    theirs, spent = baselines.hook_script(adapter, requests)
    ours = run.replies().set_index(["task", "id", "condition"]).response.to_dict()
    same = sum(
        ours[e.task, e.item.id, v.condition] == t for (e, v), t in zip(some, theirs, strict=True)
    )
    plain = spent * len(jobs) / len(some)
    print(
        f"{name}: {len(jobs):,} replies in {seconds:.1f} s and {memory:.1f} GB; plain path "
        f"{plain:,.0f} s, {plain / seconds:.1f}×; {same} of {len(some)} replies equal",
        flush=True,
    )
    return seconds, len(jobs)


def pope(bench):
    seconds, rows = evaluation(bench.but(limit="all"), "pope", "pope", sampled=100)
    if python := os.environ.get("LMMS_EVAL_PYTHON"):
        script = Path(__file__).with_name("lmms_eval_peer.py")
        rates = json.loads(output_of(python, script, bench.reference / "data" / "pope"))
        for batch, each in rates.items():
            print(
                f"  lmms-eval at batch {batch}: {each * rows:,.0f} s, {each * rows / seconds:.1f}×"
            )


def vqav2(bench):
    evaluation(bench.but(limit="all"), "vqav2", "vqav2", sampled=100)


def fp32(bench):
    """Also the equality check: 100 questions of mixed lengths against stock `generate`."""
    evaluation(bench.but(dtype="float32", limit=34), "fp32", "pope,gqa,vqav2", ["default"], 102)


def wide(bench):
    evaluation(bench.but(limit=20), "20 items", "gqa", sampled=20)
    evaluation(bench.but("", limit=12), "default tiles", "gqa", ["short", "cautious"], 4)
    evaluation(
        bench.but(limit=80, placement="system"),
        "system placement",
        "pope",
        ["default", "safety"],
        12,
    )
    (describe := bench.scratch / "describe.txt").write_text(
        "{question}\nDescribe the photo at length first."
    )
    long = bench.but(limit=60, max_new_tokens=128)
    evaluation(long, "128-token replies", "gqa", [str(describe)], 6)
    for name in ("qwen3vl", "llava"):
        folder = random_models.save_named(
            name, bench.reference / "checkpoints", bench.scratch / name, True
        )
        small = bench.but(f"pretrained={folder}", "float32", name, limit="all", max_new_tokens=8)
        evaluation(small, f"small random {name}", "pope", ["default", "safety"], 24)


def study(bench, questions=4):
    bench, task, arms = bench.but(limit=400), "gqa,pope,vqav2", Arms("short", "cautious")
    seconds, memory, run = bench.command(
        "study", task, "--baseline", "short", "--condition", "cautious"
    )
    print(f"study: {seconds:.0f} s and {memory:.1f} GB, in {run.folder}", flush=True)
    if not (layers := run.manifest["study"]["layers"]):
        return

    drawn, asker = bench.asker(task, ["short", "cautious"])
    vectors = Direction.load(run.folder).vectors
    asker.corrupt, asker.intervention = (
        REGISTRY.corruptors["blur"].corrupt,
        REGISTRY.interventions["add"],
    )
    # For timing, a control is the real direction with its coordinates rolled.
    names = [f"{kind}-{draw}" for kind in ("random", "shuffled") for draw in range(19)]
    rolled = {name: np.roll(vectors, shift, 1) for shift, name in enumerate(names, 1)}
    asker.directions = {"refusal": vectors, **rolled}
    variants = [*arms.observed, *(arm.variant for arm in arms.steering(tuple(layers), 1.0, 19))]
    entries = random.Random(0).sample(list(drawn.entries), questions)
    requests = asker.requests(
        [(e, v) for e in entries for v in dict.fromkeys(variants)], arms.observed
    )
    total = sum(len(path.read_bytes().splitlines()) for path in run.folder.glob("work/*.jsonl"))

    adapter, some = bench.adapter(), random.Random(0).sample(requests, 40)
    hooks = baselines.hook_script(adapter, some)[1] * total / len(some)
    print(
        f"  {total:,} generations; hook script {hooks:,.0f} s, {hooks / seconds:.0f}×", flush=True
    )
    careful = baselines.careful_script(adapter, requests)[1] * total / len(requests)
    print(f"  careful script {careful:,.0f} s, {careful / seconds:.1f}×", flush=True)


def arithmetic(bench):
    drawn, asker = bench.but(limit="all").asker("pope", ["short"])
    photos = list(dict.fromkeys(entry.photo for entry in drawn.entries))[:8]
    jobs = [(entry, Variant("short")) for entry in drawn.entries if entry.photo in photos]
    rates = roofline.measure(bench.adapter(), asker.requests(jobs, ()))
    for name, rate in rates.items():
        print(f"{name}: {rate:,.0f} GFLOP/s, {rate / rates['peak']:.0%} of the peak", flush=True)


def startup(bench):
    scored = bench.reference / "data" / "scored"
    score = [
        "score",
        "--task",
        "gqa",
        "--data",
        scored,
        "--answers",
        scored / "gqa" / "answers.jsonl",
    ]
    for words in (["--help"], ["list"], score):
        runs = (timed(*words, cwd=tempfile.mkdtemp(dir=bench.scratch))[0] for _ in range(3))
        print(f"{words[0]}: {sorted(runs)[1]:.2f} s", flush=True)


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
            print(f"{kind}, {items:,} items: {seconds:.1f} s and {memory:.2f} GB", flush=True)


WORKLOADS = {f.__name__: f for f in (startup, arithmetic, pope, vqav2, fp32, study, wide, scale)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=lambda text: Path(text).resolve())
    parser.add_argument("workloads", nargs="*", metavar="|".join(WORKLOADS))
    parser.add_argument("--random", choices=random_models.FOLDERS, help="a full-size random model")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (given.keep or Path(temporary)).resolve()
        scratch.mkdir(exist_ok=True)
        model = "smolvlm", "do_image_splitting=false"
        if given.random:
            checkpoints = given.reference / "checkpoints"
            folder = random_models.save_named(given.random, checkpoints, scratch / "full", False)
            model = given.random, f"pretrained={folder}"
        bench = Bench(given.reference, scratch, *model, given.dtype, given.device)
        for name in given.workloads or WORKLOADS:
            WORKLOADS[name](bench)


if __name__ == "__main__":
    main()
