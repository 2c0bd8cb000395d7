"""Chat completions from an OpenAI-compatible endpoint.

A status of 429, 500, 502, 503 or 504 is tried again: at once, then after about 2, 4, 8, … seconds
or as `Retry-After` says, up to 60. A request has no reply if the endpoint stays busy, gives another
error, times out or sends over 4 MB. No connection, a redirect, 401, 403, 404 and 405 stop a study,
and fail a request of `+llm`. The timeout applies to the wait for a reply to begin, and again to its
body.

The key is blanked where a server echoes it, and in a model's answer if it has 8 characters or more.
"""

import os
import re
import textwrap
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec
import urllib3
from msgspec import Meta, Struct
from urllib3 import exceptions

from data_container.errors import InputError, ReplaybenchError
from recommender_env.llm import KEY_VARIABLE
from recommender_env.llm.limits import (
    SMALLEST_CONTEXT,
    ContextTooSmall,
    CutDetector,
    ThinkingTooLong,
)
from recommender_env.protocol import Count

MOST_BYTES = 2**22
_BUSY = (429, 500, 502, 503, 504)
_LONGEST_PAUSE_S = 60
_SHORTEST_SECRET = 8
_COUNTING_TOKENS = 16
"""The `max_tokens` of a request that is sent only for its count. Some servers refuse fewer."""
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "n_predict")
_CHANGING_FIELDS = (
    "To change or drop a field of the request, use --field NAME=VALUE or NAME=null "
    """(for +llm, --param 'fields={"NAME": null}')."""
)


class NoReply(ReplaybenchError):
    """The endpoint failed this request, and may yet answer another."""


