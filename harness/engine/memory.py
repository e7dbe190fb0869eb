"""Tells glibc and Linux which of a CPU run's memory is worth holding. Elsewhere it does nothing."""

import ctypes
import mmap
import platform

import psutil
from torch import nn

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8


def keep_freed() -> None:
    """glibc hands large blocks back to the kernel, and each layer then faults them in again."""
    if GLIBC:
        GLIBC.mallopt(TRIM_THRESHOLD, 256 * 2**20)
        GLIBC.mallopt(MMAP_THRESHOLD, 32 * 2**20)
        GLIBC.mallopt(ARENA_MAX, 1)  # A thread's own heap would go back whole.


def return_freed() -> None:
    """After a batch. Its freed cache would stay in the heap, and the process would slowly grow."""
    if GLIBC:
        GLIBC.malloc_trim(0)


def return_mapped_weights(model: nn.Module) -> None:
    """Beside their packed copies the checkpoint's pages lie idle. Any use reads them in again."""
    if not GLIBC:
        return
    weights = [weight.data_ptr() for weight in model.parameters() if weight.is_cpu]
    for region in psutil.Process().memory_maps(grouped=False):
        start, stop = (int(address, 16) for address in region.addr.split("-"))
        # Only pages that are still the file's: one that was written to would lose its change.
        is_unchanged_file = region.path.startswith("/") and not region.anonymous + region.swap
        if is_unchanged_file and any(start <= weight < stop for weight in weights):
            GLIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.MADV_DONTNEED)
