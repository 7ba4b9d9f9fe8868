"""OpenAI's requests and replies. There is no tokenizer: each word of a prompt is one token."""

import time
import uuid
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from batchlab_reference.simulator.result import SERVED_MODEL

DEFAULT_MAX_TOKENS = 16
WORD = " the"
"""Tokenizers make it one token, so a client that counts for itself agrees with `usage`."""

_Count = Annotated[int, msgspec.Meta(ge=1)]


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class CompletionRequest(NamedTuple):
    chat: bool
    prompt: Sequence[Hashable]
    max_tokens: int
    stream: bool
    usage_at_end: bool
    usage_always: bool


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None
    continuous_usage_stats: bool | None = None


class _Part(msgspec.Struct):
    text: str


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None


class _Body(msgspec.Struct):
    """Other keys are ignored. `ignore_eos` is one: a reply always runs to its limit."""

    model: str | None = None
    prompt: str | list[int | str | list[int]] | None = None
    messages: list[_Message] | None = None
    max_tokens: _Count | None = None
    max_completion_tokens: _Count | None = None
    n: int | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None


def read_request(data: bytes, chat: bool, max_model_len: int) -> CompletionRequest:
    try:
        body = msgspec.json.decode(data, type=_Body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, f"The request cannot be read: {str(error)[:200]}.") from None
    if body.model and body.model != SERVED_MODEL:
        cause = f"The model `{body.model[:80]}` does not exist"
        raise Refusal(404, f"{cause}. This server has only `{SERVED_MODEL}`.")
    if body.n not in (None, 1):
        raise Refusal(400, "This server makes one reply to a request, so n must be 1.")
    if not (prompt := _words_of(body.messages or []) if chat else _tokens_of(body.prompt or "")):
        raise Refusal(400, f"`{'messages' if chat else 'prompt'}` is missing, or holds no word.")
    max_tokens = body.max_completion_tokens or body.max_tokens or DEFAULT_MAX_TOKENS
    if len(prompt) + max_tokens > max_model_len:
        raise Refusal(
            400,
            f"This model's maximum context length is {max_model_len} tokens. The prompt has "
            f"{len(prompt)}, which leaves too few for max_tokens.",
        )
    options = body.stream_options or _StreamOptions()
    at_end = bool(options.include_usage)
    always = at_end and bool(options.continuous_usage_stats)
    return CompletionRequest(chat, prompt, max_tokens, bool(body.stream), at_end, always)


def _words_of(messages: list[_Message]) -> list[str]:
    texts: list[str] = []
    for content in (message.content or "" for message in messages):
        texts += [content] if isinstance(content, str) else [part.text for part in content]
    return " ".join(texts).split()


def _tokens_of(prompt: str | Sequence[int | str | list[int]]) -> Sequence[Hashable]:
    if isinstance(prompt, str):
        return prompt.split()
    if len(prompt) == 1 and not isinstance(prompt[0], int):
        return _tokens_of(prompt[0])
    if len(ids := [token for token in prompt if isinstance(token, int)]) < len(prompt):
        raise Refusal(400, "This server takes one prompt in a request.")
    return ids


class Reply:
    """Whole, or as events. Every token is the same word."""

    def __init__(self, asked: CompletionRequest) -> None:
        self._asked = asked
        streamed = "chat.completion.chunk" if asked.stream else "chat.completion"
        self._head = {
            "id": f"{'chatcmpl' if asked.chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": streamed if asked.chat else "text_completion",
            "created": int(time.time()),
            "model": SERVED_MODEL,
        }
        self._usual = self._event(0)

    def token(self, number: int) -> bytes:
        """The event of a token, counted from 1. The first has the role, and the last the reason."""
        is_usual = 1 < number < self._asked.max_tokens and not self._asked.usage_always
        return self._usual if is_usual else self._event(number)

    def ending(self, late_ms: float) -> bytes:
        # Clients skip a comment, which lets a stream with no usage say that it was late.
        comment = b": late_ms %.1f\n\n" % late_ms
        usage = _data(self._last([], late_ms)) if self._asked.usage_at_end else comment
        return usage + b"data: [DONE]\n\n"

    def whole(self, late_ms: float) -> dict[str, Any]:
        text = WORD * self._asked.max_tokens
        said = {"message": {"role": "assistant", "content": text}}
        return self._last([_choice(said if self._asked.chat else {"text": text}, True)], late_ms)

    def _last(self, choices: list[dict[str, Any]], late_ms: float) -> dict[str, Any]:
        usage = self._usage(self._asked.max_tokens)
        return self._head | {"choices": choices, "usage": usage, "late_ms": round(late_ms, 1)}

    def _event(self, number: int) -> bytes:
        delta = {"role": "assistant", "content": WORD} if number == 1 else {"content": WORD}
        said: dict[str, Any] = {"delta": delta} if self._asked.chat else {"text": WORD}
        event = self._head | {"choices": [_choice(said, number == self._asked.max_tokens)]}
        if self._asked.usage_always:
            event["usage"] = self._usage(number)
        return _data(event)

    def _usage(self, made: int) -> dict[str, int]:
        prompt = len(self._asked.prompt)
        return {"prompt_tokens": prompt, "completion_tokens": made, "total_tokens": prompt + made}


def _choice(said: dict[str, Any], is_last: bool) -> dict[str, Any]:
    return {"index": 0, **said, "logprobs": None, "finish_reason": "length" if is_last else None}


def _data(event: dict[str, Any]) -> bytes:
    return b"data: " + msgspec.json.encode(event) + b"\n\n"
