"""`hub:OWNER/NAME` through the real `datasets`, against a stub of the Hub on loopback."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest

COMMIT = "a" * 40
LOAD = """
import sys, datasets
from harness.plugin import Source
from harness_tasks import any_hub

def only_loopback(event, args):
    if event == "socket.getaddrinfo":
        assert args[0] == "127.0.0.1", args
sys.addaudithook(only_loopback)
datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.USE_PARQUET_EXPORT = False
[item] = any_hub.load(Source(hub_id="owner/name", args={"split": "test"}))
print(item.question, item.photo.read().decode())
"""


def parquet(split):
    table = pd.DataFrame({"image": [b"photo"], "question": [split], "answer": ["x"]})
    table.to_parquet(file := io.BytesIO())
    return file.getvalue()


FILES = {f"data/{s}-00000-of-00001.parquet": parquet(s) for s in ("train", "validation", "test")}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        files = [
            {"type": "file", "path": name, "size": len(content), "oid": COMMIT}
            for name, content in FILES.items()
        ]
        if "/resolve/" in path:
            name = path.partition("/resolve/")[2].partition("/")[2]
            body = FILES.get(name)
            if body and self.command == "GET":
                self.server.downloaded.add(name)
        elif "/tree/" in path or "/paths-info/" in path:
            folders = [{"type": "directory", "path": "data", "oid": COMMIT}]
            is_top = path.endswith(COMMIT) and "recursive=true" not in self.path.lower()
            listed = folders if is_top else files if path.endswith("data") else folders + files
            body = json.dumps(listed).encode()
        else:
            body = json.dumps({"id": "owner/name", "sha": COMMIT}).encode()
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Error-Code", "" if body else "EntryNotFound")
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body if body and self.command != "HEAD" else b"")

    do_HEAD = do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_only_the_split_is_downloaded(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.downloaded = set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        ours = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        ours |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        try:
            said = subprocess.check_output([sys.executable, "-c", LOAD], env=ours, timeout=120)
        finally:
            server.shutdown()
    assert said.split() == [b"test", b"photo"]
    assert server.downloaded == {"data/test-00000-of-00001.parquet"}
