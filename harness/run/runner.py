"""Runs stages: asks the model for whatever `work/` lacks, a unit at a time, across the ranks."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import pandas as pd
from tqdm import tqdm

from harness.data.sample import Entry
from harness.errors import HarnessError, listing
from harness.options import Options
from harness.requests import Reply, Responder, Variant
from harness.run.asking import Asked, Job, Keys, Load, Observer, Unit, cut_units, requests_for
from harness.run.ranks import Ranks
from harness.store.manifest import Sizes
from harness.store.work import Readings, RequestKey, Work

if TYPE_CHECKING:
    from torch import Tensor

BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
OUTAGE = 16
"""So many new failures in a unit without a reply mean that the server is down."""

Jobs = dict[RequestKey, Job]


@dataclass
class Runner:
    model: Responder
    options: Options
    work: Work
    ranks: Ranks
    sizes: Sizes
    keys: Keys = field(default_factory=Keys)

    @cached_property
    def bar(self) -> Any:
        seconds = 1 if sys.stderr.isatty() else 300  # A log needs only a sign of life.
        return tqdm(
            total=0,
            bar_format=BAR,
            disable=not self.ranks.leads,
            leave=False,
            smoothing=0,
            miniters=0,
            delay=seconds,
            mininterval=seconds,
        )

    def plan(self, entries: Sequence[Entry], load: Load) -> list[Unit]:
        """Cuts a stage's units, and adds them to the progress bar."""
        units = list(cut_units(entries, load, self.sizes.photo_tokens, self.sizes.unit_size))
        self.bar.total += sum(unit.weight for unit in units)
        return units

    def run(
        self,
        stage: str,
        units: Sequence[Unit],
        asked: Sequence[Asked],
        observer: Observer | None = None,
    ) -> None:
        """Asks about the units' items, all of which the observer reads."""
        self.bar.set_description_str(stage, refresh=False)
        stored, outage = self._stored(), None
        wanted = defaultdict(list)
        for one in asked:
            for entry in one.entries:
                wanted[entry.key].append(one.variants)
        observed = self.readings(observer).places if observer else {}
        for unit in units[self.ranks.rank :: self.ranks.size]:
            jobs: Jobs = {}
            for entry in unit.entries:
                variants = chain(*wanted[entry.key])
                jobs |= self._jobs(entry, variants, stored(entry), observer, entry.key in observed)
            if jobs and outage:
                raise HarnessError(
                    f"The server stopped answering ({outage}). The replies so far are stored; "
                    "run the same command again to resume."
                )
            failures = self._complete(stage, jobs, observer) if jobs else []
            # Requests that had failed before may be ones that the server will never take.
            if len(failures) == len(jobs) >= OUTAGE:
                is_new = any(key not in stored(job.entry) for (_, key), job in jobs.items())
                outage = failures[0] if is_new else None
            self._advance(unit.weight, was_stored=not jobs)
        self.ranks.barrier()
        self._advance(0, was_stored=False)

    def replies(self, asked: Sequence[Asked]) -> pd.DataFrame:
        """A row for each item in each variant, with the stored keys of `docs/formats.md`."""
        wanted = pd.concat([self._table(one) for one in asked], ignore_index=True)
        found = wanted.merge(self.work.replies(), on=["item", "variant"])
        if len(found) < len(wanted):
            raise HarnessError(f"Replies are missing from {self.work.folder}. Run it again.")
        return found.drop(columns=["item", "variant"])

    def complete_replies(self, asked: Sequence[Asked]) -> pd.DataFrame:
        """For a tuning, which cannot go on without every reply."""
        if failures := failures_in(replies := self.replies(asked)):
            raise HarnessError(
                f"No policy was written, since {len(failures):,} of the requests failed: "
                f"{listing(failures, 3)}. Run the same command again to retry them."
            )
        return replies

    def readings(self, observer: Observer) -> Readings:
        """By `Entry.key`."""
        return self.work.readings(self.keys.of_observer(observer))

    def _stored(self) -> Callable[[Entry], dict[str, bool]]:
        """For an item, the variants that were asked, and whether each got a reply."""
        stored = self.work.replies()
        by_item, variants = stored.groupby("item").indices, stored["variant"].to_numpy()
        has_reply = stored["failure"].isna().to_numpy()

        def of(entry: Entry) -> dict[str, bool]:
            rows = by_item.get(entry.key, [])
            return dict(zip(variants[rows], has_reply[rows], strict=True))

        return of

    def _jobs(
        self,
        entry: Entry,
        variants: Iterable[Variant],
        stored: Mapping[str, bool],
        observer: Observer | None,
        was_observed: bool,
    ) -> Jobs:
        """What an item still lacks."""
        to_observe = self._keyed(observer.variants if observer else ())
        if was_observed and all(map(stored.get, to_observe)):
            to_observe = {}
        lacking = {key: one for key, one in self._keyed(variants).items() if not stored.get(key)}
        return {
            (entry.key, key): Job(entry, variant, keep_states=key in to_observe)
            for key, variant in (to_observe | lacking).items()
        }

    def _complete(self, stage: str, jobs: Jobs, observer: Observer | None) -> list[str]:
        """Gives the reasons of the requests that failed."""
        answers = self.model.answer(list(requests_for(jobs.values(), self.options)))
        results = dict(zip(jobs, answers, strict=True))
        to_read = {job.entry.key: job.entry for job in jobs.values() if job.keep_states}
        if observer and to_read:
            self._observe(observer, to_read, results)
        self.work.add_replies(stage, results)  # Last: they mark the unit as done.
        return [reply.failure for reply in answers if reply.failure]

    def _observe(
        self, observer: Observer, entries: Mapping[str, Entry], results: Mapping[RequestKey, Reply]
    ) -> None:
        variants = [*map(self.keys.of_variant, observer.variants)]
        tensors: dict[str, Tensor] = {}
        for row, (key, entry) in enumerate(entries.items()):
            seen = [results[key, variant] for variant in variants]
            # Filled in place: small results left between the lens's large blocks would pin them.
            for name, reading in observer.read(entry, seen).items():
                if name not in tensors:
                    tensors[name] = reading.new_empty(len(entries), *reading.shape)
                tensors[name][row] = reading
        self.work.add_readings(self.keys.of_observer(observer), list(entries), tensors)

    def _keyed(self, variants: Iterable[Variant]) -> dict[str, Variant]:
        return {self.keys.of_variant(variant): variant for variant in variants}

    def _table(self, asked: Asked) -> pd.DataFrame:
        key = self.keys.of_variant
        items = [(entry.task, entry.item.id, entry.key) for entry in asked.entries]
        variants = [
            (v.condition.name, asked.arm, *_steering(v), v.draw, asked.file, key(v))
            for v in asked.variants
        ]
        names = {"condition": "str", "arm": "str", "layer": "Int16", "alpha": "float64"}
        names |= {"draw": "Int16", "file": "str", "variant": "str"}
        ways = pd.DataFrame(variants, columns=list(names)).astype(names)
        return pd.DataFrame(items, columns=["task", "id", "item"], dtype="str").merge(ways, "cross")

    def _advance(self, weight: int, was_stored: bool) -> None:
        done = self.ranks.count(weight)
        if was_stored:  # Out of the total, or the time left would count it as instant work.
            self.bar.total -= weight
            done -= weight
        self.bar.update(done)


def failures_in(replies: pd.DataFrame) -> list[str]:
    """The requests that failed, each with its reason."""
    failed = replies.loc[replies["failure"].notna(), ["task", "id", "condition", "failure"]]
    return [f"{task} {id} under {name} ({why})" for task, id, name, why in failed.to_numpy()]


def _steering(variant: Variant) -> tuple[int | None, float | None]:
    """The layer, if there is just one, and α."""
    if (steer := variant.steer) is None:
        return None, None
    return steer.layers[0] if len(steer.layers) == 1 else None, steer.alpha