@dataclass(frozen=True)
class Chat:
    """All that a reply depends on, but for the endpoint."""

    model: str
    prompt: str
    schema: dict[str, Any] | None
    max_tokens: int
    fields: dict[str, Any] = field(default_factory=dict)
    """Added to the request, or put in place of its own fields. None drops a field."""

    def body(self) -> bytes:
        return msgspec.json.encode(self._request())

    def token_limits(self) -> dict[str, int]:
        """The fields of the request that limit the reply's length."""
        limits = {name: self._request().get(name) for name in _LIMIT_FIELDS}
        return {name: most for name, most in limits.items() if isinstance(most, int) and most > 0}

    def _request(self) -> dict[str, Any]:
        body = {
            "model": self.model,
            "messages": [{"role": "user", "content": self.prompt}],
            "temperature": 0,
            "seed": 1234,
            "max_tokens": self.max_tokens,
        }
        if self.schema:
            form = {"name": "decision", "strict": True, "schema": self.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        # Sorted, so that the order in which they were given does not change the cache's key.
        body |= sorted(self.fields.items())
        return {name: value for name, value in body.items() if value is not None}


def request_fields(given: object) -> dict[str, Any]:
    """Checks a user's changes to the request. Raises ValueError for one that spoils the scores."""
    if not isinstance(given, dict):
        raise ValueError(f'fields must be a JSON object, such as {{"seed": null}}, not {given!r}')
    if "messages" in given or given.get("model") is not None or given.get("stream"):
        raise ValueError(
            "a field cannot replace the messages, name another model or turn on stream, since "
            "the reply could not be scored. Remove it."
        )
    return given


class TokenUsage(Struct, frozen=True):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None


class ChatReply(Struct):
    text: str
    cut_off: bool = False
    usage: TokenUsage = TokenUsage()
    limits_checked: bool = False
    """False only in a cached reply that nothing has cleared of a cut prompt or long thinking."""


class _Message(Struct):
    content: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None

    def shows_thinking(self) -> bool:
        """Whether it holds reasoning, or no text at all, as from a server that hides that."""
        text = (self.content or "").lstrip()
        in_text = not text or text.lower().startswith(("<think", "[think")) or "</think>" in text
        return in_text or bool(self.reasoning or self.reasoning_content)


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _CompletionDetails(Struct):
    reasoning_tokens: Count | None = None


class _Usage(TokenUsage, frozen=True):
    completion_tokens_details: _CompletionDetails | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _Usage | None = None


class ChatClient:
    """Asks an endpoint for completions, from any number of threads, `connections` at a time."""

    def __init__(self, endpoint: str, timeout_s: float, retries: int, connections: int = 1) -> None:
        self.endpoint = _base_url(endpoint)
        self._timeout_s, self._key = timeout_s, _key()
        self._detectors: dict[str, CutDetector] = defaultdict(CutDetector)
        authorization = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._pool = urllib3.PoolManager(
            headers={"Content-Type": "application/json"} | authorization,
            maxsize=connections,
            block=True,
            timeout=timeout_s,
            # A request that timed out may still be running, and be paid for: it is not repeated.
            retries=urllib3.Retry(
                total=retries,
                connect=1,
                read=False,
                other=0,
                allowed_methods=None,
                status_forcelist=_BUSY,
                raise_on_status=False,
                backoff_factor=1,
                backoff_jitter=1,
                backoff_max=_LONGEST_PAUSE_S,
                retry_after_max=_LONGEST_PAUSE_S,
            ),
        )

    def complete(self, chat: Chat) -> ChatReply:
        """Asks the model. Raises NoReply, or InputError if the user must change something."""
        completion = self._completion(chat)
        choice, usage = completion.choices[0], completion.usage or _Usage()
        self._check_limits(chat, choice, usage)
        text = choice.message.content or ""
        # Local servers take any placeholder, and hiding a key such as "1" would alter answers.
        if len(self._key) >= _SHORTEST_SECRET:
            text = self._without_key(text)
        counts = TokenUsage(usage.prompt_tokens, usage.completion_tokens)
        return ChatReply(text, choice.finish_reason == "length", counts, limits_checked=True)

    def _check_limits(self, chat: Chat, choice: _Choice, usage: _Usage) -> None:
        limits = chat.token_limits()
        allowed = min(limits.values(), default=0)

        def count(prompt: str) -> int:
            short = chat.fields | dict.fromkeys(limits, _COUNTING_TOKENS)
            counted = self._completion(replace(chat, prompt=prompt, fields=short))
            return (counted.usage or _Usage()).prompt_tokens or 0

        read, written = usage.prompt_tokens or 0, usage.completion_tokens or allowed
        if self._detectors[chat.model].was_cut(chat.prompt, read, count):
            raise ContextTooSmall(chat.model, read)
        if choice.finish_reason != "length":
            return
        details = usage.completion_tokens_details or _CompletionDetails()
        # Servers differ by a few tokens in what they count as written.
        ended_early = written + (details.reasoning_tokens or 0) < 0.9 * allowed
        if ended_early and read >= SMALLEST_CONTEXT:
            raise ContextTooSmall(chat.model, read + written)
        if details.reasoning_tokens or choice.message.shows_thinking():
            raise ThinkingTooLong(chat.model, allowed or written)

    def _completion(self, chat: Chat) -> _Completion:
        status, body = self._post(chat.body())
        if status != 200:
            raise self._refusal(status, body, chat.model)
        try:
            return msgspec.json.decode(body, type=_Completion)
        except (ValueError, RecursionError):
            raise NoReply(f"{self.endpoint} sent no chat completion: {self._quote(body)}") from None

    def _post(self, body: bytes) -> tuple[int, bytes]:
        url = f"{self.endpoint}/chat/completions"
        try:
            response = self._pool.request(
                "POST", url, body=body, redirect=False, preload_content=False
            )
            try:
                return response.status, self._read(response)
            finally:
                response.release_conn()
        except exceptions.MaxRetryError as error:
            raise InputError(
                f"Cannot reach {self.endpoint}: {self._quote(error.reason)}. Check the address, "
                "and that the server is running."
            ) from None
        except exceptions.ReadTimeoutError:
            raise NoReply(f"{self.endpoint} sent nothing for {self._timeout_s:g} s.") from None
        except exceptions.HTTPError as error:
            raise NoReply(f"{self.endpoint} broke off: {self._quote(error)}") from None

    def _read(self, response: urllib3.BaseHTTPResponse) -> bytes:
        """Reads a reply within a deadline, since the socket's timeout misses one that trickles."""
        body, deadline = bytearray(), time.monotonic() + self._timeout_s
        while part := response.read1(MOST_BYTES):
            body += part
            if len(body) > MOST_BYTES or time.monotonic() > deadline:
                response.close()
                limits = f"{self._timeout_s:g} s and {MOST_BYTES >> 20} MB"
                raise NoReply(f"{self.endpoint} did not end its reply within {limits}.")
        return bytes(body)

    def _refusal(self, status: int, body: bytes, model: str) -> ReplaybenchError:
        said = f"{self.endpoint} answered {status}"
        if 300 <= status < 400:
            return InputError(f"{said}, a redirect, which is not followed. Give the final address.")
        if status in (401, 403):
            # Such a body often shows a part of the key.
            return InputError(f"{said}. Set {KEY_VARIABLE} to a key that may use {model}.")
        if status in (404, 405):
            return InputError(
                f"{said}: {self._quote(body)}. Check that it has the model {model}, and that the "
                "address is the API's, which usually ends in /v1."
            )
        if status in (400, 422):
            return NoReply(f"{said}: {self._quote(body)} {_CHANGING_FIELDS}")
        return NoReply(f"{said}: {self._quote(body)}")

    def _quote(self, said: object) -> str:
        text = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
        return textwrap.shorten(self._without_key(text)[:1000], 300, placeholder=" …")

    def _without_key(self, text: str) -> str:
        also_escaped = r"\\?".join(map(re.escape, self._key))
        return re.sub(also_escaped, "[key]", text) if self._key else text


def _base_url(endpoint: str) -> str:
    """Checks and tidies the endpoint. No message quotes it, since it may hold a secret."""
    try:
        url = urllib3.util.parse_url(endpoint.strip())
    except exceptions.LocationParseError:
        url = urllib3.util.Url()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("The endpoint must be an address such as http://localhost:11434/v1.")
    if url.auth or url.query is not None or url.fragment is not None:
        raise InputError(
            "The endpoint is saved with the results, so it may have no user, password, ? or #. "
            f"A key goes in {KEY_VARIABLE}."
        )
    return url.url.rstrip("/").removesuffix("/chat/completions")


def _key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise InputError(f"{KEY_VARIABLE} must hold the key alone, in ASCII and without spaces.")
    return key
