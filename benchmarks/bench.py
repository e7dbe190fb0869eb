"""Runs a whole command for speed.py, and makes the same requests for its baselines."""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.data import sample
from harness.options import Options, parse_args
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry
from harness.requests import Variant
from harness.run import lookup
from harness.run.asking import Job, requests_for
from harness.store.run import Run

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


def timed(*arguments, cwd=None):
    """The seconds and peak GB of one whole Python process."""
    line = output_of(sys.executable, "-c", MEASURE, sys.executable, *arguments, cwd=cwd)
    return [float(figure) for figure in line.split()]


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

    @property
    def options(self):
        return Options(data=self.reference / "data", **self.settings)

    def folder(self, prefix):
        return Path(tempfile.mkdtemp(dir=self.scratch, prefix=f"{prefix}-"))

    def command(self, kind, task, *more):
        """Its seconds, peak GB and stored run."""
        folder = self.folder(kind)
        words = ["--model", self.model, "--model-args", self.model_args, "--task", task]
        words += ["--dtype", self.dtype, "--device", self.device, "--data", self.options.data]
        for name, value in self.settings.items():
            words += [f"--{name.replace('_', '-')}", value]
        return *timed("-m", "harness", kind, *words, *more, "--output", folder), Run.open(folder)

    def warm(self):
        """The seconds of a run of one question. Later runs find its start-up check passed."""
        one = replace(self, settings={"limit": 1, "max_new_tokens": 3})
        return one.command("evaluate", "pope", "--condition", "short")[0]

    def adapter(self):
        options = ModelOptions(parse_args(self.model_args), self.dtype, self.device)
        adapter = REGISTRY.models[self.model].load(options)
        _ = adapter.model
        return adapter

    def entries(self, task):
        tasks = lookup.find_tasks(str(task), self.options, REGISTRY)
        return list(sample.draw(tasks, self.options.limit, self.options.seed).entries)

    def requests(self, jobs, keep_states=False):
        """For pairs of an entry and a variant."""
        return list(requests_for([Job(*job, keep_states) for job in jobs], self.options))

    def subset(self, task, photos, questions=None):
        """A task file with the first `questions` on each of the task's first `photos`."""
        by_photo = defaultdict(list)
        for entry in self.but(limit="all").entries(task):
            by_photo[entry.content].append(entry.item)
        path = self.folder(task) / "questions.jsonl"
        with path.open("w") as lines:
            for number, items in enumerate(list(by_photo.values())[:photos]):
                (image := path.with_name(f"{number}.jpg")).write_bytes(items[0].photo.read())
                for item in items[:questions]:
                    row = {"image": image.name, "question": item.text, "answer": item.answers}
                    print(json.dumps(row), file=lines)
        return path


def variants(*conditions):
    return [Variant(condition) for condition in lookup.find_conditions(conditions, REGISTRY)]


def replies_of(run, jobs):
    """What the run stored for pairs of an entry and a variant."""
    stored = run.replies().set_index(["task", "id", "condition"]).response.to_dict()
    return [stored[entry.task, entry.item.id, variant.condition.name] for entry, variant in jobs]
