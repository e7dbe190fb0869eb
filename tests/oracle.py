"""The study's quantities from plain hooks on whole forward passes: no cache, and no engine."""

import torch
from transformers import ProcessorMixin


def stock_inputs(adapter, messages):
    """Through the processor's own chat template. Phi-3-Vision has none in transformers."""
    if not isinstance(adapter.processor, ProcessorMixin):
        images = [part() for message in messages for part in message.parts if callable(part)]
        return adapter.inputs(images, adapter.render_chat(messages))
    chat = [{"role": one.role, "content": [*map(_part, one.parts)]} for one in messages]
    return adapter.processor.apply_chat_template(
        chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


def _part(part):
    return {"type": "image", "image": part()} if callable(part) else {"type": "text", "text": part}


@torch.inference_mode()
def run(adapter, messages, steps=1, edits=None):
    """The tokens, each block's state at the last prompt position, and the first logits.

    `edits` maps a layer to a function of its states from the last prompt position on.
    """
    model, inputs = adapter.model, dict(stock_inputs(adapter, messages))
    last = inputs["input_ids"].shape[1] - 1
    states, tokens, logits = {}, [], []

    def hook_for(layer):
        def hook(_, __, output):
            if layer in (edits or {}):
                output[0, last:] = edits[layer](output[0, last:])
            states.setdefault(layer, output[0, last].clone())

        return hook

    layers = model.get_decoder().layers
    handles = [block.register_forward_hook(hook_for(i)) for i, block in enumerate(layers)]
    while len(tokens) < steps and not set(tokens) & set(adapter.stop_tokens):
        logits.append(model(**inputs, use_cache=False, logits_to_keep=1).logits[0, -1])
        tokens.append(int(logits[-1].argmax()))
        for name, value in (("input_ids", tokens[-1]), ("attention_mask", 1)):
            inputs[name] = torch.nn.functional.pad(inputs[name], (0, 1), value=value)
        for name in inputs.keys() & {"mm_token_type_ids", "token_type_ids"}:
            inputs[name] = torch.nn.functional.pad(inputs[name], (0, 1))
    for handle in handles:
        handle.remove()
    return tuple(tokens), torch.stack(list(states.values())), logits[0]


@torch.inference_mode()
def lens(adapter, states):
    return adapter.model.lm_head(adapter.model.get_decoder().norm(states))


def stock_reply(adapter, messages, max_new_tokens):
    inputs = stock_inputs(adapter, messages)
    output = adapter.model.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False)
    new = output[0, inputs["input_ids"].shape[1] :]
    return adapter.tokenizer.decode(new, skip_special_tokens=True).strip()
