"""The shared path: each node of the request tree is computed once.

photo → vision features → token prefix → question → steering variant → reply
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from harness.engine import cpu, gpu, memory, plain
from harness.engine.adapter import Adapter
from harness.engine.attention import attending_over_trees
from harness.engine.batching import Batching, batching_for
from harness.engine.decode import decode
from harness.engine.footprint import REPLY_SHARE, Footprint
from harness.engine.prefill import prefill
from harness.engine.prompts import Tokenized, reply_limit, tokenize
from harness.requests import Reply, Request


class SharedPath:
    """`token_budget` is how many tokens' keys and values it holds at once."""

    def __init__(
        self, adapter: Adapter, token_budget: int, batching: Batching | None = None
    ) -> None:
        self.adapter, self.token_budget = adapter, token_budget
        self.batching = batching or batching_for(adapter.model.device)
        self.longest = adapter.shareable_length
        on_cpu = adapter.model.device.type == "cpu"
        self.kernels = (
            cpu.Kernels(adapter.model, adapter.decoder) if on_cpu else gpu.Kernels(adapter)
        )
        self.idle_readers: deque[Adapter] = deque()  # Kept, since a tokenizer is slow to copy.

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        distinct = dict.fromkeys(requests)
        by_photo = defaultdict(list)
        for request in distinct:
            by_photo[request.image].append(request)
        # A request about a photo that looks just like another, and that other's request.
        twins: dict[Request, Request] = {}

        def still_to_run() -> Iterator[Tokenized]:
            originals: dict[object, Request] = {}
            for photo in self._read_ahead(by_photo.values()):
                original = originals.setdefault(photo.digest, photo.requests[0]).image
                if original is not photo.requests[0].image:
                    pairs = ((r, replace(r, image=original)) for r in photo.requests)
                    twins.update((r, twin) for r, twin in pairs if twin in distinct)
                if left := [r for r in photo.requests if r not in twins and self._fits(photo, r)]:
                    ids = {request.prompt: photo.ids[request.prompt] for request in left}
                    yield replace(photo, requests=left, ids=ids)

        replies: dict[Request, Reply] = {}
        for batch in self._batches(still_to_run()):
            replies.update(self._run(batch))
            memory.return_freed()
        for request in distinct:
            if request not in replies and request not in twins:
                replies[request] = plain.answer(self.adapter, request)
        return [replies[twins.get(request, request)] for request in requests]

    def _run(self, batch: Iterable[Tokenized]) -> dict[Request, Reply]:
        """Leaves out a reply that outgrows the shareable length, for the plain path to make."""
        budget = self.token_budget
        _ = self.adapter.logit_scale_and_cap  # Measured while the attention is still the stock one.
        with self.kernels.applied(), attending_over_trees(self.adapter.decoder):
            prefilled = prefill(self.adapter, batch, self.batching, budget)
            room = max(budget - len(prefilled.ends), budget // REPLY_SHARE, 1)
            replies = decode(self.adapter, prefilled, room)
        for start in prefilled.starts:
            is_cut_early = start.limit < reply_limit(self.adapter, start.length, start.request)
            if is_cut_early and replies[start.request].truncated:
                del replies[start.request]
        return replies

    def _fits(self, photo: Tokenized, request: Request) -> bool:
        return 1 < len(photo.ids[request.prompt]) < self.longest

    def _batches(self, photos: Iterable[Tokenized]) -> Iterator[Iterator[Tokenized]]:
        """As many photos as the budget holds with short replies, or one alone.

        Each batch is lazy, so that the tower starts on its first photos while the rest are read.
        """
        number, batch = 0, Footprint()

        def batch_of(photo: Tokenized) -> int:
            nonlocal number, batch
            alone = Footprint.of(photo)
            batch += alone
            if not batch.fits(self.token_budget):
                number, batch = number + 1, alone
            return number

        return (batch for _, batch in itertools.groupby(photos, batch_of))

    def _read_ahead(self, groups: Iterable[list[Request]]) -> Iterator[Tokenized]:
        if not self.batching.readers:
            yield from (tokenize(self.adapter, group) for group in groups)
            return
        with ThreadPoolExecutor(self.batching.readers) as pool:
            ahead: deque[Future[Tokenized]] = deque()
            for group in groups:
                ahead.append(pool.submit(self._read, group))
                if len(ahead) > 2 * self.batching.readers:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def _read(self, requests: Sequence[Request]) -> Tokenized:
        """On a reader thread, with a processor that no other thread is using."""
        try:
            reader = self.idle_readers.pop()
        except IndexError:
            reader = self.adapter.with_own_processor()
        tokenized = tokenize(reader, requests)
        self.idle_readers.append(reader)
        return tokenized
