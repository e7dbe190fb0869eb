"""A server's address, and the one secret that it may be told."""

import os
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import openai

from harness.errors import InputError

PORTS = {"http": 80, "https": 443}
PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "user-agent"}
PLAIN_HEADERS |= {"content-type", "content-length"}


class Server:
    def __init__(self, url: str, key_variable: str | None) -> None:
        self.url, self.origin = url, _origin(url)
        variable = key_variable or ("OPENAI_API_KEY" if _is_openai(url) else "")
        self.key = os.environ.get(str(variable), "").strip()
        if variable and not (self.key and self.key.isascii() and self.key.isprintable()):
            # Not by its name, which may be a key that was pasted in its place.
            which = "The variable that api_key_env= names" if key_variable else variable
            raise InputError(f"{which} holds no key. Export it.")

    def client(self, timeout: float, retries: int) -> openai.OpenAI:
        return openai.OpenAI(
            base_url=self.url,
            api_key=self.key or "none",
            timeout=timeout,
            max_retries=retries,
            http_client=openai.DefaultHttpxClient(event_hooks={"request": [self._guard]}),
        )

    def redact(self, text: str) -> str:
        return text.replace(self.key, "***") if self.key else text

    def advice(self, status: int) -> str:
        if status in (401, 403) and not self.key:
            return " No key was sent. Name its variable with api_key_env=."
        return ""

    def _guard(self, request: Any) -> None:
        """OpenAI's client adds headers from OPENAI_* variables, whatever the host. This runs on
        redirects too."""
        url = str(request.url)
        if not _is_openai(url):
            for name in set(request.headers) - PLAIN_HEADERS:
                del request.headers[name]
            if self.key and _origin(url) == self.origin:
                request.headers["authorization"] = f"Bearer {self.key}"


def _origin(url: str) -> tuple[str, str, int]:
    with suppress(ValueError):
        address = urlsplit(url)
        if address.scheme in PORTS and address.hostname and not address.username:
            return address.scheme, address.hostname, address.port or PORTS[address.scheme]
    raise InputError("base_url must look like http://localhost:8000/v1, with no password.")


def _is_openai(url: str) -> bool:
    scheme, host, _ = _origin(url)
    return scheme == "https" and f".{host}".endswith(".api.openai.com")
