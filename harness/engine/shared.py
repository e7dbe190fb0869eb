"""The shared path: each node of the request tree is computed once.

photo → vision features → token prefix → question → steering variant → reply
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from harness.engine import plain
from harness.engine.adapter import Adapter
from harness.engine.attention import attending_over_trees
from harness.engine.cpu import Kernels
from harness.engine.decode import Wave
from harness.engine.hardware import CPU_PACE, GPU_PACE, Pace
from harness.engine.prefill import prefill
from harness.engine.prompts import Tokenized, tokenize
from harness.requests import Reply, Request


class SharedPath:
    def __init__(self, adapter: Adapter, token_budget: int, pace: Pace | None = None) -> None:
        self.adapter, self.token_budget = adapter, token_budget
        self.pace = pace or (CPU_PACE if adapter.model.device.type == "cpu" else GPU_PACE)
        self.kernels = Kernels(adapter.model, adapter.decoder)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        by_photo = defaultdict(list)
        for request in dict.fromkeys(requests):
            by_photo[request.image].append(request)
        replies: dict[Request, Reply] = {}
        photos = map(self._shareable, self._read_ahead(by_photo.values()))
        for batch in self._batches(photo for photo in photos if photo.requests):
            replies.update(self._run(batch))
        for request in requests:
            if request not in replies:
                replies[request] = plain.answer(self.adapter, request)
        return [replies[request] for request in requests]

    def _run(self, batch: Sequence[Tokenized]) -> dict[Request, Reply]:
        replies: dict[Request, Reply] = {}
        with self.kernels.applied(), attending_over_trees(self.adapter.decoder):
            prefilled = prefill(self.adapter, batch, self.pace)
            rows = prefilled.rows
            longest = max(row.request.max_tokens for row in rows)
            waves = -(-len(rows) * longest // self.token_budget)
            size = -(-len(rows) // waves)
            for start in range(0, len(rows), size):
                wave = Wave(self.adapter, prefilled, rows[start : start + size], self.pace)
                replies.update(zip(wave.requests, wave.run(), strict=True))
        return replies

    def _shareable(self, photo: Tokenized) -> Tokenized:
        limit = self.adapter.shareable_length
        requests = [r for r in photo.requests if 1 < len(photo.ids[r.prompt]) <= limit - r.max_tokens]
        ids = {request.prompt: photo.ids[request.prompt] for request in requests}
        return replace(photo, requests=requests, ids=ids)

    def _batches(self, photos: Iterable[Tokenized]) -> Iterator[list[Tokenized]]:
        """Photos whose prompts fill at most half of the budget, or one photo alone."""
        batch: list[Tokenized] = []
        tokens = 0
        for photo in photos:
            image_token = self.adapter.config.image_token_id
            prompts = list(photo.ids.values())
            image = prompts[0].count(image_token)
            size = image + sum(len(ids) - image for ids in prompts)
            if batch and tokens + size > self.token_budget // 2:
                yield batch
                batch, tokens = [], 0
            batch.append(photo)
            tokens += size
        if batch:
            yield batch

    def _read_ahead(self, groups: Iterable[list[Request]]) -> Iterator[Tokenized]:
        if not self.pace.readers:
            yield from (tokenize(self.adapter, group) for group in groups)
            return
        with ThreadPoolExecutor(self.pace.readers) as pool:
            ahead: deque[Future[Tokenized]] = deque()
            for group in groups:
                ahead.append(pool.submit(tokenize, self.adapter, group))
                if len(ahead) > 2 * self.pace.readers:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)
