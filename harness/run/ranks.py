"""The processes that share a run under `torchrun` or `accelerate launch`.

They exchange nothing but barriers and a progress count. Results go through the run's folder.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from harness.errors import HarnessError

PATIENCE = timedelta(hours=24)  # A rank may wait for a whole stage. A dead one is noticed at once.


@dataclass
class Ranks:
    rank: int = 0
    size: int = 1
    store: Any = None
    counted: int = 0

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def barrier(self) -> None:
        if self.size > 1:
            import torch.distributed

            with _explaining_loss():
                torch.distributed.barrier()

    def count(self, done: int) -> int:
        """Adds this rank's work, and returns all ranks' since the last call."""
        if self.store is None:
            return done
        with _explaining_loss():
            before, self.counted = self.counted, int(self.store.add("harness/done", done))
        return self.counted - before


@contextmanager
def joined() -> Iterator[Ranks]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Ranks()
        return
    import torch

    dist: Any = torch.distributed
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    url = os.environ.get("HARNESS_RENDEZVOUS", "env://")
    store, *_ = next(dist.rendezvous(url, rank, size))
    # Under a prefix, so that a second run in the same process starts clean.
    generation = (store.add("harness/joins", 1) - 1) // size
    store = dist.PrefixStore(f"harness-{generation}", store)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=PATIENCE)
    try:
        yield Ranks(rank, size, store)
    finally:
        dist.destroy_process_group()


@contextmanager
def _explaining_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise HarnessError("Another rank stopped. Run the same command again to resume.") from error
