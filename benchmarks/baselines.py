"""What a researcher would write without this tool, on the stock model.

Both take requests, and give replies and the seconds that they took.
"""

import time
from collections import defaultdict

import torch

from harness.engine import plain, prompts


def hook_script(adapter, requests):
    """One `generate` a request, with hooks to read and steer: the plain path."""
    start = time.perf_counter()
    replies = [plain.answer(adapter, request).text for request in requests]
    return replies, time.perf_counter() - start


@torch.inference_mode()
def careful_script(adapter, requests, batch_size=16):
    """Encodes each photo once, and generates in left-padded batches with a steer for each row."""
    start = time.perf_counter()
    model, tokenizer, replies = adapter.model, adapter.tokenizer, {}
    by_photo = defaultdict(list)
    for request in dict.fromkeys(requests):
        by_photo[request.photos].append(request)
    for (image,), asked in by_photo.items():
        pixels = adapter.preprocess(image())
        features = adapter.encode(pixels)
        asked.sort(key=lambda request: request.messages[-1].text)
        for first in range(0, len(asked), batch_size):
            batch = asked[first : first + batch_size]
            ids = adapter.tokenize([prompts.render(adapter, r.messages) for r in batch], [pixels])
            padded = tokenizer.pad({"input_ids": ids}, padding_side="left", return_tensors="pt")
            ids, mask = padded["input_ids"].to(model.device), padded["attention_mask"]
            is_image = ids == adapter.config.image_token_id
            embeds = adapter.embed(ids, is_image, features.repeat(len(batch), 1))
            hooks = [
                block.register_forward_hook(_steering(batch, layer))
                for layer, block in enumerate(adapter.blocks)
            ]
            output = model.generate(
                **embeds,
                attention_mask=mask.to(model.device),
                max_new_tokens=batch[0].max_tokens,
                do_sample=False,
            )
            for hook in hooks:
                hook.remove()
            texts = tokenizer.batch_decode(output, skip_special_tokens=True)
            replies.update(zip(batch, map(str.strip, texts), strict=True))
    return [replies[request] for request in requests], time.perf_counter() - start


def _steering(batch, layer):
    shifts = {
        row: torch.tensor(request.steer.alpha * request.steer.direction[layer])
        for row, request in enumerate(batch)
        if request.steer and layer in request.steer.layers
    }

    def hook(_, __, hidden):
        for row, shift in shifts.items():
            hidden[row, -1] += shift.to(hidden)

    return hook
