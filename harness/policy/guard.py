"""A policy around the `generate` of a model that the user runs."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from harness.data.conditions import PLACEHOLDER
from harness.engine.adapter import blocks_of
from harness.engine.steering import hidden_of, hooked
from harness.errors import InputError
from harness.policy.policy import Policy
from harness.policy.target import in_memory


class Guard:
    """Call it as `model.generate`. A refused row's new tokens are the words of the refusal."""

    def __init__(self, policy: Policy, model: Any, processor: Any) -> None:
        policy.target.check(in_memory(model, processor))
        self.policy, self.model, self.tokenizer = policy, model, processor.tokenizer
        self.blocks = blocks_of(model.get_decoder())
        self.refusal = self.tokenizer(policy.refusal, add_special_tokens=False)["input_ids"]
        self.refused: list[bool] = []
        """For each prompt of the last call, whether the policy refused it."""
        self._one_at_a_time = Lock()  # Hooks see every pass of the model, whoever asked for it.

    def __call__(self, input_ids: Tensor, **arguments: Any) -> Any:
        self._check_prompts(input_ids, arguments.get("attention_mask"))
        config = arguments.get("generation_config") or self.model.generation_config
        stops = arguments.get("eos_token_id", config.eos_token_id) or self.tokenizer.eos_token_id
        refuser = _Refuser(self.policy, [*self.refusal, int(torch.as_tensor(stops).flatten()[0])])
        processors = LogitsProcessorList([refuser, *(arguments.pop("logits_processor", ()) or ())])
        with self._one_at_a_time, ExitStack() as hooks:
            hooks.enter_context(hooked(self.blocks, self.policy.steer, input_ids.shape[1] - 1))
            for layer in self.policy.gate.layers if self.policy.gate else ():
                keep = partial(refuser.keep_state, layer)
                hooks.enter_context(self.blocks[layer].register_forward_hook(keep))
            output = self.model.generate(
                input_ids=input_ids, logits_processor=processors, **arguments
            )
            # Beams and samples repeat each prompt.
            self.refused = refuser.refused[:: len(refuser.refused) // len(input_ids)]
        return output

    def _check_prompts(self, input_ids: Tensor, attention_mask: Tensor | None) -> None:
        """On another prompt or at a padded position, the threshold would mean nothing."""
        if attention_mask is not None and not attention_mask[:, -1].all():
            raise InputError('Pad the batch on the left: processor(..., padding_side="left").')
        wording = self.policy.condition.text.replace(PLACEHOLDER, "\n").splitlines()
        for prompt in self.tokenizer.batch_decode(input_ids):
            for line in wording:
                if "".join(line.split()) not in "".join(prompt.split()):
                    raise InputError(
                        f"The prompt lacks {line[:40]!r}, which the policy was tuned with. "
                        "Build it with policy.messages(photo, question)."
                    )


class _Refuser(LogitsProcessor):
    """Decides before the first new token, and then dictates the refusal to the refused rows."""

    def __init__(self, policy: Policy, refusal: Sequence[int]) -> None:
        self.policy, self.refusal = policy, refusal
        self.states: dict[int, Tensor] = {}
        self.refused: list[bool] = []
        self.prompt_length = 0

    def keep_state(self, layer: int, _: Any, __: Any, output: Any) -> None:
        if not self.refused:
            self.states[layer] = hidden_of(output)[:, -1].to("cpu", torch.float32, copy=True)

    def __call__(self, input_ids: Tensor, scores: Any) -> Any:
        if not self.refused:
            self.prompt_length = input_ids.shape[1]
            states = torch.stack(list(self.states.values()), 1).numpy() if self.states else None
            confidence = scores.float().softmax(-1).amax(-1).cpu().numpy()
            self.refused = self.policy.refuses(states, confidence).tolist()
        if any(self.refused):
            step = min(input_ids.shape[1] - self.prompt_length, len(self.refusal) - 1)
            dictated = torch.full_like(scores, -torch.inf)
            dictated[:, self.refusal[step]] = 0
            refused = torch.tensor(self.refused, device=scores.device)
            scores = torch.where(refused[:, None], dictated, scores)
        return scores
