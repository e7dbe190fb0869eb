"""A pretend accelerator, `pretend:N`, whose tensors live on the CPU under CUDA's rules.

It refuses to mix devices, runs out of memory, and counts each time that the host would wait for
it. torch can register a device only once and for good, so `install` needs a process of its own.
"""

import sys
import threading
import weakref
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils import backend_registration

NAME = "pretend"
aten = torch.ops.aten
READ_NUMBER = aten._local_scalar_dense.default

# A GPU has one kernel for each of these. torch would take them apart for a device unknown to it.
FUSED = {"linear", "layer_norm", "rms_norm", "scaled_dot_product_attention"}
# The host needs their result, or its size, before it can go on.
WAITING = {
    *("_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_consecutive", "unique_dim"),
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
FACTORIES = ("empty", "empty_strided", "arange", "linspace", "eye", "full", "zeros", "ones")
FACTORIES += ("scalar_tensor", "rand", "randn", "randint")


@dataclass
class Card:
    capacity: int
    used: int = 0
    peak: int = 0


class Machine:
    """The cards, and what was asked of them. A subclass may change how operations are computed."""

    def __init__(self, *capacities, has_bf16=True):
        self.cards = [Card(int(capacity)) for capacity in capacities]
        self.has_bf16 = has_bf16
        self.current = 0
        self.operations = 0
        self.waits = Counter()  # By the line that waited.
        self._held = set()
        self._lock = threading.RLock()  # transformers loads weights from several threads.

    def compute(self, op, args, kwargs):
        return op(*args, **kwargs)

    def launched(self, op, args, kwargs, result):
        self.operations += 1

    def wait(self):
        frame = sys._getframe()
        while Path(frame.f_code.co_filename).parent == Path(__file__).parent and frame.f_back:
            frame = frame.f_back
        self.waits[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1

    def hold(self, storage, index):
        """Charges the card until the storage is freed."""
        card, size = self.cards[index], storage.nbytes()
        with self._lock:
            if storage._cdata in self._held:
                return
            if card.used + size > card.capacity:
                raise torch.OutOfMemoryError(f"{NAME}:{index} has no room for {size:,} bytes")
            card.used += size
            card.peak = max(card.peak, card.used)
            self._held.add(storage._cdata)
        weakref.finalize(storage, self._release, storage._cdata, card, size).atexit = False

    def _release(self, address, card, size):
        with self._lock:
            self._held.remove(address)
            card.used -= size


machine = Machine()


class OnDevice(torch.Tensor):
    """Says that it is on the device, and keeps its values in `inner`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner, device):
        machine.hold(inner.untyped_storage(), device.index)
        with torch.inference_mode(inner.is_inference()):
            outer = torch.Tensor._make_wrapper_subclass(
                cls,
                inner.shape,
                inner.stride(),
                inner.storage_offset(),
                dtype=inner.dtype,
                device=device,
            )
        outer.inner = inner
        return outer

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return dispatch(op, *args, **kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, **_):
        raise TypeError(f"can't convert {self.device} device type tensor to numpy")

    def __repr__(self):
        return f"{self.inner} on {self.device}"


def dispatch(op, /, *args, **kwargs):
    name, is_composite = _about(op)
    if name == "_has_compatible_shallow_copy_type":
        return False  # So that `Module.to` makes new parameters.
    if is_composite:
        return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
    inputs = tensors_in((args, tuple(kwargs.values())))
    device = _destination(name, inputs, args, kwargs)
    if _waits(name, device, args, kwargs):
        machine.wait()

    inner_kwargs = {key: mapped(_unwrap, value) for key, value in kwargs.items()}
    if "device" in kwargs:
        inner_kwargs["device"] = torch.device("meta" if device.type == "meta" else "cpu")
    if name == "_to_copy":
        inner_kwargs.pop("pin_memory", None)
    if name == "copy_" and not isinstance(args[0], OnDevice) and args[1].inner.is_meta:
        return args[0].zero_()
    result = machine.compute(op, mapped(_unwrap, args), inner_kwargs)
    if device.type != NAME:
        return mapped(lambda t: torch.zeros(t.shape, dtype=t.dtype) if t.is_meta else t, result)
    if op._schema.is_mutable:
        result = kwargs.get("out", args[0])
    else:
        result = mapped(partial(OnDevice, device=device), result)
    if not op.is_view and "empty" not in name and name != "_unsafe_view":
        machine.launched(op, args, kwargs, result)
    return result


def _destination(name, inputs, args, kwargs):
    """Where the result belongs. Only copies, indices and scalars may come from elsewhere."""
    if name == "copy_":
        return args[0].device
    free = args[1] if name in INDEXING and isinstance(args[0], OnDevice) else ()
    bound = [
        t for t in inputs if isinstance(t, OnDevice) or (t.ndim and all(t is not i for i in free))
    ]
    devices = {t.device for t in bound}
    if len(devices) > 1:
        found = " and ".join(sorted(map(str, devices)))
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {found}")
    device = torch.device(kwargs.get("device") or devices.pop())
    return torch.device(NAME, _index(device)) if device.type == NAME else device


def _waits(name, device, args, kwargs):
    if name in INDEXING:
        indices = [index for index in args[1] if index is not None]
        return any(i.dtype == torch.bool or not isinstance(i, OnDevice) for i in indices)
    if name in ("copy_", "_to_copy"):
        source, is_async = args[name == "copy_"], kwargs.get("non_blocking", args[2:] == (True,))
        if isinstance(source, OnDevice):
            return device.type == "cpu"
        return not (is_async and getattr(source, "is_page_locked", False))
    if name == "repeat_interleave":
        return kwargs.get("output_size") is None
    return name in WAITING


@cache
def _about(op):
    name = op.overloadpacket.__name__
    composite = torch._C._dispatch_has_kernel_for_dispatch_key(
        op.name(), "CompositeImplicitAutograd"
    )
    return name, composite and name not in FUSED


def mapped(change, value):
    """`value` with each tensor in it changed. torch's own `tree_map` is several times slower."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, list | tuple):
        return tuple([mapped(change, part) for part in value])
    return value


def tensors_in(value):
    found = []
    mapped(found.append, value)
    return found


def _unwrap(tensor):
    return tensor.inner if isinstance(tensor, OnDevice) else tensor


def _index(device):
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return machine.current if index is None else index


def _card(device=None):
    return machine.cards[_index(device)]


def _pin(tensor, device=None):
    pinned = tensor.detach()
    pinned.is_page_locked = True
    return pinned


def _copy_from(source, target, non_blocking=False):
    return dispatch(aten.copy_.default, target, source, non_blocking)


class Backend(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA."""

    def device_count(self):
        return len(machine.cards)

    def is_available(self):
        return bool(machine.cards)

    def current_device(self):
        return machine.current

    def is_bf16_supported(self, including_emulation=True):
        return machine.has_bf16 or including_emulation

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_device_name(self, device=None):
        return "a pretend card"

    def get_device_properties(self, device=None):
        return SimpleNamespace(total_memory=_card(device).capacity)

    def mem_get_info(self, device=None):
        return _card(device).capacity - _card(device).used, _card(device).capacity

    def memory_allocated(self, device=None):
        return _card(device).used

    memory_reserved = memory_allocated


def install(new):
    """Makes `new` torch's accelerator. A later call swaps the machine."""
    global machine
    machine = new
    _register()
    return new


def pytest_configure():
    """`pytest -p pretend` runs the GPU tests on two pretend cards."""
    install(Machine(2**30, 2**30))


@cache
def _register():
    backend = Backend()
    backend_registration._setup_privateuseone_for_python_backend(NAME, backend)
    library = torch.library.Library("aten", "IMPL")
    for packet in (getattr(aten, name) for name in FACTORIES):
        for op in (getattr(packet, overload) for overload in packet.overloads()):
            names = {argument.name for argument in op._schema.arguments}
            if "device" in names and "names" not in names:
                library.impl(op, partial(dispatch, op), "PrivateUse1")
    # `torch.tensor(data, device=...)` calls these two with Python's dispatch turned off.
    library.impl("_copy_from", _copy_from, "PrivateUse1")
    library.impl(READ_NUMBER, partial(dispatch, READ_NUMBER), "PrivateUse1")

    # These reach a real device's allocator and streams, which Python cannot provide.
    torch.Tensor.pin_memory = _pin
    vars(torch.accelerator).update(
        get_memory_info=backend.mem_get_info,
        memory_allocated=backend.memory_allocated,
        memory_reserved=backend.memory_reserved,
        max_memory_allocated=lambda device=None: _card(device).peak,
        reset_peak_memory_stats=lambda device=None: vars(_card(device)).update(peak=0),
        set_device_index=lambda device: setattr(machine, "current", _index(device)),
        current_device_index=backend.current_device,
        synchronize=lambda device=None: machine.wait(),
        empty_cache=lambda: None,
    )
    return library  # The cache keeps it, and with it the kernels.
