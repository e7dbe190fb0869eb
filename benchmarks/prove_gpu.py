"""Proves a real GPU in under ten minutes, and writes what it found to a file that you can send.

    python benchmarks/prove_gpu.py [--family NAME]... [--output gpu-proof.json]

It runs the GPU tests, then times each family at full size on random weights beside the plain path,
and beside vLLM if that is installed. It downloads nothing.
"""

import argparse
import json
import os
import platform
import sys
import tempfile
import time
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import psutil

FAMILIES = ("qwen3vl", "llava", "phi3v")
ROOT = Path(__file__).resolve().parents[1]
TIME_LIMIT = 570  # Seconds, for all the parts together.
REPLY_TOKENS = 2  # As POPE's: a word and the stop token.
OUR_SECONDS, PLAIN_SECONDS = 10, 5


def machine(args):
    import torch

    from harness.engine.hardware import free_bytes, name_of

    device = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        raise SystemExit(f"torch {torch.__version__} finds no GPU.")
    cards = [torch.device(device.type, i) for i in range(torch.accelerator.device_count())]
    packages = ("vlm-harness", "torch", "transformers", "accelerate")
    return {
        "cards": [{"name": name_of(card), "free_bytes": free_bytes(card)} for card in cards],
        "system": platform.platform(),
        "cores": os.cpu_count(),
        "versions": {package: metadata.version(package) for package in packages},
    }


def tests(args):
    import pytest

    outcomes = {}

    class Outcomes:
        def pytest_runtest_logreport(self, report):
            if report.when == "call" or not report.passed:
                why = f": {report.longreprtext[-1500:]}" if report.failed else ""
                outcomes[report.head_line] = report.outcome + why

    chosen = ["-k", args.tests] if args.tests else []
    status = pytest.main(["-q", "--tb=short", *chosen, "tests/engine/test_gpu.py"], [Outcomes()])
    return {"outcomes": outcomes} | ({"error": "the tests failed"} if status else {})


def requests_about(photos):
    import full_size

    from harness.requests import Request

    asked = (full_size.conversations(partial(full_size.photo, n)) for n in photos)
    return [Request(messages, REPLY_TOKENS) for about_one in asked for messages in about_one]


def questions_a_second(answer, seconds):
    """Over one call that takes about that long. Smaller calls warm up, and tell how large."""
    photos, first = 1, 0
    while True:
        requests = requests_about(range(first, first + photos))  # New ones, which no cache holds.
        start = time.perf_counter()
        answer(requests)
        taken = time.perf_counter() - start
        if first and taken > seconds / 3:
            return {"questions": len(requests), "seconds": taken, "rate": len(requests) / taken}
        first, photos = first + photos, max(min(8 * photos, int(photos * seconds / taken)), 1)


def load(args):
    import full_size

    from harness.plugin import ModelOptions
    from harness.plugin.registry import Registry

    [family] = args.family
    folder = full_size.save(family, Path(args.folder, family), args.small)
    return Registry().models[family].load(ModelOptions({"pretrained": folder}))


def ours(args):
    import full_size
    import torch

    from harness.engine.check import Checks
    from harness.engine.local import Engine

    adapter = load(args)
    full_size.randomize(adapter.model)
    checks, scale = Checks(adapter), 0.1 if args.small else 1
    verdicts = list(checks.run())
    found = {
        "dtype": str(adapter.model.dtype),
        "cards": len({weight.device for weight in adapter.model.parameters()}),
        "token_budget": checks.engine.token_budget,
        "checks": [vars(verdict) for verdict in verdicts],
        "shared": questions_a_second(checks.engine.answer, OUR_SECONDS * scale),
        "plain": questions_a_second(Engine(adapter, share=False).answer, PLAIN_SECONDS * scale),
        "peak_bytes": torch.accelerator.max_memory_allocated(),
    }
    is_proved = checks.engine.shared and all(verdict.passed for verdict in verdicts)
    return found | ({} if is_proved else {"error": "a check failed"})


