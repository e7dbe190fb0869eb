"""A server's address, and the one secret that it may be told."""

import os
from typing import Any
from urllib.parse import urlsplit

import openai

from harness.errors import InputError

PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "user-agent"}
PLAIN_HEADERS |= {"content-type", "content-length"}


class Server:
    def __init__(self, url: str, key_variable: str | None) -> None:
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or "@" in address.netloc or address.query:
            raise InputError(
                "base_url must look like http://localhost:8000/v1, with no password or query. "
                "A key goes in a variable that api_key_env= names."
            )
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
    address = urlsplit(url)
    try:
        port = address.port or (443 if address.scheme == "https" else 80)
    except ValueError:
        raise InputError("base_url's port is not a number up to 65535.") from None
    return address.scheme, address.hostname or "", port


def _is_openai(url: str) -> bool:
    scheme, host, _ = _origin(url)
    return scheme == "https" and f".{host}".endswith(".api.openai.com")
