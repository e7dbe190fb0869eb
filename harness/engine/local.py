"""A local model as a `Responder`: on the shared path where that is right, else the plain one."""

import gc
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from harness.engine import compare, hardware, identity, plain
from harness.engine.adapter import Adapter
from harness.engine.shared import SharedPath
from harness.errors import HarnessError
from harness.requests import Reply, Request

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, adapter: Adapter, share: bool = True) -> None:
        self.adapter = adapter
        self.token_budget = affordable_tokens(adapter)
        self.shared = SharedPath(adapter, self.token_budget) if share else None
        if self.shared and (reason := compare.disagreement(self.shared, compare.quick_requests())):
            name = adapter.checkpoint.name
            log.warning(
                "%s runs on the slower plain path: it cannot share work (%s).", name, reason
            )
            self.shared = None

    @property
    def unit_size(self) -> int:
        size = hardware.pace_of(self.adapter.model.device).unit_size
        return size if self.shared else size // 16

    def keep_to(self, token_budget: int) -> None:
        """A resumed run keeps the budget that it started with."""
        self.token_budget = token_budget
        if self.shared:
            self.shared.token_budget = token_budget

    def describe(self) -> dict[str, Any]:
        return identity.describe(self.adapter)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Out of it halves the work and goes on."""
        distinct = list(dict.fromkeys(requests))
        try:
            if self.shared:
                return self.shared.answer(requests)
            answers = [plain.answer(self.adapter, request) for request in distinct]
        except torch.OutOfMemoryError:
            answers = []  # Retried below: here the traceback still holds the tensors.
        if len(answers) < len(distinct):
            if len(distinct) == 1:
                raise HarnessError("One request is too large for the GPU. Use smaller photos.")
            log.warning("Out of memory: running %d requests in two halves.", len(distinct))
            gc.collect()
            torch.cuda.empty_cache()
            half = len(distinct) // 2
            halves = self.answer(distinct[:half]) + self.answer(distinct[half:])
            answers = [replace(reply, was_split=True) for reply in halves]
        replies = dict(zip(distinct, answers, strict=True))
        return [replies[request] for request in requests]

    @torch.inference_mode()
    def lens(self, states: Tensor) -> Tensor:
        """The logits `[..., vocabulary]` that states `[..., width]` of any layer would give."""
        head = self.adapter.model.get_output_embeddings()
        with self.shared.kernels.applied(only=head) if self.shared else nullcontext():
            return self.adapter.logits(states.to(self.adapter.model.dtype)).float()


def affordable_tokens(adapter: Adapter) -> int:
    text = adapter.config.get_text_config()
    heads = getattr(text, "num_attention_heads", 1)
    key_heads = getattr(text, "num_key_value_heads", None) or heads
    dim = getattr(text, "head_dim", None) or text.hidden_size // heads
    cache_bytes = 2 * text.num_hidden_layers * key_heads * dim * adapter.model.dtype.itemsize
    return hardware.choose_token_budget(adapter.model.device, cache_bytes)
