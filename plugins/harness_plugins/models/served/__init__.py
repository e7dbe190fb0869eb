"""A model behind an OpenAI-compatible server."""

import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any

import openai

from harness.errors import InputError, one_line, unknown
from harness.plugin import ModelOptions
from harness.requests import Failure, Reply, Request
from harness.secrets import refuse_secrets
from harness_plugins.models.served import completions
from harness_plugins.models.served.dialect import Dialect
from harness_plugins.models.served.messages import ChatMessages
from harness_plugins.models.served.server import Server

DEFAULTS = {"concurrency": 8, "timeout": 600, "retries": 5}
WHERE_KEYS_GO = (
    "A key goes in OPENAI_API_KEY for OpenAI, and for another host in a variable that "
    "api_key_env= names."
)
WITHOUT = {"logprobs": "have no confidence", "temperature": "vary by run"}

log = logging.getLogger(__name__)


class Served:
    def __init__(self, options: ModelOptions) -> None:
        args = {**DEFAULTS, **options.args}
        refuse_secrets(args, WHERE_KEYS_GO)
        known = ["base_url", "model", "api_key_env", "extra_body", *DEFAULTS]
        for key in args.keys() - known:
            raise unknown("model argument", key, known)
        if not {"base_url", "model"} <= args.keys():
            raise InputError("Name the server with --model-args base_url=URL,model=NAME.")
        for key, least in (("concurrency", 1), ("timeout", 0.001), ("retries", 0)):
            if not isinstance(args[key], int | float) or args[key] < least:
                raise InputError(f"{key} must be a number, at least {least}.")
        self.extra_body = args.get("extra_body", {})
        if not isinstance(self.extra_body, dict):
            raise InputError('extra_body is a JSON object, such as {"reasoning_effort":"none"}.')
        for key in self.extra_body.keys() & {"model", "messages", "stream"}:
            raise InputError(f"extra_body cannot set {key}.")
        self.server = Server(str(args["base_url"]), args.get("api_key_env"))
        self.model, self.concurrency = str(args["model"]), int(args["concurrency"])
        self.timeout, self.retries = args["timeout"], int(args["retries"])
        self.dialect = Dialect()
        self.warn_once = cache(log.warning)

    def describe(self) -> dict[str, Any]:
        return {"pretrained": self.model}

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        distinct = list(dict.fromkeys(requests))
        chats = ChatMessages(kept=2 * self.concurrency)
        with self.server.client(self.timeout, self.retries) as client:
            pool = ThreadPoolExecutor(self.concurrency)
            try:
                results = pool.map(lambda r: self._ask(client, r, chats.of(r)), distinct)
                replies = dict(zip(distinct, results, strict=True))
            finally:
                pool.shutdown(cancel_futures=True)
        return [replies[request] for request in requests]

    def _ask(self, client: openai.OpenAI, request: Request, turns: list[Any]) -> Reply:
        """Asks again, in other words, for as long as the server's answer shows what to change."""
        dialect = self.dialect
        while True:
            body = {"model": self.model, "messages": turns} | dialect.parameters(request.max_tokens)
            try:
                raw = client.post("/chat/completions", body=body | self.extra_body, cast_to=bytes)
                completion = completions.read(json.loads(raw))
            except openai.APIStatusError as error:
                status = error.status_code
                if completions.is_filter(error.body, status):
                    return Reply("", refused=True)
                if not (changed := dialect.after(error)):
                    said = completions.complaint(error.body)
                    return self._failure(f"status {status}: {said}{self.server.advice(status)}")
                dialect = changed
            except (openai.APIError, ValueError) as error:
                return self._failure(str(error))
            else:
                if completion.ran_out_thinking and dialect.can_make_room:
                    dialect = replace(dialect, thinks=True, on_trial=None)
                elif dialect.suspects:
                    dialect = dialect.with_suspect_back()
                else:
                    self._learn(dialect, completion)
                    return completion.reply

    def _learn(self, dialect: Dialect, completion: completions.Completion) -> None:
        """The first request that works sets the parameters, so a later fault changes no other."""
        if not self.dialect.is_proven:
            self.dialect = Dialect(dialect.limit_name, dialect.left_out, is_proven=True)
        if dialect.thinks:
            self.dialect = replace(self.dialect, thinks=True)
        for name in dialect.left_out:
            self.warn_once(f"{self.model} rejects {name}. Replies without it {WITHOUT[name]}.")
        if completion.is_from_reasoning:
            self.warn_once(
                f"{self.model} sends reasoning and no content, so the reasoning is taken as the "
                "reply. Check the server's reasoning parser."
            )

    def _failure(self, cause: str) -> Failure:
        """A server may quote a rejected key back, or send a whole page with escape codes."""
        line = one_line(self.server.redact(cause))
        line = line if len(line) < 400 else f"{line[:250]} ... {line[-140:]}"
        return Failure(f"{self.server.url}: {line}")
