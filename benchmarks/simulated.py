"""The pretend device without arithmetic, and with a clock. README.md has the method."""

import heapq
import math
from collections import Counter, deque
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import SimpleNamespace

import pretend
import torch
from pretend import OnDevice, mapped, tensors_in

LAUNCH = 10e-6  # Seconds that the host spends on an operation.
QUEUE = 1024  # Operations by which the host can be ahead of the device.
UPLOAD = 20e9  # Bytes a second from the host.
# The shares of a card's published peak that good kernels reach.
PRODUCTS, ATTENTION, MASKED_ATTENTION, BANDWIDTH = 0.65, 0.3, 0.15, 0.8
GATHERS = {"index_select", "embedding", "index", "gather"}
SCATTERS = {"index_copy_", "index_put_", "index_add_"}
HALF = (torch.float16, torch.bfloat16)


@dataclass(frozen=True)
class Gpu:
    free_gib: float
    flops: float  # Dense, in 16 bits.
    bytes_a_second: float
    has_bf16: bool = True


class Simulated(pretend.Machine):
    """16-bit tensors have a shape and no values, and so has all that is computed from them.

    The host and the device each have a clock. An operation starts once it is launched and the last
    has ended, and takes the longer of its arithmetic and its memory traffic.
    """

    def __init__(self, gpu, count=1):
        super().__init__(*[gpu.free_gib * 2**30] * count, has_bf16=gpu.has_bf16)
        self.gpu = gpu
        self.next_token = 0
        """What wins among logits that have no values."""
        self._layouts = {}
        self.start()

    def start(self):
        self.host = self.device = 0.0
        self.busy = Counter()  # The device's seconds, by operation.
        self.ends = deque(maxlen=QUEUE)
        self.operations, self.waits = 0, Counter()
        for card in self.cards:
            card.peak = card.used

    def wait(self):
        super().wait()
        self.host = max(self.host, self.device)

    def launched(self, op, args, kwargs, result):
        self.operations += 1
        if len(self.ends) == QUEUE:
            self.host = max(self.host, self.ends[0])
        self.host += LAUNCH
        name = op.overloadpacket.__name__
        seconds = self._seconds(name, args, kwargs, tensors_in(result))
        self.busy[name] += seconds
        self.device = max(self.device, self.host) + seconds
        self.ends.append(self.device)

    def _seconds(self, name, args, kwargs, outputs):
        read, written, flops = tensors_in(args), outputs, 0
        if name == "copy_" and not isinstance(args[1], OnDevice):
            return args[1].nbytes / UPLOAD
        if name in GATHERS:
            read = outputs
        elif name in SCATTERS:
            read = written = read[-1:]
        elif name in ("copy_", "fill_", "zero_") or name.endswith("_like"):
            read = read[1:]
        elif name in ("linear", "convolution"):
            flops = 2 * outputs[0].numel() * math.prod(args[1].shape[1:]) / PRODUCTS
        elif name in ("mm", "bmm", "addmm"):
            flops = 2 * outputs[0].numel() * read[-1].shape[-2] / PRODUCTS
        elif name == "scaled_dot_product_attention":
            given = dict(zip(("attn_mask", "dropout_p", "is_causal"), args[3:], strict=False))
            flops = 4 * args[0].numel() * args[1].shape[-2] / (2 if given.get("is_causal") else 1)
            flops /= ATTENTION if given.get("attn_mask") is None else MASKED_ATTENTION
        traffic = sum(map(_distinct_bytes, (*read, *written))) / BANDWIDTH
        return max(flops / self.gpu.flops, traffic / self.gpu.bytes_a_second)

    def compute(self, op, args, kwargs):
        name, inputs = op.overloadpacket.__name__, tensors_in((args, tuple(kwargs.values())))
        if not (kwargs.get("dtype") in HALF or any(t.is_meta for t in inputs)):
            return op(*args, **kwargs)
        if op.is_view:
            return op(*args, **kwargs)
        if op._schema.is_mutable:
            return args[0]
        if name == "_local_scalar_dense":
            return 0
        if name == "scaled_dot_product_attention":  # Real kernels write tokens before heads.
            return torch.empty_like(args[0].transpose(1, 2), memory_format=PACKED).transpose(1, 2)
        if op is torch.ops.aten.max.dim:
            rows = args[0].shape[:-1]
            return torch.zeros(rows), torch.full(rows, self.next_token)
        if name == "index":
            args = args[0], [part for index in args[1] for part in _as_numbers(index)]
        return self._empty_result(op, args, kwargs)

    def _empty_result(self, op, args, kwargs):
        """torch works out shapes slowly, and the same call comes in every layer."""
        key = op, mapped(_layout, (args, tuple(kwargs.items())))
        if key not in self._layouts:
            kwargs = kwargs | ({"device": "meta"} if "device" in kwargs else {})
            self._layouts[key] = op(*mapped(lambda t: t.to("meta"), args), **kwargs)
        return mapped(_new_like, self._layouts[key])

    def readers(self, seconds_a_photo):
        """A stand-in for `ThreadPoolExecutor` whose work takes time on the host's clock."""
        machine = self

        class Readers(AbstractContextManager):
            def __init__(self, count):
                self.free_at = [0.0] * count

            def __exit__(self, *_):
                pass

            def submit(self, work, *args):
                ready = max(heapq.heappop(self.free_at), machine.host) + seconds_a_photo
                heapq.heappush(self.free_at, ready)

                def result():
                    machine.host = max(machine.host, ready)
                    return work(*args)

                return SimpleNamespace(result=result)

        return Readers


PACKED = torch.contiguous_format


def _distinct_bytes(tensor):
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return math.prod(sizes) * tensor.element_size()


def _as_numbers(index):
    is_mask = index is not None and index.dtype == torch.bool
    return index.nonzero(as_tuple=True) if is_mask else [index]


def _layout(tensor):
    return tensor.shape, tensor.stride(), tensor.dtype


def _new_like(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
