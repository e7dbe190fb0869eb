"""One request through the model's own processor and `generate`.

It is the oracle for the engine, the baseline of the benchmarks, and the route for a model that
cannot share.
"""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from transformers import StoppingCriteriaList

from harness.engine import prompts
from harness.engine.adapter import Adapter
from harness.engine.replies import StopAtLoop, make_reply, not_a_number
from harness.engine.steering import hidden_of, hooked, reading_mlps
from harness.errors import InputError
from harness.requests import Reply, Request


def answer(adapter: Adapter, request: Request) -> Reply:
    return answer_with_logits(adapter, request)[0]


def answer_with_logits(adapter: Adapter, request: Request) -> tuple[Reply, Tensor]:
    """The reply, and the logits `[steps, vocabulary]` that chose it."""
    return generate(adapter, inputs_of(adapter, request), request)


def inputs_of(adapter: Adapter, request: Request) -> Any:
    text = request.rendered or prompts.render(adapter, request.messages)
    return adapter.inputs([photo() for photo in request.photos], text)


@torch.inference_mode()
def generate(adapter: Adapter, inputs: Any, request: Request) -> tuple[Reply, Tensor]:
    length = inputs["input_ids"].shape[1]
    prompts.check_length(adapter, length, request.messages[-1].text)
    states: dict[torch.nn.Module, Tensor] = {}
    mlp_inputs: dict[int, Tensor] = {}
    loop = StopAtLoop(adapter)

    def keep_first(block: torch.nn.Module, _: Any, output: Any) -> None:
        if block not in states:
            if (hidden := hidden_of(output)).ndim != 3:  # As in Gemma 3n.
                raise InputError(
                    f"{adapter.checkpoint.title} has several residual streams, so it cannot be "
                    "read or steered."
                )
            states[block] = hidden[0, -1].to("cpu", copy=True)

    def keep_mlp_input(layer: int, inputs: Tensor) -> None:
        if layer not in mlp_inputs:
            mlp_inputs[layer] = inputs[0, -1].to("cpu", copy=True)

    with ExitStack() as hooks:
        if request.keep_states:
            hooks.enter_context(reading_mlps(adapter.blocks, keep_mlp_input))
        if request.steer:
            hooks.enter_context(hooked(adapter.blocks, request.steer, start=length - 1))
        for block in adapter.blocks if request.keep_states or request.steer else ():
            hooks.enter_context(block.register_forward_hook(keep_first))
        output = adapter.model.generate(
            **inputs.to(adapter.model.device, dtype=adapter.model.dtype),
            max_new_tokens=prompts.reply_limit(adapter, length, request),
            stopping_criteria=StoppingCriteriaList([loop]),
            eos_token_id=adapter.stop_tokens,
            pad_token_id=adapter.stop_tokens[0],
            begin_suppress_tokens=list(request.banned) or None,
            # Greedy, whatever the checkpoint's own defaults are.
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            no_repeat_ngram_size=0,
            return_dict_in_generate=True,
            output_logits=True,
        )
    logits = torch.cat(output.logits).float().cpu()
    if not logits.amax(-1).isfinite().all():
        raise not_a_number(adapter)
    tokens = output.sequences[0, -len(logits) :].tolist()
    confidence = float(logits[0].softmax(-1)[tokens[0]])
    parts = {"states": [*states.values()], "mlp_inputs": [*mlp_inputs.values()]}
    kept = {name: torch.stack(part) for name, part in parts.items() if part and request.keep_states}
    return make_reply(adapter, tokens, confidence, kept, loop.has_looped), logits
