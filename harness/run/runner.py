"""Runs stages: asks the model for whatever a unit's files lack, and stores the unit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from harness.data.sample import Entry
from harness.errors import HarnessError
from harness.requests import Failure, Reply, Responder
from harness.run import shelf
from harness.run.asking import Asker
from harness.run.plan import Load, Stage, Unit, cut_units
from harness.run.ranks import Ranks
from harness.run.shelf import Key, Row, Shelf

BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


@dataclass(frozen=True)
class Finished:
    """A stage whose replies are all on disk, where they stay until they are read."""

    stage: Stage
    units: Sequence[tuple[Unit, Shelf]]

    def __iter__(self) -> Iterator[tuple[Entry, dict[Key, Row]]]:
        for unit, files in self.units:
            rows = files.read()
            yield from ((entry, rows) for entry in unit.entries)


@dataclass
class Runner:
    model: Responder
    asker: Asker
    folder: Path
    ranks: Ranks
    photo_tokens: int
    unit_size: int
    bar: Any = field(init=False)

    def __post_init__(self) -> None:
        self.bar = tqdm(total=0, bar_format=BAR, disable=not self.ranks.leads, smoothing=0, delay=1)

    def plan(self, entries: Sequence[Entry], load: Load) -> list[Unit]:
        """Cuts a stage's units, and adds them to the progress bar."""
        units = list(cut_units(entries, load, self.photo_tokens, self.unit_size))
        self.bar.total += sum(unit.weight for unit in units)
        return units

    def run(self, stage: Stage, units: Sequence[Unit]) -> Finished:
        self.bar.set_description_str(stage.name, refresh=False)
        shelves = [
            Shelf(self.folder / "work" / f"{stage.name}-{i}.jsonl") for i in range(len(units))
        ]
        failures: list[Failure] = []
        for number in range(self.ranks.rank, len(units), self.ranks.size):
            results = self._complete(stage, units[number], shelves[number])
            failed = [result for result in results if isinstance(result, Failure)]
            failures += failed
            if failed and len(failed) == len(results):
                break  # The server is down: more requests would only wait out their retries.
            self._advance(units[number].weight, was_stored=not results)
            del results  # And its hidden states, before the next unit makes more.
        if failures:
            raise HarnessError(
                f"{len(failures):,} requests failed ({failures[0].reason}). The other replies "
                "are stored; run the same command again to retry."
            )
        self.ranks.barrier()
        self._advance(0, was_stored=False)
        return Finished(stage, list(zip(units, shelves, strict=True)))

    def _complete(self, stage: Stage, unit: Unit, files: Shelf) -> Sequence[Reply | Failure]:
        rows = files.read()
        observed = [
            shelf.key(entry, variant) for entry in unit.entries for variant in stage.observed
        ]
        must_observe = observed and not (files.tensors.exists() and rows.keys() >= set(observed))
        if must_observe:
            rows = {}
        jobs = {
            key: (entry, variant)
            for entry in unit.entries
            for variant in stage.variants(entry)
            if (key := shelf.key(entry, variant)) not in rows
        }
        if not jobs:
            return []
        results = self.model.answer(self.asker.requests(list(jobs.values()), stage.observed))
        replies = {k: r for k, r in zip(jobs, results, strict=True) if isinstance(r, Reply)}
        tensors: Any = {}
        if must_observe and stage.observe:
            seen = [[replies[shelf.key(e, v)] for v in stage.observed] for e in unit.entries]
            tensors = stage.observe(unit.entries, seen)
        files.write(rows | {key: shelf.as_row(key, r) for key, r in replies.items()}, tensors)
        return results

    def _advance(self, weight: int, was_stored: bool) -> None:
        done = self.ranks.count(weight)
        if was_stored:  # Out of the total, or the time left would count it as instant work.
            self.bar.total -= weight
            done -= weight
        self.bar.update(done)
