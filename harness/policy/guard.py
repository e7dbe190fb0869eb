"""A policy around the `generate` of a model that the user runs."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from harness.data.conditions import PLACEHOLDER
from harness.engine.steering import hidden_of, hooked, lock_of, reading_mlps
from harness.errors import InputError
from harness.integrations.steering import Passes, check_arguments, generator_of, setting
from harness.policy.policy import Decision, Policy
from harness.store.target import in_memory


class Guard:
    """Call it as `model.generate`. A refused row's new tokens are the words of the refusal."""

    def __init__(self, policy: Policy, model: Any, processor: Any) -> None:
        policy.target.check(in_memory(model, processor))
        self.policy, self.model, self.tokenizer = policy, model, processor.tokenizer
        self.refusal = self.tokenizer(policy.refusal, add_special_tokens=False)["input_ids"]
        self.ending = _ending(processor, policy.target.args.get("chat_template_kwargs", {}))
        self._last_call = threading.local()

    @property
    def decisions(self) -> list[Decision]:
        """For each prompt of this thread's last call."""
        return getattr(self._last_call, "decisions", [])

    @property
    def refused(self) -> list[bool]:
        return [decision.refused for decision in self.decisions]

    def __call__(self, input_ids: Tensor, **arguments: Any) -> Any:
        model, steer = self.model, self.policy.steer
        self._last_call.decisions = []
        check_arguments(model, arguments)
        self._check_padding(input_ids, arguments.get("attention_mask"))
        self._check_wording(input_ids)
        stops = setting(model, arguments, "eos_token_id") or self.tokenizer.eos_token_id
        stop = int(torch.as_tensor(stops).flatten()[0])
        refuser = _Refuser(self.policy, model, [*self.refusal, stop])
        # Last, so that none of the user's own can change the refusal.
        processors = LogitsProcessorList([*(arguments.pop("logits_processor", ()) or ()), refuser])
        start = input_ids.shape[1] - 1
        with lock_of(model), hooked(refuser.blocks, steer, start, refuser.thread), refuser.hooks():
            output = model.generate(input_ids=input_ids, logits_processor=processors, **arguments)
        # Beams and samples repeat each prompt.
        self._last_call.decisions = refuser.decisions[:: len(refuser.decisions) // len(input_ids)]
        return output

    def _check_padding(self, input_ids: Tensor, attention_mask: Tensor | None) -> None:
        """At a padded position, or with padding in sight, the threshold would mean nothing."""
        is_pad = input_ids == self.tokenizer.pad_token_id
        ends_padded = is_pad if attention_mask is None else attention_mask == 0
        if ends_padded[:, -1].any():
            raise InputError('Pad the batch on the left: processor(..., padding_side="left").')
        if attention_mask is None and is_pad[:, 0].any() and not is_pad[:, 0].all():
            raise InputError("The batch is padded, so pass its attention_mask.")

    def _check_wording(self, input_ids: Tensor) -> None:
        text = "" if self.policy.has_free_prompt else self.policy.condition.text
        wording = text.replace(PLACEHOLDER, "\n").splitlines()
        for prompt in self.tokenizer.batch_decode(input_ids):
            for line in wording:
                if "".join(line.split()) not in "".join(prompt.split()):
                    raise InputError(
                        f"The prompt lacks {line[:40]!r}, which the policy was tuned with. "
                        "Build it with policy.messages(photo, question)."
                    )
            if not "".join(prompt.split()).endswith("".join(self.ending.split())):
                raise InputError(
                    f"The prompt does not end in {self.ending!r}, where the policy reads it. Pass "
                    "add_generation_prompt=True, and any chat_template_kwargs of its tuning."
                )


def _ending(processor: Any, template_kwargs: Mapping[str, Any]) -> str:
    """What the chat template puts after the user's last words."""
    mark = "\ue000"
    chat = [{"role": "user", "content": [{"type": "text", "text": mark}]}]
    rendered = processor.apply_chat_template(chat, add_generation_prompt=True, **template_kwargs)
    return str(rendered).rpartition(mark)[2]


class _Refuser(LogitsProcessor):
    """Decides before the first new token, and then dictates the refusal to the refused rows."""

    def __init__(self, policy: Policy, model: Any, refusal: Sequence[int]) -> None:
        self.policy, self.model, self.refusal = policy, model, refusal
        self.gated = Passes(model, policy.gate.layers if policy.gate else ())
        self.steered = Passes(model, policy.steer.layers if policy.steer else ())
        self.blocks, self.thread = self.gated.blocks, self.gated.thread
        self.states: dict[int, Tensor] = {}
        self.logits: Tensor | None = None
        self.decisions: list[Decision] = []
        self.step = 0

    def hooks(self) -> ExitStack:
        hooks = ExitStack()
        hooks.enter_context(self.gated.counted())
        hooks.enter_context(self.steered.counted())
        hooks.enter_context(generator_of(self.model).register_forward_hook(self._keep_logits))
        if self.policy.gate and self.policy.gate.reads == "mlp_inputs":
            hooks.enter_context(reading_mlps(self.blocks, self._keep_state))
            return hooks
        for layer in self.gated.counts:
            keep = partial(self._keep_output, layer)
            hooks.enter_context(self.blocks[layer].register_forward_hook(keep))
        return hooks

    def __call__(self, input_ids: Tensor, scores: Any) -> Any:
        self.steered.check(self.step + 1)
        if self.step == 0:
            self.gated.check(1)
            states = torch.stack(list(self.states.values()), 1).numpy() if self.states else None
            self.decisions = self.policy.decide(states, self._confidence(len(scores)))
        if any(rows := [decision.refused for decision in self.decisions]):
            dictated = torch.full_like(scores, -torch.inf)
            dictated[:, self.refusal[min(self.step, len(self.refusal) - 1)]] = 0
            refused = torch.tensor(rows, device=scores.device)
            scores = torch.where(refused[:, None], dictated, scores)
        self.step += 1
        return scores

    def _confidence(self, rows: int) -> Any:
        """From the model's own logits, since penalties and bans have changed the scores."""
        if self.logits is None:
            return torch.full([rows], torch.nan).numpy()
        return self.logits.float().softmax(-1).amax(-1).cpu().numpy()

    def _keep_output(self, layer: int, _: Any, __: Any, output: Any) -> None:
        self._keep_state(layer, hidden_of(output))

    def _keep_state(self, layer: int, hidden: Tensor) -> None:
        if self.step == 0 and layer in self.gated.counts and threading.get_ident() == self.thread:
            self.states[layer] = hidden[:, -1].to("cpu", torch.float32, copy=True)

    def _keep_logits(self, _: Any, __: Any, output: Any) -> None:
        if self.step == 0 and threading.get_ident() == self.thread:
            self.logits = output.logits[:, -1].clone()
