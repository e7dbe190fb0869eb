"""Which device and dtype a model gets, and how work is sized for them."""

import os
from dataclasses import dataclass

import psutil
import torch

from harness.errors import InputError, unknown

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
ALIASES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
GIB = 2**30


@dataclass(frozen=True)
class Pace:
    """Sizes that change speed, and answers only by rounding."""

    prefill_tokens: int
    """Tokens in one forward pass."""
    prefill_tile: int
    """Prompt tokens that gather their keys together."""
    regroup_every: int
    """Steps between looks at which rows have finished. On a GPU each look is a host wait."""
    readers: int
    """Threads that read photos ahead. On a CPU they would only fight the model for cores."""
    unit_size: int = 2**13
    """Work that takes seconds, counted in text tokens."""


CPU_PACE = Pace(prefill_tokens=1024, prefill_tile=64, regroup_every=1, readers=0)
GPU_PACE = Pace(prefill_tokens=8192, prefill_tile=512, regroup_every=4, readers=4, unit_size=2**18)


def pace_of(device: torch.device) -> Pace:
    return CPU_PACE if device.type == "cpu" else GPU_PACE


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:0"]) from None
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"The device {name} is not supported. Use --device cpu or cuda.")
    if device.type == "cuda":
        if device.index is None and "LOCAL_RANK" in os.environ:
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if (device.index or 0) >= torch.cuda.device_count():
            raise InputError(f"torch finds no GPU {device}. Use --device cpu, or fewer ranks.")
    return device


def choose_dtype(name: str, device: torch.device, stored: torch.dtype | None) -> torch.dtype:
    name = ALIASES.get(name, name)
    if name in DTYPES:
        return DTYPES[name]
    if name != "auto":
        raise unknown("dtype", name, ["auto", *DTYPES])
    if device.type == "cuda":
        return stored or torch.float32
    return torch.bfloat16 if cpu_has_bf16() else torch.float32


def cpu_has_bf16() -> bool:
    """Whether in hardware. oneDNN also emulates it, more slowly than float32."""
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def free_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return int(psutil.virtual_memory().available)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def choose_device_map(weight_bytes: int, device: torch.device) -> str:
    """One device where the model fits on it, and otherwise all GPUs."""
    needed = weight_bytes * 1.1
    free = free_bytes(device)
    if needed <= free:
        return str(device)
    if device.type == "cuda" and device.index is None:
        free = sum(free_bytes(torch.device("cuda", i)) for i in range(torch.cuda.device_count()))
        if needed <= free:
            return "auto"
    raise InputError(
        f"The model needs about {needed / GIB:.1f} GiB, and {device} has {free / GIB:.1f} GiB "
        "free. Use a smaller checkpoint, a larger machine, or 16 bits if it has 32."
    )


def choose_token_budget(device: torch.device, cache_bytes_a_token: int) -> int:
    """How many tokens' keys and values to hold at once.

    It is a power of two, so that small changes in free memory do not change a run's batches.
    """
    affordable = max(free_bytes(device) // 3 // cache_bytes_a_token, 1024)
    return min(1 << (affordable.bit_length() - 1), 2**15 if device.type == "cpu" else 2**18)
