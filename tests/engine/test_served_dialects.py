"""What servers reject, send back and get told, through a transport that opens no connection."""

import base64
import io
import json
import math
import socket
import sys
from functools import partial

import numpy as np
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from harness.data.messages import Message, single_turn
from harness.errors import InputError
from harness.plugin import ModelOptions
from harness.requests import Failure, Reply, Request
from harness_plugins.models.served import Served, completions

CLIENT = openai.DefaultHttpxClient
http = sys.modules[CLIENT.__mro__[-3].__module__.partition(".")[0]]
SECRETS = {
    "OPENAI_API_KEY": "secret-key",
    "OPENAI_ORG_ID": "secret-organisation",
    "OPENAI_PROJECT_ID": "secret-project",
}


def says(content, finish="stop", logprobs=None, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return 200, {"choices": [choice | {"logprobs": logprobs}]}


def rejects(message, status=400, **error):
    return status, {"error": {"message": message, **error}}


@pytest.fixture
def ask(monkeypatch):
    """`ask(server)`, where a server maps a request's body to a status and a body."""
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a real connection"))
    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)

    def ask(server, questions=("Q?",), image=None, chats=(), **args):
        def handle(request):
            ask.sent.append(request)
            status, body, *headers = server(json.loads(request.read()))
            return http.Response(status, content=json.dumps(body), headers=dict(headers))

        transport = http.MockTransport(handle)
        monkeypatch.setattr(openai, "DefaultHttpxClient", partial(CLIENT, transport=transport))
        usual = {"base_url": "http://127.0.0.1/v1", "model": "m", "retries": 0, "concurrency": 1}
        photos = [image] if image else []
        asked = chats or [single_turn(question, *photos) for question in questions]
        requests = [Request(messages, 8192) for messages in asked]
        return Served(ModelOptions(usual | args)).answer(requests)

    ask.sent = []
    return ask


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1/v1",
        "http://api.openai.com/v1",
        "https://api.openai.com.example.invalid/v1",
        "https://example.invalid/api.openai.com",
    ],
)
def test_openai_s_secrets_go_to_no_other_host(ask, monkeypatch, url):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret-team\nAuthorization: secret")
    monkeypatch.setenv("THEIRS", "their-key")
    ask(lambda _: says("Yes"), base_url=url)
    ask(lambda _: says("Yes"), base_url=url, api_key_env="THEIRS")
    assert [sent.headers.get("authorization") for sent in ask.sent] == [None, "Bearer their-key"]
    assert not any("secret" in str(sent.headers.raw) for sent in ask.sent)


def test_openai_gets_its_secrets_and_a_redirect_does_not(ask):
    answers = iter([(307, {}, ("location", "https://example.invalid/")), says("Yes")])
    assert ask(lambda _: next(answers), base_url="https://api.openai.com/v1") == [Reply("Yes")]
    first, second = (str(sent.headers.raw) for sent in ask.sent)
    assert all(secret in first for secret in SECRETS.values())
    assert "secret" not in second


def test_a_missing_key_says_where_it_goes_and_a_pasted_one_is_not_shown(ask):
    [failure] = ask(lambda _: rejects("who are you?", 401))
    assert "api_key_env=" in failure.reason
    with pytest.raises(InputError, match="holds no key") as refusal:
        ask(None, api_key_env="sk-pasted")
    assert "sk-pasted" not in str(refusal.value)


@pytest.mark.parametrize(
    ("rejected", "kept"),
    [
        ({"max_tokens"}, {"max_completion_tokens", "temperature", "logprobs"}),
        ({"temperature"}, {"max_tokens", "logprobs"}),
        ({"max_tokens", "temperature", "logprobs"}, {"max_completion_tokens"}),
        ({"max_tokens", "max_completion_tokens"}, {"temperature", "logprobs"}),
    ],
)
def test_a_rejected_parameter_is_given_up_once(ask, caplog, rejected, kept):
    def server(body):
        for name in sorted(rejected & body.keys()):
            return rejects(f"Unsupported parameter: '{name}' is not supported with this model.")
        return says("Yes")

    assert ask(server, "abc") == [Reply("Yes")] * 3
    assert len(ask.sent) == 3 + len(rejected)
    assert json.loads(ask.sent[-1].content).keys() == {"model", "messages", *kept}
    assert caplog.text.count("vary by run") == ("temperature" in rejected)


def test_a_server_that_gives_no_cause_is_asked_without_log_probabilities(ask):
    assert ask(lambda b: rejects("Bad request") if "logprobs" in b else says("No")) == [Reply("No")]


def sent(ask):
    return [json.loads(request.content) for request in ask.sent]


def confident(body):
    logprobs = {"content": [{"token": "Yes", "logprob": -1}]} if "logprobs" in body else None
    return says("Yes", logprobs=logprobs)


