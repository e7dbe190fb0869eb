"""A model behind an OpenAI-compatible server."""

import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any

import openai

from harness.errors import InputError, unknown
from harness.plugin import ModelOptions
from harness.requests import Failure, Reply, Request
from harness_plugins.models.served import completions
from harness_plugins.models.served.dialect import Dialect
from harness_plugins.models.served.messages import PhotoUrls, messages
from harness_plugins.models.served.server import Server

DEFAULTS = {"concurrency": 8, "timeout": 600, "retries": 5}

log = logging.getLogger(__name__)


class Served:
    def __init__(self, options: ModelOptions) -> None:
        args = {**DEFAULTS, **options.args}
        known = ["base_url", "model", "api_key_env", *DEFAULTS]
        for key in args.keys() - known:
            if key == "api_key":
                raise InputError(
                    "Keep the key out of files: put it in OPENAI_API_KEY for OpenAI, and for "
                    "another host in a variable that api_key_env= names."
                )
            raise unknown("model argument", key, known)
        if not {"base_url", "model"} <= args.keys():
            raise InputError("Name the server with --model-args base_url=URL,model=NAME.")
        for key, least in (("concurrency", 1), ("timeout", 0.001), ("retries", 0)):
            if not isinstance(args[key], int | float) or args[key] < least:
                raise InputError(f"{key} must be a number, at least {least}.")
        self.server = Server(str(args["base_url"]), args.get("api_key_env"))
        self.model, self.concurrency = str(args["model"]), int(args["concurrency"])
        self.timeout, self.retries = args["timeout"], int(args["retries"])
        self.dialect = Dialect()
        self.warn_once = cache(log.warning)

    def describe(self) -> dict[str, Any]:
        return {"pretrained": self.model}

    def answer(self, requests: Sequence[Request]) -> list[Reply | Failure]:
        distinct = list(dict.fromkeys(requests))
        urls = PhotoUrls(kept=2 * self.concurrency)
        with self.server.client(self.timeout, self.retries) as client:
            pool = ThreadPoolExecutor(self.concurrency)
            try:
                results = pool.map(lambda r: self._ask(client, r, urls.of(r.image)), distinct)
                replies = dict(zip(distinct, results, strict=True))
            finally:
                pool.shutdown(cancel_futures=True)
        return [replies[request] for request in requests]

    def _ask(self, client: openai.OpenAI, request: Request, photo: str | None) -> Reply | Failure:
        """Asks again, in other words, for as long as the server's answer shows what to change."""
        dialect, turns = self.dialect, messages(request.prompt, photo)
        while True:
            body = {"model": self.model, "messages": turns} | dialect.parameters(request.max_tokens)
            try:
                raw = client.post("/chat/completions", body=body, cast_to=bytes)
                completion = completions.read(json.loads(raw))
            except openai.APIStatusError as error:
                if completions.is_filter(error.body):
                    return Reply("", refused=True)
                if not (changed := dialect.after(error)):
                    status, said = error.status_code, completions.complaint(error.body)
                    return self._failure(f"status {status}: {said}{self.server.advice(status)}")
                dialect = changed
            except (openai.APIError, ValueError) as error:
                return self._failure(str(error))
            else:
                if not (completion.ran_out_thinking and dialect.can_make_room):
                    self._learn(dialect)
                    return completion.reply
                dialect = replace(dialect, thinks=True)

    def _learn(self, dialect: Dialect) -> None:
        """Only from a request that worked, so that one bad item changes nothing for the rest."""
        self.dialect = replace(dialect, is_proven=True, fills_context=False)
        if not dialect.is_greedy:
            self.warn_once("%s takes no temperature, so its replies vary by run.", self.model)

    def _failure(self, cause: str) -> Failure:
        """A server may quote a rejected key back, or send a whole page with escape codes."""
        shown = "".join(c if c.isprintable() else " " for c in self.server.redact(cause))
        line = " ".join(shown.split())
        line = line if len(line) < 400 else f"{line[:250]} ... {line[-140:]}"
        return Failure(f"{self.server.url}: {line}")
