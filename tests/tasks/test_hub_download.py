"""`hub:OWNER/NAME` through the real `datasets`, against a stub of the Hub on loopback."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest

COMMIT = "a" * 40
LOAD = """
import sys, datasets
from harness.errors import InputError
from harness.plugin import Source
from harness_tasks import any_hub

def only_loopback(event, args):
    if event == "socket.getaddrinfo":
        assert args[0] == "127.0.0.1", args
sys.addaudithook(only_loopback)
datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.USE_PARQUET_EXPORT = False
for split in sys.argv[1:]:
    try:
        [item] = any_hub.load(Source(hub_id="owner/MyName", args={"split": split}))
        print(item.question, item.photo.read().decode())
    except InputError as error:
        print(error)
"""


def parquet(split):
    table = pd.DataFrame({"image": [b"photo"], "question": [split], "answer": ["x"]})
    table.to_parquet(file := io.BytesIO())
    return file.getvalue()


def zipped(split):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("metadata.csv", f"file_name,question\na.png,{split}")
        archive.writestr("a.png", "photo")
        archive.writestr("b.png", "photo")
    return file.getvalue()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        files = [
            {"type": "file", "path": name, "size": len(content), "oid": COMMIT}
            for name, content in self.server.files.items()
        ]
        if "/resolve/" in path:
            name = path.partition("/resolve/")[2].partition("/")[2]
            body = self.server.files.get(name)
            if body and (part := self.headers["Range"]):  # `datasets` looks into an archive.
                first, last = map(int, part.removeprefix("bytes=").split("-"))
                body = body[first : last + 1]
            elif body and self.command == "GET":
                self.server.downloaded.add(name)
        elif "/tree/" in path or "/paths-info/" in path:
            folders = [{"type": "directory", "path": "data", "oid": COMMIT}]
            is_top = path.endswith(COMMIT) and "recursive=true" not in self.path.lower()
            listed = folders if is_top else files if path.endswith("data") else folders + files
            body = json.dumps(listed).encode()
        else:
            body = json.dumps({"id": "owner/MyName", "sha": COMMIT}).encode()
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


def load(home, port, *splits, **variables):
    ours = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    ours |= {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(home), **variables}
    command = [sys.executable, "-c", LOAD, *splits]
    return subprocess.check_output(command, env=ours, timeout=120, text=True).splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(("make", "suffix"), [(parquet, "parquet"), (zipped, "zip")])
def test_only_the_split_is_downloaded_and_then_loads_offline(tmp_path, make, suffix):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {f"data/{s}.{suffix}": make(s) for s in ("train", "validation", "test")}
        server.downloaded, port = set(), server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            assert load(tmp_path, port, "", "test") == ["validation photo", "test photo"]
        finally:
            server.shutdown()
    assert server.downloaded == {f"data/{split}.{suffix}" for split in ("validation", "test")}
    *loaded, missing = load(tmp_path, port, "", "test", "train", HF_HUB_OFFLINE="1")
    assert loaded == ["validation photo", "test photo"]
    assert "only config=default,split=validation and config=default,split=test" in missing