@pytest.mark.parametrize(
    "message", ["Bad request", "Could not process 'What is the temperature?'", "logprobs are NaN"]
)
def test_a_passing_rejection_costs_no_parameter(ask, message):
    passing = [rejects(message)]
    replies = ask(lambda body: passing.pop() if passing else confident(body), "abc")
    assert [reply.confidence for reply in replies] == [math.exp(-1)] * 3
    assert all({"temperature", "logprobs"} <= body.keys() for body in sent(ask)[-3:])


def test_an_error_that_quotes_the_request_costs_only_what_is_rejected(ask):
    def server(body):
        return rejects(f"Not supported: {body}", 422) if "temperature" in body else confident(body)

    assert [reply.confidence for reply in ask(server, "abc")] == [math.exp(-1)] * 3


def test_a_later_rejection_changes_only_its_own_request(ask):
    def server(body):
        is_odd = body["messages"][0]["content"] == "b" and "logprobs" in body
        return rejects("logprobs is not supported") if is_odd else confident(body)

    assert [reply.confidence for reply in ask(server, "abc")] == [math.exp(-1), None, math.exp(-1)]


def test_losing_log_probabilities_is_announced_once(ask, caplog):
    ask(lambda body: rejects("Bad request") if "logprobs" in body else says("No"), "abc")
    assert caplog.text.count("no confidence") == 1
    assert not any("logprobs" in body for body in sent(ask)[-3:])


def test_extra_body_goes_with_every_request(ask):
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "temperature": 0.7}
    ask(
        lambda b: rejects("No max_tokens") if "max_tokens" in b else says("No"),
        "ab",
        extra_body=extra,
    )
    assert [body | extra == body for body in sent(ask)] == [True] * 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"temprature": "hunter2"}, "Unknown model argument"),
        ({"api_key": "hunter2"}, "api_key_env="),
        ({"extra_body": {"provider": {"api_key": "hunter2"}}}, "api_key_env="),
        ({"base_url": "http://me:123/hunter2@127.0.0.1/v1"}, "no password"),
        ({"base_url": "http://127.0.0.1/v1#key=hunter2"}, "no password"),
        ({"base_url": "http://127.0.0.1/sk-hunter2hunter2/v1"}, "no password"),
        ({"base_url": "me:hunter2@127.0.0.1/v1"}, "no password"),
        ({"base_url": "http://[hunter2/v1"}, "must look like"),
        ({"extra_body": "{think:false}"}, "JSON object"),
        ({"extra_body": {"stream": True}}, "cannot set stream"),
    ],
)
def test_arguments_are_checked_before_any_request_and_show_no_secret(ask, args, message):
    with pytest.raises(InputError, match=message) as refusal:
        ask(lambda _: says("Yes"), **args)
    assert "hunter2" not in str(refusal.value)
    assert not ask.sent


def test_one_bad_item_changes_nothing_for_the_rest(ask):
    def server(body):
        question = body["messages"][0]["content"]
        return says("Yes") if question == "fine" else rejects(f"Cannot take {question}")

    failure, reply = ask(server, ["the temperature?", "fine"])
    assert (type(failure), reply) == (Failure, Reply("Yes"))
    assert {"temperature", "logprobs"} <= json.loads(ask.sent[-1].content).keys()


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4096 tokens. However, you requested 8800 tokens.",
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens.",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
        "Range of max_tokens should be [1, 2048]",
    ],
)
def test_a_small_context_takes_the_default_limit(ask, message):
    def server(body):
        return rejects(message) if body.get("max_tokens", 0) > 2048 else says("Yes")

    assert ask(server) == [Reply("Yes")]
    assert {"temperature", "logprobs"} <= json.loads(ask.sent[-1].content).keys()


@pytest.mark.parametrize(
    "cut",
    [
        says("", "length"),
        says(None, "length", reasoning_content="Let me see"),
        says("<think>Let me see", "length"),
    ],
)
def test_a_thinking_model_gets_room_to_think(ask, cut):
    replies = ask(lambda body: says("Yes") if body["max_tokens"] > 10_000 else cut, "abc")
    assert (replies, len(ask.sent)) == ([Reply("Yes")] * 3, 4)
    assert ask(lambda _: cut)[0].truncated


def test_a_long_answer_is_not_taken_for_thinking(ask):
    assert ask(lambda _: says("It is", "length")) == [Reply("It is", truncated=True)]
    assert len(ask.sent) == 1


@pytest.mark.parametrize(
    "answer",
    [
        says(None, "SAFETY"),
        says("", "PROHIBITED_CONTENT"),
        (200, {"choices": [{"finish_reason": "content_filter: OTHER"}]}),
        says([{"type": "refusal", "refusal": "No."}]),
        rejects("Flagged", code="content_filter"),
        rejects("Flagged", innererror={"code": "ResponsibleAIPolicyViolation"}),
        rejects("Flagged", 200, code="data_inspection_failed"),
        rejects("Invalid prompt", type="invalid_request_error", code="invalid_prompt"),
        rejects("Output blocked by content filtering policy", type="invalid_request_error"),
        rejects('m requires moderation on OpenAI. Your input was flagged for "x".', 403, code=403),
    ],
)
def test_a_filter_is_a_refusal(ask, answer):
    [reply] = ask(lambda _: answer)
    assert isinstance(reply, Reply) and reply.refused


