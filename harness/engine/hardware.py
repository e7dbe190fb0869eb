"""Which devices and dtype a model gets, and whether their memory holds it."""

import os
from typing import Any

import psutil
import torch
from torch import Tensor

from harness.errors import InputError, unknown

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
ALIASES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
GIB = 2**30
LARGE_MODEL = 3e9
"""Parameters past which a CPU needs hours for a run, so `auto` does not choose it."""
FITS_FLOAT16 = ("llama", "mistral", "phi3", "qwen3_vl_text")
"""Decoders that are commonly run in float16. Others, trained in bfloat16, may overflow it."""
OUT_OF_MEMORY = ("out of memory", "Invalid buffer size", "can't allocate memory", "ALLOC_FAILED")
ONE_PROMPT = 3072
"""Tokens that a device must have room for. LLaVA makes up to 2,928 of a photo."""


def choose_device(name: str) -> torch.device:
    """`auto` is torch's accelerator, of whichever make, and the CPU where it finds none."""
    found = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = (found or torch.device("cpu")) if name == "auto" else torch.device(name)
    except RuntimeError:
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:0", "mps", "xpu"]) from None
    if device.type == "cpu":
        return device
    if found is None or found.type != device.type:
        raise InputError(f"torch finds no GPU {device}: {_what_torch_has()} Or use --device cpu.")
    if device.index is None and "LOCAL_RANK" in os.environ:
        device = torch.device(device.type, int(os.environ["LOCAL_RANK"]))
    if (device.index or 0) >= (count := torch.accelerator.device_count()):
        raise InputError(f"torch finds no GPU {device}, only {count}. Use another, or fewer ranks.")
    if device.index is not None and count > 1:
        torch.accelerator.set_device_index(device)  # Or every rank would also take memory on GPU 0.
    return device


def check_cpu_is_meant(name: str, device: torch.device, parameters: int) -> None:
    if name == "auto" and device.type == "cpu" and parameters > LARGE_MODEL:
        raise InputError(
            f"The model has {parameters / 1e9:.1f} billion parameters, and there is no GPU for it: "
            f"{_what_torch_has()} To run it on the CPU, which takes hours, give --device cpu."
        )


def _what_torch_has() -> str:
    built_for = torch.accelerator.current_accelerator()
    if built_for is None:
        return (
            f"torch {torch.__version__} is built for the CPU alone. Install a build for your GPU."
        )
    if torch.accelerator.is_available():
        return f"this machine's is called {built_for.type}. Use --device {built_for.type}."
    return (
        f"torch {torch.__version__} is built for {built_for.type}, and finds no such device with a "
        "driver that is new enough. Update the driver, or install a build that suits it."
    )


def choose_dtype(name: str, device: torch.device, config: Any) -> torch.dtype:
    name = ALIASES.get(name, name)
    if name in DTYPES:
        return DTYPES[name]
    if name != "auto":
        raise unknown("dtype", name, ["auto", *DTYPES])
    if device.type == "cpu":
        return torch.bfloat16 if cpu_has_bf16() else torch.float32
    text = config.get_text_config()
    stored: torch.dtype = config.dtype or text.dtype or torch.float32
    if stored == torch.bfloat16 and text.model_type in FITS_FLOAT16 and not gpu_has_bf16(device):
        return torch.float16
    if stored == torch.float16 and text.model_type.startswith("gemma"):
        return torch.bfloat16  # Its activations overflow, whatever a fine-tune was saved in.
    return stored


def cpu_has_bf16() -> bool:
    """Whether in hardware. oneDNN also emulates it, more slowly than float32."""
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def gpu_has_bf16(device: torch.device) -> bool:
    """Whether in hardware. A T4 or V100 emulates it, and then has no fast attention kernel."""
    if device.type == "mps":  # Apple's backend has no such query, and always has the dtype.
        return True
    return bool(torch.get_device_module(device).is_bf16_supported(including_emulation=False))


def name_of(device: torch.device) -> str:
    """Such as `NVIDIA H100`. The CPU's backend and Apple's give none."""
    if device.type in ("cpu", "mps"):
        return device.type
    return str(torch.get_device_module(device).get_device_name(device))


def free_bytes(device: torch.device) -> int:
    """With what torch has taken from the driver and is not using."""
    if device.type == "cpu":
        return int(psutil.virtual_memory().available)
    if device.type == "mps":  # Apple's backend joined `torch.accelerator`'s memory calls late.
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    gpu = torch.accelerator
    return (
        gpu.get_memory_info(device)[0] + gpu.memory_reserved(device) - gpu.memory_allocated(device)
    )


def empty_cache(device: torch.device) -> None:
    if device.type == "mps":
        torch.mps.empty_cache()
    elif device.type != "cpu":
        torch.accelerator.empty_cache()


def is_out_of_memory(error: Exception) -> bool:
    """Apple's backend, the CPU's and cuBLAS raise a plain `RuntimeError`."""
    says_so = isinstance(error, RuntimeError) and any(text in str(error) for text in OUT_OF_MEMORY)
    return says_so or isinstance(error, torch.OutOfMemoryError)


def send(tensor: Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Like `to`, which makes the host wait for all the work that the GPU has queued.

    A copy from pinned memory joins the queue instead. Apple's backend cannot pin.
    """
    if not tensor.is_cpu or device.type in ("cpu", "mps"):
        return tensor.to(device, dtype)
    return tensor.to(dtype=dtype).contiguous().pin_memory().to(device, non_blocking=True)


def choose_devices(
    device: torch.device, weight_bytes: int, config: Any, dtype: torch.dtype
) -> list[torch.device]:
    """One device if it holds the weights and one prompt, and otherwise all GPUs."""
    text = config.get_text_config()
    needed = weight_bytes + ONE_PROMPT * (
        text.num_hidden_layers * cache_bytes(text, dtype) + pass_bytes(text, dtype)
    )
    choices = [[device]]
    if device.type != "cpu" and device.index is None:
        indices = range(torch.accelerator.device_count())
        choices = [[torch.device(device.type, i) for i in some] for some in ([0], indices)]
    for devices in choices:
        if needed <= (free := sum(map(free_bytes, devices))):
            return devices
    raise InputError(
        f"The model needs about {needed / GIB:.1f} GiB, and {device} has {free / GIB:.1f} GiB "
        "free. Use a smaller checkpoint, a larger machine, or 16 bits if it has 32."
    )


def cache_bytes(text: Any, dtype: torch.dtype) -> int:
    """A token's key and value in one layer."""
    heads = getattr(text, "num_attention_heads", 1)
    key_heads = getattr(text, "num_key_value_heads", None) or heads
    dim = getattr(text, "head_dim", None) or text.hidden_size // heads
    return int(2 * key_heads * dim * dtype.itemsize)


def pass_bytes(text: Any, dtype: torch.dtype) -> int:
    """What a token holds as it passes through a layer: the MLP's three rows, and a few states."""
    mlp_width = getattr(text, "intermediate_size", None)
    mlp_width = mlp_width if isinstance(mlp_width, int) else 4 * text.hidden_size
    return int((3 * mlp_width + 6 * text.hidden_size) * dtype.itemsize)
