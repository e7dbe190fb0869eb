"""llama.cpp's server as a peer. README.md says how to build it and convert the model."""

import base64
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager

import openai


@contextmanager
def serving(command):
    """Starts the server on a free port of this machine, and gives a client once it has loaded."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [*shlex.split(command), "--host", "127.0.0.1", "--port", str(port)]
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_ready(client):
                if server.poll() is not None:
                    raise SystemExit(f"llama-server stopped. To see why, run: {command}")
                time.sleep(0.2)
            yield client
        finally:
            server.terminate()


def answer(command, asked):
    """The replies to pairs of a photo's file and a prompt, and their seconds without start-up.

    Give a photo's questions one after another, so that its prompt cache serves them.
    """
    with serving(command) as client:
        start = time.perf_counter()
        replies = [_reply(client, photo, prompt) for photo, prompt in asked]
        return replies, time.perf_counter() - start


def _is_ready(client):
    try:
        return bool(client.models.list())
    except openai.APIError:
        return False


def _reply(client, photo, prompt):
    url = f"data:image/jpeg;base64,{base64.b64encode(photo).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": prompt}]
    completion = client.chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": content}],
        temperature=0,
        max_tokens=256,
        extra_body={"cache_prompt": True},
    )
    return completion.choices[0].message.content.strip()