def vllm(args):
    from vllm import LLM, SamplingParams

    adapter = load(args)  # For its folder and template: no weights are read.
    server = LLM(
        adapter.checkpoint.name,
        load_format="dummy",
        max_model_len=4096,
        enable_prefix_caching=True,
        limit_mm_per_prompt={"image": 1, "video": 0},
    )
    sampling = SamplingParams(temperature=0, max_tokens=REPLY_TOKENS, ignore_eos=True)

    def answer(requests):
        opened = {opener: opener() for opener in {request.photos[0] for request in requests}}
        prompts = [
            {
                "prompt": adapter.render_chat(r.messages),
                "multi_modal_data": {"image": opened[r.photos[0]]},
            }
            for r in requests
        ]
        server.generate(prompts, sampling, use_tqdm=False)

    return {"version": metadata.version("vllm"), **questions_a_second(answer, OUR_SECONDS)}


PARTS = {part.__name__: part for part in (machine, tests, ours, vllm)}


def run_part(part, options, folder, seconds):
    """In its own process, which frees the GPU at its end and cannot take the others down."""
    result = Path(folder, "result.json")
    result.unlink(missing_ok=True)
    command = [sys.executable, __file__, "--part", part, "--folder", folder, *options]
    with Path(folder, "log.txt").open("w+", errors="replace") as log:
        process = psutil.Popen(command, cwd=ROOT, stdout=log, stderr=log)
        try:
            process.wait(max(seconds, 0))
        except psutil.TimeoutExpired:
            for started in (*process.children(recursive=True), process):
                started.kill()
            process.wait()
            return {"error": "there was no time left"}
        log.seek(0)
        return json.loads(result.read_text()) if result.exists() else {"error": log.read()[-3000:]}


def summary(found):
    if "error" in found:
        return "FAILED: " + (found["error"].strip().splitlines() or ["no output"])[-1]
    if "shared" in found:
        shared, plain = found["shared"]["rate"], found["plain"]["rate"]
        return f"{shared:.1f} questions a second, {shared / plain:.1f} times the plain path"
    return f"{found['rate']:.1f} questions a second" if "rate" in found else "ok"


def prove(args):
    deadline, proof = (
        time.monotonic() + args.seconds,
        {"pretend": args.pretend, "small": args.small},
    )
    options = ["--pretend"] * args.pretend + ["--small"] * args.small + ["--tests", args.tests]
    families = args.family or FAMILIES
    parts = [("machine", ""), ("tests", ""), *(("ours", family) for family in families)]
    if find_spec("vllm"):  # It needs Phi's remote code, which is not here.
        parts += [("vllm", family) for family in families if family != "phi3v"]
    with tempfile.TemporaryDirectory() as folder:
        for part, family in parts:
            name, start = f"{part} {family}".strip(), time.monotonic()
            chosen = ["--family", family] if family else []
            proof[name] = run_part(part, options + chosen, folder, deadline - start)
            proof[name]["part_seconds"] = round(time.monotonic() - start, 1)
            print(f"{name}: {summary(proof[name])}", flush=True)
            text = json.dumps(proof, indent=1)
            args.output.write_text(text.replace(json.dumps(str(Path.home()))[1:-1], "~") + "\n")
            if "error" in proof["machine"]:
                break
    print(f"Wrote {args.output}.")
    return any("error" in proof.get(f"{p} {f}".strip(), {}) for p, f in parts if p != "vllm")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--family", action="append", choices=FAMILIES)
    parser.add_argument("--output", type=Path, default=Path("gpu-proof.json"))
    parser.add_argument("--seconds", type=float, default=TIME_LIMIT, help="the time limit")
    parser.add_argument("--tests", default="", help="run only these, as pytest's -k")
    parser.add_argument("--small", action="store_true", help="small models, to try the command")
    parser.add_argument("--pretend", action="store_true", help="on the pretend device")
    parser.add_argument("--part", choices=PARTS, help=argparse.SUPPRESS)
    parser.add_argument("--folder", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.part:
        raise SystemExit(int(prove(args)))
    if args.pretend:
        import pretend

        pretend.install(pretend.Machine(2**30))
    Path(args.folder, "result.json").write_text(json.dumps(PARTS[args.part](args)))


if __name__ == "__main__":
    main()