@pytest.mark.parametrize(
    "answer",
    [
        rejects("Try again", 503, code="moderation_unavailable"),
        rejects("Try again", 200, code="moderation_unavailable"),
        rejects("Slow down", 429, type="guardrail"),
        rejects("The contents are not filtered", code="content_filter_error"),
        rejects("Unknown category", code="invalid_safety_settings"),
        rejects("Cannot read the image for 'Is this safety gear blocked by a filter?'"),
        says("It is", "abort"),
    ],
)
def test_a_servers_fault_is_a_failure_and_no_refusal(ask, answer):
    assert isinstance(ask(lambda _: answer)[0], Failure)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("content", [None, "\n"])
def test_an_answer_filed_as_reasoning_is_used(ask, caplog, field, content):
    # vllm-project/vllm/issues/17357
    logprobs = {"content": [{"token": "Yes", "logprob": -1}]}
    replies = ask(lambda _: says(content, logprobs=logprobs, **{field: "Yes"}), "ab")
    assert replies == [Reply("Yes", confidence=math.exp(-1))] * 2
    assert caplog.text.count("reasoning parser") == 1
    assert ask(lambda _: says(content, "length", **{field: "Let me see"}))[0].text == ""


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ([{"type": "thinking", "text": "Hm"}, {"type": "text", "text": "A "}, "cat"], "A cat"),
        ("A cat \ud83d", "A cat \ufffd"),
        (3, "3"),
    ],
)
def test_content_of_any_shape_is_text(ask, content, text):
    assert ask(lambda _: says(content)) == [Reply(text)]


def test_confidence_is_that_of_the_answer_s_first_token(ask):
    def confidence(tokens, **message):
        logprobs = {"content": [{"token": t, "logprob": -n} for n, t in enumerate(tokens, 1)]}
        return ask(lambda _: says("Yes", logprobs=logprobs, **message))[0].confidence

    assert confidence(["Yes", "."]) == math.exp(-1)
    assert confidence(["Hm", "</think>", "\n", "Yes"], reasoning="Hm") == math.exp(-4)
    assert confidence(["Hm", "Yes"], reasoning="Hm") is None


def test_a_server_s_error_is_one_short_line_of_text(ask):
    [failure] = ask(lambda _: (502, "\x1b[2J\x9b31m\u202eBad\r\ngateway" + "." * 10**6))
    assert failure.reason.isprintable()
    assert "Bad gateway" in failure.reason
    assert len(failure.reason) < 500


KEYS = st.sampled_from(["message", "content", "type", "text", "refusal", "logprobs", "logprob"])
VALUES = st.recursive(
    st.none() | st.integers(-5, 5) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@settings(max_examples=60)
@given(st.dictionaries(KEYS, VALUES), st.lists(st.dictionaries(KEYS, VALUES), max_size=2))
def test_any_json_gives_a_reply_or_names_its_absence(choice, parts):
    body = {"choices": [{"message": {"content": parts}} | choice]}
    try:
        assert isinstance(completions.read(body).reply.text, str)
    except ValueError as error:
        assert str(error) == "no completion"


@pytest.mark.parametrize(("size", "kind"), [((640, 480), "PNG"), ((4032, 3024), "JPEG")])
def test_a_photo_is_encoded_once_and_fits_every_provider(ask, size, kind):
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    opened = []

    def photo():
        opened.append(Image.fromarray(noise))
        return opened[-1]

    ask(lambda _: says("Yes"), "abcd", photo, concurrency=4)
    assert len(opened) == 1
    assert max(len(sent.content) for sent in ask.sent) < 4_000_000
    url = json.loads(ask.sent[0].content)["messages"][0]["content"][0]["image_url"]["url"]
    received = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert received.format == kind
    assert np.array_equal(received, noise) if kind == "PNG" else received.width > 1500


def test_a_conversation_is_sent_whole_and_in_order(ask):
    one, other = (partial(Image.new, "RGB", (width, 8)) for width in (8, 16))
    chat = (
        Message("system", ("Be kind.",)),
        Message("user", (one, "What is it?")),
        Message("assistant", ("A dog.",)),
        Message("user", ("And this?", other)),
    )
    [reply] = ask(lambda body: says("A cat."), chats=[chat])
    system, first, answer, last = json.loads(ask.sent[0].content)["messages"]
    assert system == {"role": "system", "content": [{"type": "text", "text": "Be kind."}]}
    assert answer == {"role": "assistant", "content": [{"type": "text", "text": "A dog."}]}
    assert [part["type"] for part in first["content"] + last["content"]] == [
        "image_url",
        "text",
        "text",
        "image_url",
    ]
    assert first["content"][0] != last["content"][1] and reply.text == "A cat."
