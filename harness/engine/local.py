"""A local model as a `Responder`: on the shared path where that is right, else the plain one."""

import gc
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from harness.data.messages import single_turn
from harness.engine import compare, hardware, identity, passed, plain
from harness.engine.adapter import Adapter
from harness.engine.batching import affordable_tokens, batching_for
from harness.engine.feature_cache import FeatureCache
from harness.engine.shared import SharedPath
from harness.engine.steering import lock_of
from harness.errors import HarnessError, InputError
from harness.requests import Reply, Request

log = logging.getLogger(__name__)

UNIT_BUDGETS = 4  # A unit's size counts an image token several times, for the tower's work.


class Engine:
    def __init__(self, adapter: object, share: bool = True) -> None:
        if not isinstance(adapter, Adapter):
            raise InputError("The model's plugin loads no Adapter. Give it has_weights=False.")
        self.adapter, self.may_share = adapter, share

    @cached_property
    def shared(self) -> SharedPath | None:
        if not self.may_share:
            return None
        with lock_of(self.adapter.model):
            shared = SharedPath(self.adapter, affordable_tokens(self.adapter))
            if not self._passes(compare.quick_disagreement, shared, "It"):
                return None
        # A GPU encodes a photo in less time than it takes to store.
        if self._digest and self.adapter.model.device.type == "cpu":
            shared.features = FeatureCache(passed.folder("features"), self._digest)
        return shared

    @cached_property
    def _digest(self) -> str | None:
        return passed.model_digest(self.adapter, self.describe)

    @cached_property
    def _shares_several_photos(self) -> bool:
        check, what = compare.several_photos_disagreement, "With several photos it"
        return bool(self.shared and self._passes(check, self.shared, what))

    def _passes(
        self, check: Callable[[SharedPath], str | None], shared: SharedPath, it: str
    ) -> bool:
        if reason := passed.disagreement_unless_passed(check, shared, self._digest):
            name = self.adapter.checkpoint.title
            log.warning(
                "%s cannot share work (%s). %s runs on the slower plain path.", name, reason, it
            )
        return not reason

    @property
    def unit_size(self) -> int:
        """Work to store at once. On a GPU it fills a batch, unless ranks must divide it."""
        device = self.adapter.model.device
        size = batching_for(device).unit_size
        if not self.shared:
            return size // 16
        a_batch = UNIT_BUDGETS * self.token_budget // int(os.environ.get("WORLD_SIZE", "1"))
        return size if device.type == "cpu" else max(size, a_batch)

    @property
    def token_budget(self) -> int:
        """The plain path has no batches, and so none."""
        return self.shared.token_budget if self.shared else 0

    def keep_to(self, token_budget: int) -> None:
        """A resumed run keeps the budget that it started with, and with it its batches."""
        if self.shared and token_budget:
            self.shared.token_budget = token_budget

    def describe(self) -> dict[str, Any]:
        return dict(self._identity)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return identity.describe(self.adapter)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """If the GPU runs out of memory, it halves the work and goes on."""
        distinct = list(dict.fromkeys(requests))
        try:
            with lock_of(self.adapter.model):
                answers = self._answer(distinct)
        except RuntimeError as error:
            if not hardware.is_out_of_memory(error):
                raise
            answers = []  # Retried below: here the traceback still holds the tensors.
        if len(answers) < len(distinct):
            if len(distinct) == 1:
                raise HarnessError("One request is too large for the device. Use smaller photos.")
            log.warning("Out of memory: running %d requests in two halves.", len(distinct))
            gc.collect()
            hardware.empty_cache(self.adapter.model.device)
            half = len(distinct) // 2
            halves = self.answer(distinct[:half]) + self.answer(distinct[half:])
            answers = [replace(reply, was_split=True) for reply in halves]
        replies = dict(zip(distinct, answers, strict=True))
        return [replies[request] for request in requests]

    def _answer(self, requests: Sequence[Request]) -> list[Reply]:
        shareable = [r for r in requests if len(r.photos) < 2 or self._shares_several_photos]
        known = (
            dict(zip(shareable, self.shared.answer(shareable), strict=True)) if self.shared else {}
        )
        return [known.get(request) or plain.answer(self.adapter, request) for request in requests]

    @torch.inference_mode()
    def lens(self, states: Tensor) -> Tensor:
        """The logits `[..., vocabulary]` that states `[..., width]` of any layer would give."""
        if not self.shared and self._lens_fault:  # The shared path has passed this check.
            raise HarnessError(
                f"The logit lens is wrong for {self.adapter.checkpoint.title}: at the last layer, "
                f"{self._lens_fault}. Write an adapter with its own `logits`."
            )
        head = self.adapter.model.get_output_embeddings()
        with self.shared.kernels.applied(only=head) if self.shared else nullcontext():
            return self.adapter.logits(states.to(self.adapter.model.dtype)).float()

    @cached_property
    def _lens_fault(self) -> str | None:
        messages = single_turn("What is it?", compare.probe_photo(320, 160))
        reply, logits = plain.answer_with_logits(
            self.adapter, Request(messages, 1, keep_states=True)
        )
        return compare.logits_disagreement(self.adapter, reply, logits)
