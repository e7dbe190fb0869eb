"""Runs a command in a child process that meets a fault at its nth touch of the output folder."""

import errno
import itertools
import multiprocessing
import os
import signal
import sys
from dataclasses import replace

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "harness.api",
        "harness.report.document",
        "harness.report.drawing",
        "harness.studies.stages",
        "harness_plugins.models.stock",
        "transformers.models.idefics3.modeling_idefics3",
        "transformers.models.idefics3.processing_idefics3",
    ]
)


def start(words, folder, fault=None, at=None, environment=None):
    """The process, and the count of its touches."""
    touches = CONTEXT.Value("i", 0, lock=False)
    arguments = words, str(folder), fault, at, environment or {}, touches
    process = CONTEXT.Process(target=_child, args=arguments)
    process.start()
    return process, touches


def run(*args, **kwargs):
    process, touches = start(*args, **kwargs)
    process.join(120)
    return process.exitcode, touches.value


def run_ranks(command, folder, size, meeting, kill_at=None):
    ranks = []
    for rank in range(size):
        environment = {"RANK": str(rank), "WORLD_SIZE": str(size), "GLOO_SOCKET_IFNAME": "lo"}
        environment["HARNESS_RENDEZVOUS"] = meeting.as_uri()
        ranks.append(start(command, folder, signal.SIGKILL, kill_at if rank else None, environment))
    for process, _ in ranks:
        process.join(120)
    return [process.exitcode for process, _ in ranks], [touches.value for _, touches in ranks]


def _child(words, folder, fault, at, environment, touches):
    import torch

    from harness.cli import main
    from harness.engine import batching
    from harness.report import output

    os.environ.update(environment)
    torch.set_num_threads(1)
    batching.CPU_BATCHING = replace(batching.CPU_BATCHING, unit_size=2**11)  # Many units.
    write = output.write
    # No reporters, since figures are slow.
    output.write = lambda document, detector, _, *rest: write(document, detector, (), *rest)
    counter = itertools.count(1)

    def touch(event, args):
        is_write = event == "os.rename" or (event == "open" and args[1] and "w" in args[1])
        if is_write and str(args[0]).startswith(folder):
            touches.value = next(counter)
            if touches.value == at and fault == "full":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if touches.value == at:
                signal.raise_signal(fault)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(touch)
    main([*words, "--output", folder])
