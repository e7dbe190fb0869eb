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
from harness.engine.batching import REPLY_SHARE, Batching, Footprint, batching_for
from harness.engine.decode import decode
from harness.engine.feature_cache import FeatureCache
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
        self.features: FeatureCache | None = None
        self.idle_readers: deque[Adapter] = deque()  # Kept, since a tokenizer is slow to copy.

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        by_photos = defaultdict(list)
        for request in dict.fromkeys(requests):
            by_photos[request.photos].append(request)
        # Conversations that open with the same photo go together, so that a batch shares it.
        first_seen = {photos[:1]: at for at, photos in reversed([*enumerate(by_photos)])}
        groups = [
            by_photos[photos] for photos in sorted(by_photos, key=lambda p: first_seen[p[:1]])
        ]

        replies: dict[Request, Reply] = {}
        shareable = filter(None, map(self._shareable, self._read_ahead(groups)))
        for batch in self._batches(shareable):
            replies.update(self._run(batch))
            memory.return_freed()
        for request in requests:
            if request not in replies:
                replies[request] = plain.answer(self.adapter, request)
        return [replies[request] for request in requests]

    def _run(self, batch: Iterable[Tokenized]) -> dict[Request, Reply]:
        """Leaves out a reply that outgrows the shareable length, for the plain path to make."""
        budget = self.token_budget
        _ = self.adapter.logit_scale_and_cap  # Measured while the attention is still the stock one.
        with self.kernels.applied(), attending_over_trees(self.adapter.decoder):
            prefilled = prefill(self.adapter, batch, self.batching, budget, self.features)
            room = max(budget - len(prefilled.ends), budget // REPLY_SHARE, 1)
            replies = decode(self.adapter, prefilled, room)
        for start in prefilled.starts:
            is_cut_early = start.limit < reply_limit(self.adapter, start.length, start.request)
            if is_cut_early and replies[start.request].truncated:
                del replies[start.request]
        return replies

    def _shareable(self, group: Tokenized) -> Tokenized | None:
        prompts = {
            ids: alike for ids, alike in group.prompts.items() if 1 < len(ids) < self.longest
        }
        return replace(group, prompts=prompts) if prompts else None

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
