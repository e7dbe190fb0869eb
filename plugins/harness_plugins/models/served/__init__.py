"""A model behind an OpenAI-compatible server."""

import base64
import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import openai
from PIL.Image import Image

from harness.data.conditions import Prompt
from harness.errors import InputError, unknown
from harness.plugin import ModelOptions
from harness.requests import Failure, Reply, Request

DEFAULTS = {"concurrency": 8, "timeout": 120, "retries": 5}
FILTERED = ("content_filter", "content_policy_violation")


class Served:
    def __init__(self, options: ModelOptions) -> None:
        args = {**DEFAULTS, **options.args}
        known = ["base_url", "model", *DEFAULTS]
        for key in args.keys() - known:
            if key == "api_key":
                raise InputError("Put the key in OPENAI_API_KEY, so that it stays out of files.")
            raise unknown("model argument", key, known)
        if not {"base_url", "model"} <= args.keys():
            raise InputError("Name the server with --model-args base_url=URL,model=NAME.")
        for key, least in (("concurrency", 1), ("timeout", 0.001), ("retries", 0)):
            if not isinstance(args[key], int | float) or args[key] < least:
                raise InputError(f"{key} must be a number, at least {least}.")
        self.url, self.model = str(args["base_url"]), str(args["model"])
        address = urlsplit(self.url)
        if address.scheme not in ("http", "https") or "@" in address.netloc or address.query:
            raise InputError(
                "base_url must look like http://localhost:8000/v1, with no password or query. "
                "A key goes in OPENAI_API_KEY."
            )
        self.concurrency = int(args["concurrency"])
        self.key = os.environ.get("OPENAI_API_KEY") or "no-key-given"
        self.limits = {"timeout": args["timeout"], "max_retries": int(args["retries"])}

    def describe(self) -> dict[str, Any]:
        return {"pretrained": self.model}

    def answer(self, requests: Sequence[Request]) -> list[Reply | Failure]:
        distinct = list(dict.fromkeys(requests))
        encode = lru_cache(maxsize=2 * self.concurrency)(_data_url)
        with openai.OpenAI(base_url=self.url, api_key=self.key, **self.limits) as client:
            pool = ThreadPoolExecutor(self.concurrency)
            try:
                results = pool.map(lambda r: self._ask(client, r, encode(r.image)), distinct)
                replies = dict(zip(distinct, results, strict=True))
            finally:
                pool.shutdown(cancel_futures=True)
        return [replies[request] for request in requests]

    def _ask(self, client: openai.OpenAI, request: Request, image: str | None) -> Reply | Failure:
        try:
            completion = client.chat.completions.create(
                model=self.model,
                messages=_messages(request.prompt, image),
                max_tokens=request.max_tokens,
                temperature=0,
            )
        except (openai.APIError, ValueError) as error:
            if getattr(error, "code", None) in FILTERED:
                return Reply("", refused=True)
            # Servers quote a rejected key back.
            return Failure(f"{self.url}: {str(error).replace(self.key, '***')[:200]}")
        if not getattr(completion, "choices", None) or completion.choices[0].message is None:
            return Failure(f"{self.url} sent no chat completion")
        choice = completion.choices[0]
        return Reply(
            (choice.message.content or choice.message.refusal or "").strip(),
            truncated=choice.finish_reason == "length",
            refused=bool(choice.message.refusal) or choice.finish_reason in FILTERED,
        )


def _messages(prompt: Prompt | str, image: str | None) -> list[Any]:
    prompt = Prompt(prompt) if isinstance(prompt, str) else prompt
    photo = [{"type": "image_url", "image_url": {"url": image}}] if image else []
    system = [{"role": "system", "content": [{"type": "text", "text": prompt.system}]}]
    user = {"role": "user", "content": [*photo, {"type": "text", "text": prompt.user}]}
    return [*system, user] if prompt.system else [user]


def _data_url(image: Callable[[], Image] | None) -> str | None:
    """As PNG: the server sees the same upright pixels as a local model, and no EXIF."""
    if image is None:
        return None
    file = io.BytesIO()
    image().save(file, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
