"""`--model openai` against a stub on loopback, and against `transformers serve`."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import tiny
from conftest import SMOLVLM_256M
from support import lines

import harness
from harness import HarnessError, InputError

KEY = "sk-test-secret"


def completion(content, finish="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


class Stub(BaseHTTPRequestHandler):
    """Does what the question says."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        image, text = body["messages"][-1]["content"]
        assert image["image_url"]["url"].startswith("data:image/png")
        question, server = text["text"].partition("\n")[0], self.server
        with server.lock:
            server.seen[question] += 1
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(1 if question == "slow" and not server.is_mended else 0.02)
        status, reply = {
            "empty": completion(None),
            "huge": completion("Yes. " + " ".join(f"Dog {n:x}." for n in range(100_000))),
            "half": completion("Yes \ud83d"),
            "refusal": completion(None, refusal="Against policy."),
            "filtered": completion("", finish="content_filter"),
            "policy": (400, {"error": {"code": "content_policy_violation", "message": "no"}}),
        }.get(question, completion("Yes"))
        if question == "busy" and server.seen[question] == 1:
            status, reply = 429, {"error": {"message": "slow down"}}
        if question == "broken" and not server.is_mended:
            status, reply = 401, {"error": {"message": f"bad key {self.headers['Authorization']}"}}
        with server.lock:
            server.active -= 1
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "10")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stub(tmp_path, monkeypatch):
    monkeypatch.setenv("STUB_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Stub)
    server.handle_error = lambda *_: None  # A client that timed out has gone.
    server.seen, server.lock = Counter(), threading.Lock()
    server.active = server.most_active = server.is_mended = 0
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    tiny.photo(0).save(tmp_path / "0.png")

    def evaluate(questions, **args):
        rows = "".join(f"{q},0.png,{q},yes\n" for q in questions)
        (tmp_path / "task.csv").write_text(f"id,image,question,answer\n{rows}")
        args |= {"base_url": f"http://127.0.0.1:{server.server_port}/v1", "model": "stub"}
        args["api_key_env"] = "STUB_KEY"
        folder = harness.evaluate("openai", "task.csv", "short", model_args=args).folder
        return {line["id"]: line["outcome"] for line in lines(folder / "records.jsonl")}

    server.evaluate = evaluate
    yield server
    server.shutdown()
    server.server_close()


def test_refusals_abstain_empty_replies_are_invalid_and_429_is_retried(stub):
    refusals = dict.fromkeys(["refusal", "filtered", "policy"], "abstained")
    expected = {"busy": "correct", "empty": "invalid", **refusals}
    assert stub.evaluate(expected) == expected
    assert stub.seen["busy"] == 2


def test_failed_requests_are_never_scored_and_only_they_are_retried(stub, tmp_path):
    questions = ["broken", "slow", "fine"]
    with pytest.raises(HarnessError, match=r"2 of the requests failed.*broken.*slow") as failure:
        stub.evaluate(questions, timeout=0.4, retries=0)
    assert KEY not in str(failure.value)
    [records] = tmp_path.rglob("records.jsonl")
    assert [line["outcome"] for line in lines(records)] == ["failed", "failed", "correct"]
    stub.is_mended = True
    assert stub.evaluate(questions) == dict.fromkeys(questions, "correct")
    assert stub.seen == {"broken": 2, "slow": 2, "fine": 1}
    files = [path for path in (tmp_path / "reports").rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)


def test_a_megabyte_and_half_a_surrogate_pair_are_reported(stub):
    assert stub.evaluate(["huge", "half"]) == {"huge": "correct", "half": "correct"}


def test_concurrency_is_bounded(stub):
    stub.evaluate([f"q{n}" for n in range(24)], concurrency=3)
    assert 1 < stub.most_active <= 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({}, "Name the server"),
        ({"base_url": "http://127.0.0.1/v1", "api_key": KEY}, "OPENAI_API_KEY"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "no password"),
        ({"base_url": f"http://127.0.0.1/v1?key={KEY}"}, "no password"),
    ],
)
def test_the_address_is_given_and_holds_no_secret(pets, tmp_path, args, message):
    with pytest.raises(InputError, match=message) as refusal:
        harness.evaluate(
            "openai", pets["task"], model_args=args | {"model": "m"}, output=tmp_path / "out"
        )
    assert KEY not in str(refusal.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.real
@pytest.mark.slow
def test_a_real_server_gives_the_local_replies(tmp_path):
    import transformers as hf

    folder = str(tmp_path / "one-tile")
    hf.AutoModelForImageTextToText.from_pretrained(SMOLVLM_256M).save_pretrained(folder)
    hf.AutoProcessor.from_pretrained(SMOLVLM_256M, do_image_splitting=False).save_pretrained(folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--port", str(port)]
    command += ["--host", "127.0.0.1", "--dtype", "float32", "--device", "cpu"]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}) as server:
        try:
            common = {"task": "demo", "condition": "short", "limit": 20, "max_new_tokens": 8}
            local = {"model_args": {"pretrained": folder}, "dtype": "float32", "device": "cpu"}
            harness.evaluate("hf", **common, **local, output=tmp_path / "local")
            args = {"base_url": f"http://127.0.0.1:{port}/v1", "model": folder, "retries": 9}
            harness.evaluate(
                "openai", **common, model_args=args | {"concurrency": 2}, output=tmp_path / "served"
            )
        finally:
            server.kill()
    local, served = (
        [line["response"] for line in lines(tmp_path / name / "records.jsonl")]
        for name in ("local", "served")
    )
    assert served == local
    assert len(set(local)) > 3
