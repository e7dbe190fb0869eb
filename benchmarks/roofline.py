"""The vision tower and prefill against this machine's matrix-product peak."""

import time

import torch
from torch.utils.flop_counter import FlopCounterMode

from harness.engine import prompts
from harness.engine.attention import attending_over_trees
from harness.engine.prefill import prefill
from harness.engine.shared import SharedPath


def best_seconds(work, device, repeats=5):
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def peak(device, dtype):
    """GFLOP/s: the best of a few large products, plain and prepacked."""
    rates = []
    for rows, size in ((1024, 1024), (2048, 2048)) if device.type == "cpu" else ((8192, 8192),):
        a, b = (torch.randn(n, size, dtype=dtype, device=device) for n in (rows, size))
        products = [lambda a=a, b=b: a @ b.T]
        if device.type == "cpu":
            ops, packed = torch.ops.mkldnn, torch.ops.mkldnn._reorder_linear_weight(b, rows)
            products += [
                lambda a=a, w=packed, f=ops._linear_pointwise: f(a, w, None, "none", [], "")
            ]
        rates += [2 * rows * size**2 / best_seconds(f, device, 20) / 1e9 for f in products]
    return max(rates)


@torch.inference_mode()
def measure(adapter, requests):
    """GFLOP/s of the peak, the tower and prefill. Prefill counts only its linear layers."""
    model, shared = adapter.model, SharedPath(adapter, 2**15)
    images = dict.fromkeys(request.image for request in requests)
    photos = [prompts.tokenize(adapter, [r for r in requests if r.image is i]) for i in images]

    model.set_attn_implementation("eager")  # The counter does not see into CPU attention.
    with FlopCounterMode(display=False) as counter:
        adapter.encode(photos[0].pixels)
    model.set_attn_implementation("sdpa")

    with shared.kernels.applied(), attending_over_trees(adapter.decoder):
        tower = best_seconds(lambda: adapter.encode(photos[0].pixels), model.device)
        features = {id(photo.pixels): adapter.encode(photo.pixels) for photo in photos}
        adapter.encode = lambda pixels: features[id(pixels)]
        tokens = len(prefill(adapter, photos, shared.batching, 0).ends)
        seconds = best_seconds(
            lambda: prefill(adapter, photos, shared.batching, 0), model.device, 3
        )
        del adapter.encode
    # The last block only caches its keys.
    weights = sum(p.numel() for block in adapter.blocks[:-1] for p in block.parameters())
    return {
        "peak": peak(model.device, model.dtype),
        "vision tower": counter.get_total_flops() / tower / 1e9,
        "prefill": 2 * weights * tokens / seconds / 1e9,
    }
