"""The shared path: each node of the request tree is computed once.

photo → vision features → token prefix → question → steering variant → reply
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from harness.engine import memory, plain
from harness.engine.adapter import Adapter
from harness.engine.attention import attending_over_trees
from harness.engine.cpu import Kernels
from harness.engine.decode import decode
from harness.engine.hardware import Pace, pace_of
from harness.engine.prefill import prefill
from harness.engine.prompts import Tokenized, reply_limit, tokenize
from harness.requests import Reply, Request


class SharedPath:
    def __init__(self, adapter: Adapter, token_budget: int, pace: Pace | None = None) -> None:
        self.adapter, self.token_budget = adapter, token_budget
        self.pace = pace or pace_of(adapter.model.device)
        self.longest = adapter.shareable_length
        self.kernels = Kernels(adapter.model, adapter.decoder)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        distinct = dict.fromkeys(requests)
        by_photo = defaultdict(list)
        for request in distinct:
            by_photo[request.image].append(request)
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

    def _run(self, batch: Sequence[Tokenized]) -> dict[Request, Reply]:
        """Leaves out a reply that outgrows the shareable length, for the plain path to make."""
        limits = (request.max_tokens for photo in batch for request in photo.requests)
        spare = min(sum(min(limit, 8) for limit in limits), self.token_budget)
        with self.kernels.applied(), attending_over_trees(self.adapter.decoder):
            prefilled = prefill(self.adapter, batch, self.pace, spare)
            replies = decode(self.adapter, prefilled, self.pace, self.token_budget)
        for start in prefilled.starts:
            is_cut_early = start.limit < reply_limit(self.adapter, start.length, start.request)
            if is_cut_early and replies[start.request].truncated:
                del replies[start.request]
        return replies

    def _fits(self, photo: Tokenized, request: Request) -> bool:
        return 1 < len(photo.ids[request.prompt]) < self.longest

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
